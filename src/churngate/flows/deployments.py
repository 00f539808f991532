"""Serve the project's deployments: `python -m churngate.flows.deployments READY_FILE`, as `churngate up` does."""

import asyncio
import logging
import os
import sys
import threading
from datetime import timedelta
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.objects import StateType
from prefect.events import DeploymentEventTrigger
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from churngate.config import Settings
from churngate.config.environment import PREFECT_TAG, PROJECT_VARIABLE
from churngate.flows import forms, operations
from churngate.flows.retrain import retrain
from churngate.flows.tracked import close_dead_flow_runs, close_dead_mlflow_runs
from churngate.tasks.events import resource_id
from churngate.tracking.client import connect

_POLL_SECONDS = 2
_SWEEP_SECONDS = 20
_SILENCE = timedelta(minutes=10)


def deployments(settings: Settings) -> list[Any]:
    """Return the five deployments, each named after the model and with the project's settings in its form."""
    name = settings.model_name
    breach = DeploymentEventTrigger(
        name=f"churngate: retrain {name} on a breach",
        expect={"churngate.breach"},
        match={"prefect.resource.id": resource_id(name)},
    )
    starts: dict[str, Any] = {
        "schedules": [Cron(settings.cron, timezone=settings.timezone)] if settings.cron else [],
        "triggers": [breach] if settings.retrain_on_breach else [],
    }
    flows: list[Any] = [
        retrain,
        operations.score,
        operations.monitor,
        operations.approve,
        operations.rollback,
    ]
    return [
        flow.to_deployment(
            name,
            description=flow.description.splitlines()[0],
            parameters={"settings": forms.defaults(flow.name, settings)},
            tags=[PREFECT_TAG],
            entrypoint_type=EntrypointType.MODULE_PATH,
            **(starts if flow is retrain else {}),
        )
        for flow in flows
    ]


def watch_for_silence(within: timedelta = _SILENCE) -> None:
    """Have the server crash a run whose heartbeat stops: its whole machine may be gone."""
    trigger = EventTrigger(
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related={"prefect.resource.id": f"prefect.tag.{PREFECT_TAG}", "prefect.resource.role": "tag"},
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        threshold=1,
        within=within,
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, message="Its heartbeat stopped.")
    automation = AutomationCore(name="churngate: crash runs with no heartbeat", trigger=trigger, actions=[action])
    with get_client(sync_client=True) as client:
        if existing := client.read_automations_by_name(automation.name):
            client.update_automation(existing[0].id, automation)
        else:
            client.create_automation(automation)


def _sweep(name: str) -> None:
    while True:
        try:
            close_dead_flow_runs()
            if experiment := (client := connect()).get_experiment_by_name(name):
                close_dead_mlflow_runs(client, experiment.experiment_id)
        except Exception as error:
            logging.getLogger("churngate").warning("could not look for dead runs: %s", error)
        threading.Event().wait(_SWEEP_SECONDS)


def main(ready: Path) -> None:
    """Register the deployments, touch `ready`, and run what is scheduled."""
    settings = Settings.model_validate_json(os.environ[PROJECT_VARIABLE])
    runner = Runner(f"churngate-{settings.model_name}", query_seconds=_POLL_SECONDS, limit=2)
    with get_client(sync_client=True) as client:
        for deployment in deployments(settings):
            added = client.read_deployment(cast(UUID, runner.add_deployment(deployment)))
            form = forms.schema(deployment.flow_name, added.parameter_openapi_schema or {}, settings)
            client.update_deployment(added.id, DeploymentUpdate(parameter_openapi_schema=form))
    watch_for_silence()
    threading.Thread(target=_sweep, args=[settings.model_name], daemon=True).start()
    ready.touch()
    asyncio.run(runner.start())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
