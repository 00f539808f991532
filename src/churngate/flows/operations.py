"""The flows around a champion: score, monitor, audit, approve, roll back and adopt."""

from typing import Annotated, Any

from prefect import flow
from prefect.runtime import deployment
from prefect.states import Completed
from pydantic import Field

from churngate.config import Settings
from churngate.config.flags import parse_flags
from churngate.flows.outputs import check_place
from churngate.flows.parameters import Given, check_ledger_lasts, deployed_project, in_memory, required, run_settings
from churngate.flows.refusals import refusing
from churngate.flows.tracked import alive, tracked
from churngate.tasks.orchestrator import PREFECT
from churngate.tracking.client import connect
from churngate.tracking.registry import Registry
from churngate.workflows import audit as auditing
from churngate.workflows import monitor as monitoring
from churngate.workflows import predict, promote, release, spend

Number = Annotated[int, Field(ge=1)]


@flow(name="score", persist_result=False)
@refusing
def score(
    settings: Given = None,
    data: str | None = None,
    output: str | None = None,
    version: Number | None = None,
    overrides: str | None = None,
    record: bool | None = None,
) -> Any:
    """Score a table into a file."""
    output = required(output, "the file to write")
    table = required(data, "the table to score")
    settings = run_settings(settings, overrides, output=output, table=table, record=record)
    check_ledger_lasts(settings)
    with alive():
        check_place(output, settings, deployed_project() if deployment.id else None)
        rows, summary = predict.predict(settings, output, version, PREFECT)
    return Completed(message=summary, data=rows)


@flow(name="monitor", persist_result=False)
@refusing
def monitor(settings: Given = None, data: str | None = None, overrides: str | None = None) -> Any:
    """Check the champion on fresh rows: drift, expected results and, where they have labels, real ones."""
    given = in_memory.get()
    is_named = bool(data) or given.data is not None or "data" in parse_flags(overrides or "")
    settings = run_settings(settings, overrides, table=data)
    if deployment.id and not is_named:
        # A schedule must not call the champion healthy on the rows that it learnt from.
        settings = settings.model_copy(update={"data": None})
    health = monitoring.monitor(settings, given if is_named else None, tracked(settings, "monitor"), PREFECT)
    return Completed(name="Breach" if health.breaches else "Healthy", message=health.summary, data=health)


@flow(name="audit", persist_result=False)
@refusing
def audit(settings: Given = None, data: str | None = None, overrides: str | None = None) -> Any:
    """Join outcomes to the ledger, and say whether the champion has done worse than the version before it."""
    settings = run_settings(settings, overrides, table=data)
    found = auditing.audit(settings, in_memory.get(), tracked(settings, "audit"), PREFECT)
    if found.command:
        advice = f'To go back, start the rollback with "To version" {found.rollback_to}.'
        return Completed(name="RollbackAdvised", message=f"{found.summary}. {advice}", data=found)
    return Completed(name="Audited", message=found.summary, data=found)


@flow(name="spend-budget", persist_result=False)
@refusing
def spend_budget(settings: Given = None) -> Any:
    """Release the rest of the last retrain's budget, as far as the rows scored since then allow."""
    settings = run_settings(settings)
    registry = Registry(connect(), settings.model_name)
    # Most runs find nothing, and those leave no run in MLflow.
    with alive():
        rest = PREFECT.step(spend.find_rest)(settings, registry, is_unattended=PREFECT.is_unattended())
    if rest is None:
        return Completed(name="Unchanged", message="The ledger shows no unspent budget that is worth a new version.")
    with tracked(settings, "spend-budget") as run:
        verdict = spend.release_rest(rest, registry, run, PREFECT)
        verdict = PREFECT.step(release.publish)(verdict, run, PREFECT, dry_run=settings.dry_run)
    return Completed(name=verdict.outcome.title(), message=verdict.headline, data=verdict)


@flow(name="approve", persist_result=False)
@refusing
def approve(settings: Given = None, version: Number | None = None, reason: str = "", by: str | None = None) -> Any:
    """Promote a challenger that waits for sign-off, or that the gate held back."""
    settings = run_settings(settings)
    with alive():
        return _moved(promote.approve(settings, required(version, "the version"), reason, by, PREFECT))


@flow(name="rollback", persist_result=False)
@refusing
def rollback(settings: Given = None, reason: str = "", to: Number | None = None, by: str | None = None) -> Any:
    """Restore an earlier champion."""
    settings = run_settings(settings)
    with alive():
        return _moved(promote.rollback(settings, in_memory.get(), to, reason, by, PREFECT))


@flow(name="adopt", persist_result=False)
@refusing
def adopt(settings: Settings, model: str, reason: str | None = None, by: str | None = None) -> Any:
    """Make an existing MLflow model the champion. Loading a model runs its code, so this has no deployment."""
    with tracked(settings, "adopt") as run:
        return _moved(promote.adopt(settings, in_memory.get(), model, reason, by, run, PREFECT))


def _moved(done: promote.MoveResult) -> Any:
    return Completed(message=str(done), data=done)
