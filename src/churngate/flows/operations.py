"""The flows around a champion: score, monitor, approve, roll back and adopt."""

from typing import Annotated, Any

from prefect import flow
from prefect.runtime import deployment
from prefect.states import Completed
from pydantic import Field

from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.flows.parameters import Given, deployed_project, required, run_settings
from churngate.flows.refusals import refusing
from churngate.flows.tracked import alive, tracked
from churngate.tasks import alias, serving
from churngate.tracking.client import connect
from churngate.tracking.moves import Move, current_user
from churngate.tracking.registry import Registry

Number = Annotated[int, Field(ge=1)]
_LONGEST_REASON = 1000


@flow(name="score", persist_result=False)
@refusing
def score(
    settings: Given = None,
    data: str | None = None,
    output: str | None = None,
    version: Number | None = None,
    overrides: str | None = None,
) -> Any:
    """Score a table into a file."""
    output = required(output, "the file to write")
    settings = run_settings(settings, overrides, output=output, table=required(data, "the table to score"))
    with alive():
        serving.check_place(output, settings, deployed_project() if deployment.id else None)
        rows, summary = serving.score(serving.load(settings, version), settings, output)
    return Completed(message=summary, data=rows)


@flow(name="monitor", persist_result=False)
@refusing
def monitor(settings: Given = None, data: str | None = None, overrides: str | None = None) -> Any:
    """Check the champion on fresh rows: drift, expected results and, where they have labels, real ones."""
    settings = run_settings(settings, overrides, table=required(data, "the table of fresh rows"))
    champion = serving.load(settings)
    with tracked(settings, "monitor") as run:
        health = serving.check_champion(champion, settings, run)
    return Completed(name="Breach" if health.breaches else "Healthy", message=health.summary, data=health)


@flow(name="approve", persist_result=False)
@refusing
def approve(settings: Given = None, version: Number | None = None, reason: str = "", by: str | None = None) -> Any:
    """Promote a challenger that waits for sign-off, or that the gate held back."""
    registry = Registry(connect(create=False), run_settings(settings).model_name)
    with alive():
        return _moved(registry, alias.plan_approval(registry, required(version, "the version"), *_signed(reason, by)))


@flow(name="rollback", persist_result=False)
@refusing
def rollback(settings: Given = None, reason: str = "", to: Number | None = None, by: str | None = None) -> Any:
    """Restore an earlier champion."""
    settings = run_settings(settings)
    registry = Registry(connect(create=False), settings.model_name)
    with alive():
        return _moved(registry, alias.plan_rollback(registry, to, *_signed(reason, by), settings))


@flow(name="adopt", persist_result=False)
@refusing
def adopt(settings: Settings, model: str, reason: str | None = None, by: str | None = None) -> Any:
    """Make an existing MLflow model the champion. Loading a model runs its code, so this has no deployment."""
    if reason:
        reason, by = _signed(reason, by)
    with tracked(settings, "adopt") as run:
        registry = Registry(run.client, settings.model_name)
        return _moved(registry, alias.plan_adoption(registry, model, reason, by or current_user(), settings, run))


def _signed(reason: str, by: str | None) -> tuple[str, str]:
    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise SettingsError(f"the reason must have 1 to {_LONGEST_REASON:,} characters")
    return reason.strip(), by or current_user()


def _moved(registry: Registry, planned: Move) -> Any:
    done = alias.move(registry, planned)
    return Completed(message=done.describe(registry.name), data=done)
