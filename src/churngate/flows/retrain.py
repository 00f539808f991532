"""The main flow: from a table to a verdict."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

import pandas as pd
from prefect import flow
from prefect.states import Completed, Failed

from churngate.config import Settings
from churngate.core.training.fits import SubmitFit, submit_locally
from churngate.core.verdict import Verdict
from churngate.errors import DataError
from churngate.flows.forms import within_project
from churngate.flows.tracked import tracked
from churngate.report.summary import headline
from churngate.tasks import data, models, release
from churngate.tracking.loading import Loaded
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run

# A DataFrame reaches the flow this way, because Prefect would turn a parameter into JSON.
given_table: ContextVar[pd.DataFrame | None] = ContextVar("given_table", default=None)


@flow(name="retrain", persist_result=False)
def retrain(settings: Settings) -> Any:
    """Validate a table, train and calibrate a model under the churn budget, and promote it if the gate agrees.

    Args:
        settings: The project's settings. A change here holds for this run only.
    """
    settings = within_project(settings)
    with tracked(settings, "retrain") as run:
        registry = Registry(run.client, settings.model_name)
        champion = data.find_champion(registry, settings)
        try:
            verdict = _release(settings, champion, registry, run)
        except DataError as error:
            verdict = release.invalid(error, settings, champion)
        verdict = release.publish(verdict, run)
    if verdict.outcome == "invalid_data":
        return Failed(name="InvalidData", message=verdict.reason, data=verdict)
    return Completed(name=verdict.outcome.title(), message=headline(verdict), data=verdict)


def _release(settings: Settings, champion: Loaded | None, registry: Registry, run: Run) -> Verdict:
    table = given_table.get()
    dataset = data.read(settings.require("data") if table is None else table, settings, champion)
    checked = data.validate(dataset, settings, champion, run)
    if champion and champion.version.record.fingerprint == checked.fingerprint:
        return release.unchanged(settings, champion)
    splits = data.split(checked, settings, champion)
    with _fit_submitter(settings) as start:
        material, baseline = models.calibrate(models.train_baseline(dataset, splits, settings, start), splits)
        candidate = models.train_challenger(dataset, splits, material, baseline, champion, start)
    models.log_model(checked, splits, candidate, run)
    judged = models.gate(dataset, splits, baseline, candidate, settings, champion, registry, run)
    files = release.log_evidence(judged, candidate, settings, run)
    verdict = release.register(judged.verdict, checked, registry, run)
    if verdict.outcome == "promoted":
        verdict = release.promote(verdict, registry)
    return release.report(verdict, files, checked, settings, registry, run)


def _fit_submitter(settings: Settings) -> AbstractContextManager[SubmitFit]:
    if not settings.scheduler:
        return nullcontext(submit_locally)
    from churngate.tasks.cluster import fit_submitter

    return fit_submitter(settings.scheduler)
