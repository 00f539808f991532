"""Every version of a model, its verdict, what made it, and every move of the alias."""

from dataclasses import asdict
from typing import Any

from churngate.tracking.lineage import VersionRun, run_of
from churngate.tracking.moves import Move, moves_of
from churngate.tracking.registry import Registry, Version, champion_of

FORMAT = 1


def history(registry: Registry) -> dict[str, Any]:
    """Return the object that `history --json` prints."""
    entry = registry.existing()
    moves = moves_of(entry)
    return {
        "format": FORMAT,
        "name": registry.name,
        "champion": champion_of(entry),
        "versions": [_listed(version, run_of(registry.client, version), moves) for version in registry.versions()],
        "moves": [asdict(move) for move in moves],
    }


def outcome_and_reason(version: Version, moves: list[Move]) -> tuple[str, str]:
    """Return how a version's run ended. Its record was written before the alias could move."""
    record = version.record
    if any(move.action == "promote" and move.version == version.number for move in moves):
        return "promoted", record.reason
    if record.gate == "passed" and not record.waits:
        return "inconclusive", "It passed the gate, but its run lost a race or ended before the alias moved."
    return record.gate, record.reason


def _listed(version: Version, run: VersionRun, moves: list[Move]) -> dict[str, Any]:
    record, (outcome, reason) = version.record, outcome_and_reason(version, moves)
    return {
        "version": version.number,
        "created": version.created,
        "outcome": outcome,
        "reason": reason,
        "method": record.method,
        "judged_against": record.judged_against,
        "churn": record.churn,
        "checks": record.checks,
        "run_id": version.run_id,
        "cause": run.cause,
        "warning": run.warning,
        "origin": asdict(run.origin),
        "metrics": run.metrics,
    }
