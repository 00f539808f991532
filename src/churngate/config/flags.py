"""Settings as flags, in a terminal or in a form. Each flag is made from the settings model, so the two agree."""

import argparse
import shlex
from collections.abc import Iterable
from typing import Any, Literal, NoReturn, get_args, get_origin

from churngate.config.settings import KINDS, SCHEDULED_FILES, Settings
from churngate.errors import SettingsError, nearest, shorten

# The label of the field in which a form takes flags.
FORM_FIELD = "More settings"
_METAVARS = {
    **dict.fromkeys(("target", "id", "time", "weight", "unseen", "drop", "keep", "categorical"), "COL"),
    **dict.fromkeys(("segment", "champion_scores", "value"), "COL"),
    **dict.fromkeys(("suite", "population", *SCHEDULED_FILES), "FILE"),
    **dict.fromkeys(("model", "compare", "challenger"), "MODEL"),
    **dict.fromkeys(("bands", "band_names"), "A,B,..."),
    "top": "SIZE",
    "accept": "FINDING",
}


class Parser(argparse.ArgumentParser):
    """A parser that lists its arguments, which argparse keeps private, and raises `SettingsError` on bad input."""

    def __init__(self, **options: Any) -> None:
        self.arguments: list[argparse.Action] = []
        super().__init__(**options)

    def add_argument(self, *names: str, group: Any = None, **options: Any) -> argparse.Action:
        """Add an argument and record it. `group`, from `add_argument_group`, is its section of the help."""
        action = group.add_argument(*names, **options) if group else super().add_argument(*names, **options)
        self.arguments.append(action)
        return action

    @property
    def flags(self) -> list[str]:
        """Every spelling of every option."""
        return [flag for argument in self.arguments for flag in argument.option_strings]

    def error(self, message: str) -> NoReturn:
        raise SettingsError(message, f"see `{self.prog} --help`")

    def settings_in(self, options: argparse.Namespace, unknown: list[str]) -> dict[str, Any]:
        """Return the settings among what `parse_known_args` found, and refuse anything that it did not know."""
        if unknown and not (flag := unknown[0].partition("=")[0]).startswith("-"):
            self.error(f'"{shorten(unknown[0])}" is one argument too many')
        if unknown:
            match = _meant(flag, self.flags)
            self.error(f"unknown flag {shorten(flag)}" + (f"; did you mean {match}?" if match else ""))
        given = {
            key: value for key, value in vars(options).items() if key in Settings.model_fields and value is not None
        }
        for assignment in getattr(options, "set", None) or ():
            key, _, value = assignment.partition("=")
            kind, _, name = key.partition(".")
            if kind not in KINDS or not name or not value:
                self.error(f'--set takes KIND.KEY=VALUE, as in trees.max_iter=200; got "{shorten(assignment)}"')
            given.setdefault(kind, {})[name] = None if value.lower() == "none" else value
        return given


def parse_flags(text: str) -> dict[str, Any]:
    """Return the settings in a line of flags, such as `--model linear --drop "signup date"`."""
    parser = Parser(prog="churngate run", add_help=False, allow_abbrev=False)
    add_flags(parser, [key for key in Settings.model_fields if key not in KINDS])
    add_set_flag(parser)
    try:
        return parser.settings_in(*parser.parse_known_args(shlex.split(text)))
    except (SettingsError, ValueError) as error:
        cause = error.message if isinstance(error, SettingsError) else str(error).lower()
        raise SettingsError(
            f"the flags cannot be read: {cause}", 'write them as in --model linear --drop "a b"'
        ) from None


def as_flags(settings: dict[str, Any]) -> str:
    """Return the flags that give some settings."""
    words = []
    for key, value in settings.items():
        words.append(("--no-" if value is False else "--") + key.replace("_", "-"))
        words += [] if isinstance(value, bool) else [str(value)]
    return shlex.join(words)


def add_set_flag(parser: Parser, group: Any = None) -> None:
    """Add the flag that gives hyperparameters."""
    text = "A hyperparameter, as in trees.max_iter=200. Repeatable."
    parser.add_argument("--set", group=group, action="append", metavar="KIND.KEY=X", help=text)


def add_flags(parser: Parser, keys: Iterable[str], group: Any = None) -> None:
    """Add each setting's flag."""
    for key in keys:
        field = Settings.model_fields[key]
        text, options = str(field.description), dict[str, Any]()
        if field.annotation is bool:
            options["action"] = argparse.BooleanOptionalAction
        else:
            choices = [choice for choice in choices_of(field.annotation) if choice.isalpha()]
            options["metavar"] = "|".join(choices) or _METAVARS.get(key, "X")
            if field.default == ():
                options["action"] = "append"
                text += "" if "commas" in text else " Repeatable."
            elif field.default is not None:
                text += f" Default: {field.default}."
        parser.add_argument(f"--{key.replace('_', '-')}", group=group, help=text.replace("%", "%%"), **options)


def choices_of(annotation: Any) -> list[str]:
    """Return the values that a setting is limited to, if it is."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices_of(inner)]


def _meant(flag: str, flags: list[str]) -> str | None:
    """Return the flag that another is most likely a slip for. The dashes that all share say nothing of that."""
    word, by_word = flag.lstrip("-"), {known.lstrip("-"): known for known in flags if known.startswith("--")}
    alike = [known for known in by_word if set(word.split("-")) & set(known.split("-")) - {"max", "min", "no"}]
    match = nearest(word, by_word, 0.8) or nearest(word, alike, 0.0) or nearest(word, by_word, 0.7)
    return by_word[match] if match else None
