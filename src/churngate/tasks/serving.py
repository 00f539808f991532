"""The steps that use the champion: scoring a table and monitoring."""

from pathlib import Path

from prefect.artifacts import create_table_artifact

from churngate.config import Settings
from churngate.core.data.release import Release
from churngate.core.monitoring.health import Health, MonitorOptions, examine
from churngate.errors import SettingsError
from churngate.model.reading.cells import Dialect
from churngate.pipeline.reading import read_frame
from churngate.predicting import load_served, predict_to_file
from churngate.progress import say
from churngate.tasks.events import announce
from churngate.tasks.step import step
from churngate.tracking.runs import Run


@step
def load(settings: Settings, version: int | None = None) -> Release:
    """Load a version, by default the champion."""
    return load_served(settings.model_name, version)


@step
def score(release: Release, settings: Settings, output: Path) -> int:
    """Score the settings' table into a file; a Parquet folder on the cluster, where there is one."""
    if settings.scheduler and Path(settings.require("data")).is_dir():
        from churngate.tasks.cluster import score_on_cluster

        rows = score_on_cluster(release, settings, output)
    else:
        rows = predict_to_file(release, settings, output)
    say(f"scored {rows:,} rows with version {release.number}")
    return rows


@step
def check_champion(release: Release, settings: Settings, run: Run) -> Health:
    """Examine the champion on fresh rows, log what was found, and emit an event on a breach."""
    if not (release.trained_model and release.profile and release.number):
        raise SettingsError(
            "an adopted champion has no profile of its training rows to compare with", "retrain once first"
        )
    frame = read_frame(settings.require("data"), settings, release, [settings.target])
    model = release.trained_model.with_flags(settings.select(Dialect))
    health = examine(model, release.profile, frame, settings.select(MonitorOptions), release.number)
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
