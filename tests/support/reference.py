"""The tables of `docs/reference.md`, made from the code. `python -m tests.support.reference` rewrites them."""

import json
import re
from pathlib import Path

from pydantic import BaseModel

from churngate.cli.parser import build_parser
from churngate.config import Settings
from churngate.config.flags import choices_of

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def commands():
    yield "Command", "What it does", "Its flags that are not settings"
    for name, parser in build_parser()[1].items():
        actions = [action for action in parser.arguments if action.dest not in ("help", "verbose", "config")]
        words = [name, *(a.metavar if a.required else f"[{a.metavar}]" for a in actions if not a.option_strings)]
        words += [f"{a.option_strings[0]} {a.metavar}" for a in actions if a.option_strings and a.required]
        own = [a for a in actions if a.option_strings and not a.required and a.dest not in Settings.model_fields]
        flags = [" ".join(filter(None, [a.option_strings[0], a.metavar])) for a in own]
        yield f"`{' '.join(words)}`", parser.description, ", ".join(f"`{flag}`" for flag in flags)


def described(key, field):
    default = "" if field.default in (None, ()) else f"`{json.dumps(field.default)}`"
    choices = ", ".join(f"`{json.dumps(choice)}`" for choice in choices_of(field.annotation))
    remarks = [f"One of {choices}."] * bool(choices) + ["A list."] * (field.default == ())
    return f"`{key}`", default, " ".join([field.description, *remarks])


def is_table(field):
    return isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)


def settings():
    yield "Key", "Default", "Meaning"
    fields = list(Settings.model_fields.items())
    first = list(Settings.model_fields).index("data")
    yield from (described(key, field) for key, field in fields[first:] + fields[:first] if not is_table(field))


def hyperparameters():
    yield "Key", "Default", "Meaning"
    for kind, table in Settings.model_fields.items():
        for key, field in table.annotation.model_fields.items() if is_table(table) else ():
            yield described(f"{kind}.{key}", field)


def current():
    text = PAGE.read_text()
    for table in (commands, settings, hyperparameters):
        header, *rows = (f"| {' | '.join(row)} |\n" for row in table())
        before, _, after = re.split(rf"(?s)(?<=<!-- {table.__name__} -->\n)(.*)(?=<!-- /{table.__name__} -->)", text)
        text = "".join([before, header, "|---|---|---|\n", *rows, after])
    return text


if __name__ == "__main__":
    PAGE.write_text(current())
