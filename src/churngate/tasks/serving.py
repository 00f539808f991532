"""The steps that use the champion: scoring a table and monitoring."""

from dataclasses import replace
from pathlib import Path

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from churngate.config import Settings
from churngate.config.environment import home
from churngate.config.outputs import check_output, project_inputs
from churngate.config.urls import is_store
from churngate.data.release import Release
from churngate.errors import SettingsError, pluralize
from churngate.model.reading.cells import Dialect
from churngate.monitoring.health import Health, MonitorOptions, examine
from churngate.monitoring.past_checks import PastCheck
from churngate.pipeline.reading import read_frame
from churngate.progress import gathered_warnings, say
from churngate.report.monitor import health_page
from churngate.report.summary import as_paragraphs, as_sentences
from churngate.tasks.events import announce, breach_starts_retrain
from churngate.tasks.step import step
from churngate.tracking.checks import earlier_checks, log_check
from churngate.tracking.runs import Run
from churngate.workflows.predict import check_holds_only_scores, load_served, predict_to_file

_WARNINGS_IN_SUMMARY = 5


@step
def load(settings: Settings, version: int | None = None) -> Release:
    """Load a version, by default the champion."""
    return load_served(settings.model_name, version)


@step
def check_place(output: str, settings: Settings, project: Settings | None) -> None:
    """Stop where the scores would replace a file that must stay. Only a deployment's run has a `project`."""
    check_output(output, "output", project_inputs(settings, project or settings))
    own = project and project.score_output
    if project and not (own and _place(own) == _place(output)):
        check_holds_only_scores(output)


def _place(output: str) -> str:
    return output if is_store(output) else str(Path(output).expanduser().resolve())


@step
def score(release: Release, settings: Settings, output: str) -> tuple[int, str]:
    """Score the settings' table into a file; a Parquet folder on the cluster, where there is one.

    Return the number of rows, and a summary that says where they went and what looked wrong.
    """
    with gathered_warnings() as warnings:
        if settings.scheduler and Path(settings.require("data")).is_dir():
            from churngate.tasks.cluster import score_on_cluster

            rows = score_on_cluster(release, settings, output)
        else:
            rows = predict_to_file(release, settings, output)
    done = f"scored {rows:,} rows with version {release.number} into {_place(output)}"
    say(done)
    lines = [f"{done}, with {pluralize(len(warnings), 'warning')}" if warnings else done]
    lines += [f"note: {release.caveat}"] if release.caveat else []
    create_markdown_artifact(as_paragraphs([*lines, *warnings]), key="churngate-scores", description="Scores")
    return rows, as_sentences([*lines, *warnings[:_WARNINGS_IN_SUMMARY]])


@step
def check_champion(release: Release, settings: Settings, run: Run) -> Health:
    """Examine the champion on fresh rows, write its page, log what was found, and emit an event on a breach."""
    if not (release.trained_model and release.profile and release.number):
        raise SettingsError(
            "an adopted champion has no profile of its training rows to compare with", "retrain once first"
        )
    frame = read_frame(settings.require("data"), settings, release, [settings.target])
    model = release.trained_model.with_flags(settings.select(Dialect))
    health = examine(model, release.profile, frame, settings.select(MonitorOptions), release.number)
    earlier = earlier_checks(run)
    check = PastCheck.of(health, earlier)
    page = health_page(health, settings.max_drift, [check, *earlier]).encode()
    # Two checks that race get one number, so the run's id keeps their pages apart.
    path = home(create=True) / "reports" / f"{health.name}-monitor-{check.number}-{run.id[:6]}.html"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(page)
    starts_retrain = bool(health.breaches) and breach_starts_retrain(health.name)
    health = replace(health, report=str(path), starts_retrain=starts_retrain)
    log_check(run, check, health, page)
    drifts = [
        {"column": d.column, "index": round(d.index, 4), "breach": d.breach} for d in (health.scores, *health.features)
    ]
    create_table_artifact(drifts, key="churngate-drift", description="Drift")
    if health.breaches:
        announce("breach", health.name, {"champion": health.champion, "summary": health.summary})
    say(f"checked version {health.champion} on {health.rows:,} rows")
    return health
