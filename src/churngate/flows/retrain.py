"""The main flow: from a table to a verdict."""

from typing import Any

from prefect import flow
from prefect.states import Completed

from churngate.errors import DataError
from churngate.flows.parameters import Given, in_memory, run_settings
from churngate.flows.refusals import refused, refusing
from churngate.flows.tracked import tracked
from churngate.tasks.orchestrator import PREFECT
from churngate.workflows import retrain as workflow


@flow(name="retrain", persist_result=False)
@refusing
def retrain(
    settings: Given = None,
    data: str | None = None,
    max_churn: str | None = None,
    sign_off: bool | None = None,
    dry_run: bool | None = None,
    overrides: str | None = None,
) -> Any:
    """Validate a table, train and calibrate a model under the churn budget, and promote it if the gate agrees."""
    settings = run_settings(settings, overrides, data=data, max_churn=max_churn, sign_off=sign_off, dry_run=dry_run)
    with tracked(settings, "retrain") as run:
        verdict = workflow.retrain(settings, in_memory.get(), run, PREFECT)
    if verdict.outcome == "invalid_data":
        return refused(DataError(verdict.reason, *verdict.notes[:1]), "InvalidData", verdict)
    return Completed(name=verdict.outcome.title(), message=verdict.headline, data=verdict)
