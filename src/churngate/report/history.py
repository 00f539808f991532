"""Sentences on a name's history. They are made from the object that `history --json` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

Entry = Mapping[str, Any]

_MOVES = {
    "promote": "Version {version} passed every check, and was promoted on {day}.",
    "approve": "{by} approved version {version} on {day}: {reason}",
    "rollback": "{by} rolled back from version {previous} to version {version} on {day}: {reason}",
    "adopt": "{by} adopted version {version}, without the checks, on {day}: {reason}",
    "outside": "The champion was changed by hand, outside churngate.",
}


def headline(history: Entry) -> str:
    """Say which version is in use."""
    champion = history["champion"]
    return f"{history['name']}: " + (f"version {champion} is the champion" if champion else "there is no champion yet")


def move_sentence(move: Entry) -> str:
    """Say who moved the alias, when and why."""
    text = _MOVES[move["action"]].format(**move, day=(move["at"] or "")[:10])
    return text if text.endswith((".", "!", "?")) else f"{text}."


def standing(version: int, outcome: str, moves: Sequence[Entry]) -> str:
    """Say what became of a version, in a few words."""
    own = [move for move in moves if version in (move["previous"], move["version"])]
    if not own:
        return "passed, not approved" if outcome == "passed" else f"{outcome}, never in use"
    if own[-1]["version"] == version:
        return "in use: the champion"
    fate = "rolled back" if own[-1]["action"] == "rollback" else "replaced"
    return f"approved, then {fate}" if own[0]["action"] == "approve" else fate


def pause_sentence(moves: Sequence[Entry]) -> str | None:
    """Say so if a rollback has stopped promotions."""
    is_paused = moves and moves[-1]["action"] == "rollback"
    return "Since that rollback, no new version is promoted until a person approves one." if is_paused else None
