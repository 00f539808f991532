"""The errors that a user can act on. Each has an exit code, and most have a hint."""

from collections.abc import Iterable
from difflib import get_close_matches


class ChurngateError(Exception):
    """A failure with a known cause, shown without a traceback."""

    exit_code = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class SettingsError(ChurngateError):
    """A flag or setting is wrong or missing."""

    exit_code = 2


class DataError(ChurngateError):
    """The table cannot be read, or breaks its contract."""

    exit_code = 3


class StoredModelError(ChurngateError):
    """A stored model cannot be scored as it was when it was stored."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    items = [f'"{shorten(str(value))}"' for value in values]
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, as in "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten(text: str, width: int = 60) -> str:
    """Cut a user's text to one short line, with no control character that a terminal would obey."""
    text = text if len(text) <= width else text[: width - 3] + "..."
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def cause_of(error: BaseException) -> str:
    """Quote another library's error, or a user's own, in one line."""
    return shorten(f"{type(error).__name__}: {' '.join(str(error).rpartition('Error: ')[2].split())}", 300)


def nearest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    """Return the choice that `word` is most likely a slip for."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[matches[0]] if matches else None
