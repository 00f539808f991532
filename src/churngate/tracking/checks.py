"""The history of `monitor`: an MLflow run for each check, with the check's number as the step of its metrics."""

from datetime import UTC, datetime

from churngate.monitoring.health import Health
from churngate.monitoring.past_checks import PastCheck
from churngate.tracking.runs import Run

_PREFIX = "monitor/"
_MOST_CHECKS = 11


def earlier_checks(run: Run) -> list[PastCheck]:
    """Return the latest checks in a run's experiment, newest first: the runs that have a check's metric."""
    found = run.client.search_runs(
        [run.experiment_id],
        f"metrics.`{_PREFIX}score_drift` >= 0",
        max_results=_MOST_CHECKS,
        order_by=["attributes.start_time DESC"],
    )
    return [
        PastCheck(
            int(past.data.tags.get(f"{_PREFIX}check", 0)),
            datetime.fromtimestamp(past.info.start_time / 1000, UTC),
            int(past.data.tags.get(f"{_PREFIX}champion", 0)) or None,
            past.data.tags.get("outcome", ""),
            {key.removeprefix(_PREFIX): value for key, value in past.data.metrics.items()},
        )
        for past in found
    ]


def log_check(run: Run, check: PastCheck, health: Health, page: bytes) -> None:
    """Log a check. Its metrics and tags have a prefix, so that no search or chart mixes them with a retrain's."""
    run.log_json("monitor.json", health.to_dict())
    run.log_files({"monitor.html": page})
    run.log_tags({"outcome": check.outcome, f"{_PREFIX}check": check.number, f"{_PREFIX}champion": check.champion})
    if health.profit_assumes:
        run.log_tags({f"{_PREFIX}profit_assumes": health.profit_assumes})
    run.log_values({_PREFIX + key: value for key, value in check.figures.items()}, at=check.number)
    run.log_segments(health.segments, _PREFIX, check.number)
