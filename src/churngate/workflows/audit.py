"""`audit`: join outcomes to the ledger, and judge each version by what happened."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from churngate.auditing.audit import Audit, Auditor
from churngate.auditing.joining import Timing, check_ids, join
from churngate.auditing.outcomes import read_outcomes
from churngate.auditing.periods import Periods
from churngate.auditing.segments import LedgerSegments
from churngate.auditing.terms import Terms
from churngate.config import Settings
from churngate.config.environment import home
from churngate.data.inference import inherited_dialect
from churngate.data.labels import read_labels
from churngate.data.policy import build_policy
from churngate.data.release import Release
from churngate.data.time_column import parse_delay
from churngate.errors import DataError, shorten
from churngate.explaining.changes import Cause
from churngate.ledger import Layout, Ledger
from churngate.ledger.entries import as_scored
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Column, Contract, cells_of, has_columns
from churngate.model.reading.dates import today
from churngate.pipeline.row_limit import read_whole
from churngate.progress import say
from churngate.report.audit import AuditResult, audit_page
from churngate.tables import describe_source
from churngate.tracking.audits import log_audit
from churngate.tracking.client import connect
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run
from churngate.workflows.audited_versions import Versions
from churngate.workflows.in_memory import InMemory
from churngate.workflows.orchestrator import Orchestrator

_SECONDS_A_DAY = 86_400


def audit(
    settings: Settings, given: InMemory, tracking: AbstractContextManager[Run], orchestrator: Orchestrator
) -> AuditResult:
    """Audit the ledger, and publish what was found in the MLflow run that `tracking` opens. A refusal gets no run."""
    found = orchestrator.step(examine)(settings, given)
    with tracking as run:
        return orchestrator.step(publish)(found, run, orchestrator)


def examine(settings: Settings, given: InMemory) -> Audit:
    """Join the outcomes to the ledger, and go through its periods."""
    versions, ledger = Versions(Registry(connect(create=False), settings.model_name)), Ledger.of(settings)
    layout, scorings = ledger.layout(), ledger.read(["key", "time", "version"])
    if layout is None or scorings.empty:
        raise DataError(
            f"nothing has been recorded in the ledger at {ledger.place}, so there is nothing to audit",
            "score with `churngate predict --record`, or set `record = true`; --ledger names another place",
        )
    served = versions.served(np.unique(scorings.pop("version")).tolist())
    release = next((one.release for one in served.values() if one.release and one.release.contract), None)
    settings = versions.with_inherited(settings, needs_table=given.data is None)
    frame = read_whole(source := given.source(settings), settings, release, [settings.target, layout.id])
    contract, notes = _contract(frame, settings, release, layout), versions.notes
    if (remembered := contract.treated) and not (settings.treated or has_columns(frame, [remembered])):
        notes.append(f'the outcomes have no column "{shorten(remembered)}", so the ledger says who was treated')
        remembered = None
    contract = replace(contract, treated=settings.treated or remembered)
    clock = Column(contract.time or "time", layout.kind)
    outcomes, periods = read_outcomes(frame, contract, clock, notes), Periods.of(scorings["time"].to_numpy(), clock)
    check_ids(scorings["key"], outcomes, lambda: ledger.read(["key", "id"]), notes)
    latest = _written(source) if layout.dated else float(periods.last[-1])
    joined = join(scorings, outcomes, Timing(periods, parse_delay(settings.label_delay, clock), latest), notes)
    own = build_policy(settings, list(frame), lambda name: Column(name, "number"))
    terms = Terms(own, frame, contract.dialect)
    segments = LedgerSegments(settings.segment, frame, outcomes, contract.dialect, settings.categorical, release)
    auditor = Auditor(joined, served, notes, settings.prior, settings.max_calibration_error, terms, segments)
    found = auditor.audit(settings.model_name, versions.champion, periods, partial(_period, ledger, layout))
    return replace(found, data=describe_source(source))


def publish(found: Audit, run: Run, orchestrator: Orchestrator) -> AuditResult:
    """Write the page, log what was found, and emit the event."""
    page, path = audit_page(found).encode(), home(create=True) / "reports" / f"{found.name}-audit-{run.id[:6]}.html"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(page)
    result = AuditResult(**vars(replace(found, report=str(path))))
    log_audit(run, result, page)
    if comparisons := result.to_dict()["comparisons"]:
        orchestrator.show("Comparisons", comparisons)
    details = {key: getattr(result, key) for key in ("outcome", "champion", "rollback_to", "command", "summary")}
    if campaign := result.campaign:
        details |= {"campaign": campaign.result, "profit": result.to_dict()["profit"]}
    orchestrator.announce("rollback-advised" if result.command else "audited", result.name, details)
    say(f"audited {result.rows:,} rows, of which {result.outcomes:,} have an outcome")
    return result


def _contract(frame: pd.DataFrame, settings: Settings, release: Release | None, layout: Layout) -> Contract:
    """Return how to read the outcomes: as the settings say, and else as the newest version read its own table."""
    flags, id_name, time = settings.select(Dialect), settings.id or layout.id, settings.time or layout.time
    if release and (known := release.contract):
        dialect = inherited_dialect(frame, flags, known.dialect, release.predictor.columns)
        target, time = settings.target or known.target, time or known.time
        return replace(known, target=target, id=id_name, time=time, dialect=dialect)
    labels = read_labels(cells_of(frame, target := settings.require("target")), flags, settings.positive, None)
    return Contract(target, labels.positive, labels.negative, id_name, time, dialect=flags, weight=settings.weight)


def _written(source: str | pd.DataFrame) -> float:
    """Return when a file was last written, since it can hold no later outcome. Any other table is as of now."""
    if isinstance(source, str) and "://" not in source and (path := Path(source).expanduser()).is_file():
        return path.stat().st_mtime / _SECONDS_A_DAY
    return today()


def _period(ledger: Ledger, layout: Layout, first: float, last: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a period's entries and their cells. A server does not look up an id's last action, so this does.

    A change that a control group's draw made says nothing of the model, so it counts as none.
    """
    entries = ledger.read(start=first, end=last, cells=True)
    by_draw = entries["control"] | (entries["cause"] == Cause.control.name)
    if len(asked := entries[(entries["source"] == "serve") & entries["id"].notna()]):
        before = ledger.last_before(asked["key"].to_numpy(), asked["time"].to_numpy(), yes_within=0)
        is_alike = before["levels"].to_numpy() == asked["levels"].to_numpy()
        entries.loc[asked.index, "previous"] = np.where(is_alike, before["action"], np.nan)
        by_draw[asked.index] |= before["control"].to_numpy() == 1
    entries["previous"] = entries["previous"].mask(by_draw & entries["previous"].notna(), entries["action"])
    kept = ["key", "time", "version", "probability", "decision", "action", "unheld", "held", "previous"]
    return entries[[*kept, "chance", "control"]], as_scored(entries, layout)
