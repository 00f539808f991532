"""Sentences and tables on a name's history. They are made from the object that `history --json` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from churngate.errors import shorten
from churngate.report.blocks import Grid
from churngate.report.text import written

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


def history_blocks(history: Entry) -> list[str | Grid]:
    """Return the headline, and the tables of the verdicts, of what each version was made from, and of any moves."""
    verdicts = [["version", "created (UTC)", "outcome", "method", "against", "churn", "held back by"]]
    origins = [["version", "table", "rows", "period", "fingerprint", "commit"]]
    moves = [["moved (UTC)", "action", "from", "to", "churn", "by", "reason"]]
    for one in history["versions"]:
        number, cells = str(one["version"]), _cells(one, "outcome", "method", "judged_against")
        verdicts.append([number, _when(one["created"]), *cells, written(one["churn"], ".2%"), _held_back(one)])
        origins.append([number, *_origin(one["origin"])])
    for move in history["moves"]:
        cells = [*_cells(move, "action", "previous", "version"), written(move["churn"], ".2%"), *_cells(move, "by")]
        moves.append([_when(move["at"]), *cells, shorten(move["reason"], 200)])
    blocks: list[str | Grid] = [headline(history), Grid(verdicts, (1, 2, 3, 6)), Grid(origins, (1, 3, 4, 5))]
    return [*blocks, Grid(moves, (0, 1, 5, 6))] if history["moves"] else blocks


def _origin(origin: Entry) -> list[str]:
    table, (commit, dash, dirty) = origin["table"] or "", (origin["commit"] or "").partition("-")
    return [
        # The end of a path says the most.
        shorten(table if len(table) <= 40 else f"...{table[-37:]}"),
        f"{origin['rows']:,}" if origin["rows"] else "",
        f"{origin['first']} to {origin['last']}" if origin["first"] else "",
        (origin["fingerprint"] or "")[:8],
        commit[:10] + dash + dirty,
    ]


def _cells(entry: Entry, *keys: str) -> list[str]:
    return ["" if entry[key] is None else shorten(str(entry[key]), 30) for key in keys]


def _when(moment: str | None) -> str:
    return (moment or "")[:16].replace("T", " ")


def _held_back(version: Entry) -> str:
    if version["outcome"] in ("promoted", "adopted"):
        return ""
    if version["outcome"] == "passed":
        return "sign-off"
    return ", ".join(check["name"] for check in version["checks"] if check["status"] != "pass") or shorten(
        version["reason"], 100
    )
