"""The tables of `docs/reference.md`, made from the code. `python -m tests.support.reference` rewrites them."""

import json
import re
from pathlib import Path

from churngate.cli.parser import build_parser
from churngate.config import Settings
from churngate.config.flags import choices_of
from churngate.config.groups.hyperparameters import Hyperparameters
from churngate.config.settings import GROUPS

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
KEYS = "Key", "Default", "Meaning"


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


def table(header, *rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, *rows)).replace("\n", "\n|---|---|---|\n", 1)


def settings():
    return "\n".join(
        f"### {group.heading}\n\n" + table(KEYS, *(described(key, field) for key, field in group.model_fields.items()))
        for group in GROUPS
        if group is not Hyperparameters
    )


def hyperparameters():
    kinds = {kind: field.annotation.model_fields for kind, field in Hyperparameters.model_fields.items()}
    return table(KEYS, *(described(f"{kind}.{key}", field) for kind in kinds for key, field in kinds[kind].items()))


def current():
    text = PAGE.read_text()
    parts = {"commands": table(*commands()), "settings": settings(), "hyperparameters": hyperparameters()}
    for name, part in parts.items():
        before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->\n)(.*)(?=<!-- /{name} -->)", text)
        text = before + part + after
    return text


if __name__ == "__main__":
    PAGE.write_text(current())
