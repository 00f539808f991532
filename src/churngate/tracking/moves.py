"""Moves of the `champion` alias, recorded so that the history is true wherever a process is killed.

A move is written down first, then the alias is set, then the move is confirmed. An unconfirmed move counts
only if the alias is where it says.
"""

import getpass
import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from churngate.errors import ChurngateError
from churngate.tracking.locks import alias_lock
from churngate.tracking.registry import CHAMPION, Registry, Version, champion_of, timestamp

_PREFIX = "churngate.move."


class ChampionChangedError(ChurngateError):
    """The champion is no longer the one that a move was decided against."""

    exit_code = 4


@dataclass(frozen=True)
class Move:
    """`action` is promote, approve, rollback, adopt, or outside for a move that churngate did not make."""

    action: str
    previous: int | None
    version: int | None
    reason: str
    by: str | None = None
    at: str | None = None
    churn: float | None = None
    rows: int | None = None

    @property
    def is_repeat(self) -> bool:
        """Whether it is a rollback that has been made already, and so moves nothing."""
        return self.previous == self.version


def current_user() -> str:
    """Return the login name, which a container may not have."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def moves_of(entry: Any) -> list[Move]:
    """Return the moves that took place, oldest first."""
    champion = champion_of(entry)
    stored = [json.loads(entry.tags[key]) for key in sorted(entry.tags) if key.startswith(_PREFIX)]
    moves = [Move(**item["move"]) for item in stored if item["confirmed"] or item["move"]["version"] == champion]
    last = moves[-1].version if moves else None
    return (
        moves
        if last == champion
        else [*moves, Move("outside", last, champion, "The alias was moved outside churngate.")]
    )


def move_alias(registry: Registry, move: Move) -> Move:
    """Point the alias at `move.version`, provided that it still points at `move.previous`."""
    with alias_lock(registry.name):
        entry = registry.existing()
        moves, champion = moves_of(entry), champion_of(entry)
        if move.action == "rollback" and is_rolled_back(moves, move.version) and _is_confirmed(entry, len(moves)):
            # The same rollback was sent twice at once, and the other has made it.
            return replace(move, previous=champion)
        if moves and replace(moves[-1], at=None) == move:
            # The last try got as far as the alias.
            _write(registry, len(moves), moves[-1], confirmed=True)
            return moves[-1]
        if champion != move.previous:
            raise ChampionChangedError(
                f"version {champion} became the champion meanwhile, so version {move.version} was not promoted",
                "run again, to judge against the new champion",
            )
        # Settle what a killed process or a move by hand left at the end of the history.
        for number, earlier in list(enumerate(moves, 1))[-2:]:
            _write(registry, number, earlier, confirmed=True)
        move = replace(move, at=timestamp())
        _write(registry, len(moves) + 1, move, confirmed=False)
        registry.client.set_registered_model_alias(registry.name, CHAMPION, str(move.version))
        _write(registry, len(moves) + 1, move, confirmed=True)
    return move


def is_rolled_back(moves: list[Move], to: int | None) -> bool:
    """Tell whether the last move was a rollback, and to this version if one is named."""
    return bool(moves) and moves[-1].action == "rollback" and to in (None, moves[-1].version)


def held_back(version: Version, moves: list[Move]) -> str | None:
    """Say so if a version did not pass the gate, or still waits for sign-off."""
    record, number = version.record, version.number
    was_used = any(move.version == number for move in moves)
    if record.gate in ("rejected", "inconclusive"):
        return f"the gate held version {number} back as {record.gate}. {record.reason}"
    return f"version {number} passed the gate, but has had no sign-off." if record.waits and not was_used else None


def outcome_and_reason(version: Version, moves: list[Move]) -> tuple[str, str]:
    """Return how a version's run ended. Its record was written before the alias could move."""
    record = version.record
    if any(move.action == "promote" and move.version == version.number for move in moves):
        return "promoted", record.reason
    if record.gate == "passed" and not record.waits:
        return "inconclusive", "It passed the gate, but its run lost a race or ended before the alias moved."
    return record.gate, record.reason


def lineage(moves: list[Move]) -> list[int]:
    """Return the champions that a rollback steps back through, today's last, without those rolled back."""
    stack: list[int] = []
    for move in moves:
        if move.action == "rollback" and move.version in stack:
            del stack[stack.index(move.version) :]
        if move.version:
            stack.append(move.version)
    return stack


def _is_confirmed(entry: Any, number: int) -> bool:
    return bool(json.loads(entry.tags[f"{_PREFIX}{number:06}"])["confirmed"])


def _write(registry: Registry, number: int, move: Move, *, confirmed: bool) -> None:
    value = json.dumps({"confirmed": confirmed, "move": asdict(move)}, ensure_ascii=False)
    registry.client.set_registered_model_tag(registry.name, f"{_PREFIX}{number:06}", value)
