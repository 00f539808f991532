"""The steps that use the champion: scoring a table and monitoring."""

from pathlib import Path

from prefect.artifacts import create_table_artifact

from churngate.config import Settings
from churngate.core.monitoring.health import Health, examine
from churngate.errors import SettingsError
from churngate.predicting import load_served, predict_to_file, read_for
from churngate.tasks.events import announce
from churngate.tasks.step import say, step
from churngate.tracking.loading import Loaded
from churngate.tracking.runs import Run


@step
def load(settings: Settings, version: int | None = None) -> Loaded:
    """Load a version, by default the champion."""
    return load_served(settings, version)


@step
def score(loaded: Loaded, settings: Settings, output: Path) -> int:
    """Score the settings' table into a file; a Parquet folder on the cluster, where there is one."""
    if settings.scheduler and Path(settings.require("data")).is_dir():
        from churngate.tasks.cluster import score_on_cluster

        rows = score_on_cluster(loaded, settings, output)
    else:
        rows = predict_to_file(loaded, settings, output)
    say(f"scored {rows:,} rows with version {loaded.version.number}")
    return rows


@step
def check_champion(loaded: Loaded, settings: Settings, run: Run) -> Health:
    """Examine the champion on fresh rows, log what was found, and emit an event on a breach."""
    if not (loaded.own and loaded.profile):
        raise SettingsError(
            "an adopted champion has no profile of its training rows to compare with", "retrain once first"
        )
    frame = read_for(loaded.own, settings.require("data"), settings)
    health = examine(loaded.own, loaded.profile, frame, settings, loaded.version.number)
    run.log_json("monitor.json", health.to_dict())
    run.log_tags({"outcome": health.to_dict()["outcome"]})
    figures = {
        "monitor/score_drift": health.scores.index,
        "monitor/feature_drift": max((d.index for d in health.features), default=0.0),
    }
    run.log_values(figures | ({"monitor/k": health.calibration.estimate} if health.calibration else {}))
    drifts = [
        {"column": d.column, "index": round(d.index, 4), "breach": d.breach} for d in (health.scores, *health.features)
    ]
    create_table_artifact(drifts, key="churngate-drift", description="Drift")
    if health.breaches:
        announce("breach", health.name, {"champion": health.champion, "summary": health.summary})
    say(f"checked version {health.champion} on {health.rows:,} rows")
    return health
