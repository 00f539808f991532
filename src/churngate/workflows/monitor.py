"""`monitor`: check the champion on fresh rows."""

from contextlib import AbstractContextManager
from dataclasses import replace

from churngate.config import Settings
from churngate.config.environment import home
from churngate.data.release import Release
from churngate.errors import DataError, SettingsError, listing
from churngate.ledger import Ledger
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import has_columns, names_of
from churngate.monitoring.health import examine
from churngate.monitoring.labels_and_weights import Marks
from churngate.monitoring.past_checks import PastCheck
from churngate.pipeline.reading import TableSource
from churngate.pipeline.row_limit import read_whole
from churngate.progress import say
from churngate.report.monitor import MonitorResult, health_page
from churngate.tables import describe_source
from churngate.tracking.checks import earlier_checks, log_check
from churngate.tracking.runs import Run
from churngate.workflows.in_memory import InMemory
from churngate.workflows.offers import treatment_for
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.predict import load

# A quiet day's rows are made up to the fewest with earlier ones.
_FEWEST_ROWS, _MOST_ROWS = 1_000, 200_000


def monitor(
    settings: Settings, given: InMemory | None, tracking: AbstractContextManager[Run], orchestrator: Orchestrator
) -> MonitorResult:
    """Check the champion, within the MLflow run that `tracking` opens. A name with no champion gets no run.

    Where no table is `given`, the rows are the ledger's newest or, if it has none, those of the settings' `data`.
    """
    champion = orchestrator.step(load)(settings)
    source, origin = _recorded_rows(champion, settings) if given is None else _named(given.source(settings))
    with tracking as run:
        return orchestrator.step(check_champion)(champion, settings, source, origin, run, orchestrator)


def _named(source: TableSource) -> tuple[TableSource, str]:
    return source, describe_source(source)


def _recorded_rows(champion: Release, settings: Settings) -> tuple[TableSource, str]:
    """Return the rows of the ledger's last day, and what to call them."""
    ledger = Ledger.of(settings)
    if not (count := ledger.count_of_last_day()):
        if not settings.data:
            hint = "name a table of fresh rows, or first score some with --record"
            raise SettingsError(f"no table is given, and the ledger at {ledger.place} is empty", hint)
        say("note: no table is given and nothing is recorded, so this checks the project's own table")
        return _named(settings.data)
    rows = ledger.newest(min(max(count, _FEWEST_ROWS), _MOST_ROWS))
    if absent := [name for name in names_of(champion.predictor.columns) if not has_columns(rows, [name])]:
        raise DataError(
            f"version {champion.number} reads {listing(absent)}, which the ledger's newest rows do not have",
            "score some rows with this version first, or name a table of fresh rows",
        )
    say(f"read the newest {len(rows):,} rows of the ledger at {ledger.place}")
    return rows, f"the ledger at {ledger.place}"


def check_champion(
    release: Release, settings: Settings, source: TableSource, origin: str, run: Run, orchestrator: Orchestrator
) -> MonitorResult:
    """Examine the champion on fresh rows, write its page, log what was found, and emit an event on a breach."""
    if not (release.trained_model and release.profile and release.number):
        raise SettingsError(
            "an adopted champion has no profile of its training rows to compare with", "retrain once first"
        )
    frame = read_whole(source, settings, release, [settings.target])
    model = release.trained_model.with_flags(settings.select(Dialect))
    # Only labels need to know who was treated, and rows that are waiting for theirs may not say yet.
    has_labels = Marks.read(frame, model.contract, settings.missing).known.any()
    treatment = treatment_for(frame, replace(release, predictor=model), settings) if has_labels else None
    health = replace(examine(model, release.profile, frame, settings, release.number, treatment), data=origin)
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
