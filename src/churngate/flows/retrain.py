"""The main flow: from a table to a verdict."""

from contextvars import ContextVar
from typing import Any

import pandas as pd
from prefect import flow
from prefect.states import Completed

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import DataError
from churngate.flows.parameters import Given, run_settings
from churngate.flows.refusals import refused, refusing
from churngate.flows.tracked import tracked
from churngate.gating.conclusion import not_promoted
from churngate.gating.verdict import Verdict
from churngate.pipeline import retrain as pipeline
from churngate.report.summary import headline
from churngate.tables import describe_source
from churngate.tasks import release
from churngate.tasks.runtime import TrackedRuntime, find_champion
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run

# A DataFrame and estimators reach the flow this way, because Prefect would turn a parameter into JSON.
given_table: ContextVar[pd.DataFrame | None] = ContextVar("given_table", default=None)
given_models: ContextVar[dict[str, Any] | None] = ContextVar("given_models", default=None)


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
        registry = Registry(run.client, settings.model_name)
        champion = find_champion(registry, settings.champion_scores)
        try:
            verdict = _release(settings, champion, registry, run)
        except DataError as error:
            verdict = release.invalid(error, settings.model_name, champion)
        verdict = release.publish(verdict, run, dry_run=settings.dry_run)
    if verdict.outcome == "invalid_data":
        return refused(DataError(verdict.reason, *verdict.notes[:1]), "InvalidData", verdict)
    return Completed(name=verdict.outcome.title(), message=headline(verdict), data=verdict)


def _release(settings: Settings, champion: Release | None, registry: Registry, run: Run) -> Verdict:
    table = given_table.get()
    runtime = TrackedRuntime(registry, run, champion, settings.scheduler, given_models.get() or {})
    source = settings.require("data") if table is None else table
    result = pipeline.retrain(source, settings, champion, runtime)
    if result is None:
        return release.unchanged(settings.model_name, champion)
    files = release.log_evidence(result, describe_source(source), settings.max_churn, run)
    if settings.dry_run:
        verdict = not_promoted(result.verdict, "this was a dry run, so nothing was registered")
    else:
        verdict = release.register(result, registry, run, sign_off=settings.sign_off)
    if verdict.outcome == "promoted":
        release.draft_report(verdict, files, result, settings, run)
        verdict = release.promote(verdict, registry)
    return release.report(verdict, files, result, settings, registry, run)
