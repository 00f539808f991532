"""Settings as flags, in a terminal or in a form. Each flag is made from the settings model, so the two agree."""

import argparse
import shlex
from collections.abc import Collection, Iterable
from typing import Any, Literal, NoReturn, get_args, get_origin

from churngate.config.groups.hyperparameters import Hyperparameters
from churngate.config.groups.training import KINDS
from churngate.config.settings import GROUPS, Settings
from churngate.config.strict import Group
from churngate.errors import SettingsError, nearest, shorten

# The label of the field in which a form takes flags.
FORM_FIELD = "More settings"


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
    add_groups(parser, GROUPS)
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


def add_groups(parser: Parser, groups: Collection[type[Group]]) -> None:
    """Add a section of flags for each group, after one with the few that a newcomer needs."""
    keys = [key for group in GROUPS if group in groups for key in group.model_fields]
    add_flags(parser, [key for key in keys if Settings.traits(key).essential], parser.add_argument_group("Start here"))
    for group in (group for group in GROUPS if group in groups):
        section = parser.add_argument_group(group.heading)
        if group is Hyperparameters:
            text = "A hyperparameter, as in trees.max_iter=200. Repeatable."
            parser.add_argument("--set", group=section, action="append", metavar="KIND.KEY=X", help=text)
        else:
            add_flags(parser, group.model_fields, section)


def add_flags(parser: Parser, keys: Iterable[str], group: Any = None) -> None:
    """Add each setting's flag, unless the parser has it already."""
    for key in keys:
        field, flag = Settings.model_fields[key], f"--{key.replace('_', '-')}"
        if flag in parser.flags:
            continue
        text, options = str(field.description), dict[str, Any]()
        if field.annotation is bool:
            options["action"] = argparse.BooleanOptionalAction
        else:
            choices = [choice for choice in choices_of(field.annotation) if choice.isalpha()]
            options["metavar"] = "|".join(choices) or Settings.traits(key).metavar
            if field.default == ():
                options["action"] = "append"
                text += "" if "commas" in text else " Repeatable."
            elif field.default is not None:
                text += f" Default: {field.default}."
        parser.add_argument(flag, group=group, help=text.replace("%", "%%"), **options)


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
