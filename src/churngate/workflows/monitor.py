"""`monitor`: check the champion on fresh rows."""

from contextlib import AbstractContextManager
from dataclasses import replace

from churngate.config import Settings
from churngate.config.environment import home
from churngate.data.release import Release
from churngate.errors import SettingsError
from churngate.model.reading.cells import Dialect
from churngate.monitoring.health import examine
from churngate.monitoring.past_checks import PastCheck
from churngate.pipeline.reading import read_frame
from churngate.progress import say
from churngate.report.monitor import MonitorResult, health_page
from churngate.tables import describe_source
from churngate.tracking.checks import earlier_checks, log_check
from churngate.tracking.runs import Run
from churngate.workflows.in_memory import InMemory
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.predict import load


def monitor(
    settings: Settings, given: InMemory, tracking: AbstractContextManager[Run], orchestrator: Orchestrator
) -> MonitorResult:
    """Check the champion, within the MLflow run that `tracking` opens. A name with no champion gets no run."""
    champion = orchestrator.step(load)(settings)
    with tracking as run:
        return orchestrator.step(check_champion)(champion, settings, given, run, orchestrator)


def check_champion(
    release: Release, settings: Settings, given: InMemory, run: Run, orchestrator: Orchestrator
) -> MonitorResult:
    """Examine the champion on fresh rows, write its page, log what was found, and emit an event on a breach."""
    if not (release.trained_model and release.profile and release.number):
        raise SettingsError(
            "an adopted champion has no profile of its training rows to compare with", "retrain once first"
        )
    frame = read_frame(source := given.source(settings), settings, release, [settings.target])
    model = release.trained_model.with_flags(settings.select(Dialect))
    health = replace(examine(model, release.profile, frame, settings, release.number), data=describe_source(source))
    earlier = earlier_checks(run)
    check = PastCheck.of(health, earlier)
    page = health_page(health, settings.max_drift, [check, *earlier]).encode()
    # Two checks that race get one number, so the run's id keeps their pages apart.
    path = home(create=True) / "reports" / f"{health.name}-monitor-{check.number}-{run.id[:6]}.html"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(page)
    starts_retrain = bool(health.breaches) and orchestrator.breach_starts_retrain(health.name)
    health = replace(health, report=str(path), starts_retrain=starts_retrain)
    log_check(run, check, health, page)
    drifts = [
        {"column": d.column, "index": round(d.index, 4), "breach": d.breach} for d in (health.scores, *health.features)
    ]
    orchestrator.show("Drift", drifts)
    if health.breaches:
        orchestrator.announce("breach", health.name, {"champion": health.champion, "summary": health.summary})
    say(f"checked version {health.champion} on {health.rows:,} rows")
    return MonitorResult(**vars(health), max_drift=settings.max_drift)
