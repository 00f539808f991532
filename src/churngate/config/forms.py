"""The fields of each flow's form in Prefect, and advice reworded for someone who has a form and no terminal."""

import re

from churngate.config.reading import Reading
from churngate.config.settings import UP_KEYS, Settings

# SQL is code, a suite can hold expressions, and a challenger and a scheduler's replies are unpickled.
FIXED = ("query", "suite", "scheduler", "challenger")

_READING = [key for key in Reading.model_fields if key not in FIXED]
_FIRST = ["data", "max_churn", "method", "model", "threshold", "top", "max_turnover", "bands", "redraft"]
_ELSEWHERE = {*_FIRST, *_READING, *FIXED, *UP_KEYS, "name", "max_drift"}
# The settings in each flow's form, in order.
SHOWN: dict[str, list[str]] = {
    "retrain": [*_FIRST, *(key for key in Settings.model_fields if key not in _ELSEWHERE), *_READING],
    "score": ["id", *_READING],
    "monitor": ["max_drift", "max_calibration_error", "prior", *_READING],
    "approve": [],
    "rollback": [],
}
# The fields that are a flow's own parameters, and not settings.
_PARAMETERS = ("output", "version", "to", "reason", "by")
_COMMANDS = {
    "run": "the retrain form",
    "predict": "the score form",
    "monitor": "the monitor form",
    "approve": "the approve form",
    "rollback": "the rollback form",
    "history": "the model's page in MLflow",
}

_QUOTED = r'"[^"\n]*"'
# What can follow a flag as its value: a quoted text, a number, a placeholder, a mark, or one of a setting's choices.
_VALUE = (
    rf"{_QUOTED}|\d(?:[\d.,]*\d)?%?|[A-Z]+\b|[.,](?=[\s,;]|$)|(?:auto|standalone|hold|baseline|dmy|mdy|cp1252|utf-16)\b"
)
_ADVICE = re.compile(
    rf"""{_QUOTED}
    | churngate\ approve\ (?P<version>\d+)(?:\ --name\ \S+)?(?:\ --reason\ {_QUOTED})?
    | (?:run\ )?`(?:churngate\ )?(?P<command>{"|".join(_COMMANDS)})\b[^`]*`
    | (?:\b(?P<verb>[Aa]dd|pass|run\ with|run)\ )?(?<![\w/-])--(?P<flag>[a-z]+(?:-[a-z]+)*)
      (?:=(?P<joined>\S+)|\ (?P<value>{_VALUE}))?""",
    re.VERBOSE,
)


def title(key: str) -> str:
    """Return the label of a form's field."""
    return key.replace("_", " ").title()


def for_form(text: str, flow: str) -> str:
    """Name forms and their fields in the place of commands and flags. Text in quotes is a user's, and stays."""

    def reworded(found: re.Match[str]) -> str:
        if found["version"]:
            return f'the approve form, with "Version" = {found["version"]}'
        if found["command"]:
            return "use " * found[0].startswith("run ") + _COMMANDS[found["command"]]
        return _field(found, flow) if found["flag"] else found[0]

    return _ADVICE.sub(reworded, text)


def _field(found: re.Match[str], flow: str) -> str:
    key, value = found["flag"].removeprefix("no-").replace("-", "_"), found["joined"] or found["value"]
    if key not in (*Settings.model_fields, *_PARAMETERS):
        return f"{found[0]}, in a terminal," if key == "verbose" else found[0]
    is_shown = key in (*SHOWN.get(flow, ()), *_PARAMETERS)
    field = f'"{title(key)}"' if is_shown else f"`{key}` in churngate.toml"
    verb = {None: "", "run": "a run with ", "Add": "Set "}.get(found["verb"], "set ")
    if found["flag"].startswith("no-"):
        return f"{verb}{field} = off"
    # A word in capitals, as in COL, only stands for a value.
    if value is None or re.fullmatch("[A-Z]+", value):
        return verb + field
    value = f'"{value}"' if value in ".," else value
    return f"{verb}{field} {'to' if verb else '='} {value}"
