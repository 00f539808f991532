"""The flows around a champion: score, monitor, approve, roll back and adopt."""

from typing import Annotated, Any

from prefect import flow
from prefect.runtime import deployment
from prefect.states import Completed
from pydantic import Field

from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.flows.forms import within_project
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
def score(settings: Settings, data: str, output: str, version: Number | None = None) -> Any:
    """Score a table into a file.

    Args:
        settings: How to read the table.
        data: The table to score.
        output: The file to write: .csv, .parquet or .xlsx.
        version: The version to score with. Default: the champion.
    """
    settings = within_project(settings, data=data)
    if deployment.id and "://" in output and output != settings.score_output:
        raise SettingsError("a form cannot set output to a URL", "set `score_output` in churngate.toml")
    with alive():
        rows, summary = serving.score(serving.load(settings, version), settings, output)
    return Completed(message=summary, data=rows)


@flow(name="monitor", persist_result=False)
@refusing
def monitor(settings: Settings, data: str) -> Any:
    """Check the champion on fresh rows: drift, expected results and, where they have labels, real ones.

    Args:
        settings: The limits, and how to read the table.
        data: The fresh rows.
    """
    settings = within_project(settings, data=data)
    champion = serving.load(settings)
    with tracked(settings, "monitor") as run:
        health = serving.check_champion(champion, settings, run)
    return Completed(name="Breach" if health.breaches else "Healthy", message=health.summary, data=health)


@flow(name="approve", persist_result=False)
@refusing
def approve(settings: Settings, version: Number, reason: str, by: str | None = None) -> Any:
    """Promote a challenger that waits for sign-off, or that the gate held back.

    Args:
        settings: The project's settings, of which the name is used.
        version: The challenger. It must have been judged against today's champion.
        reason: Why, for the history.
        by: Who, for the history. Default: the user that runs the flow.
    """
    registry = Registry(connect(create=False), within_project(settings).model_name)
    with alive():
        return _moved(registry, alias.plan_approval(registry, version, *_signed(reason, by)))


@flow(name="rollback", persist_result=False)
@refusing
def rollback(settings: Settings, reason: str, to: Number | None = None, by: str | None = None) -> Any:
    """Restore an earlier champion.

    Args:
        settings: The project's settings. The flips are counted on their table, if they name one.
        reason: Why, for the history.
        to: The version. Default: the champion before today's.
        by: Who, for the history. Default: the user that runs the flow.
    """
    settings = within_project(settings)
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
