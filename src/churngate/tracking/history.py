"""Every version of a model, its verdict, and every move of the alias."""

from dataclasses import asdict
from typing import Any

from churngate.tracking.moves import moves_of
from churngate.tracking.registry import Registry, champion_of

FORMAT = 1


def history(registry: Registry) -> dict[str, Any]:
    """Return the object that `history --json` prints."""
    entry = registry.existing()
    moves = moves_of(entry)
    promoted = {move.version for move in moves if move.action == "promote"}
    versions = []
    for version in registry.versions():
        record = version.record
        outcome, reason = record.gate, record.reason
        if version.number in promoted:
            outcome = "promoted"
        elif record.gate == "passed" and not record.waits:
            outcome, reason = (
                "inconclusive",
                "It passed the gate, but its run lost a race or ended before the alias moved.",
            )
        versions.append(
            {
                "version": version.number,
                "created": version.created,
                "outcome": outcome,
                "reason": reason,
                "method": record.method,
                "judged_against": record.judged_against,
                "churn": record.churn,
                "checks": record.checks,
                "run_id": version.run_id,
            }
        )
    return {
        "format": FORMAT,
        "name": registry.name,
        "champion": champion_of(entry),
        "versions": versions,
        "moves": [asdict(move) for move in moves],
    }
