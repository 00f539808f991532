"""Serve the project's deployments: `python -m churngate.flows.deployments READY_FILE`, as `churngate up` does."""

import asyncio
import json
import logging
import sys
import threading
from datetime import timedelta
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, StateType
from prefect.events import DeploymentEventTrigger
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from churngate.config import Settings
from churngate.config.environment import PREFECT_TAG
from churngate.config.groups.operations import CRON_KEYS
from churngate.errors import pluralize
from churngate.flows import forms, operations
from churngate.flows.parameters import served_projects
from churngate.flows.retrain import retrain
from churngate.flows.schedules import cancel_missed_runs, describe_schedules, set_schedule
from churngate.flows.tracked import close_dead_flow_runs, close_dead_mlflow_runs
from churngate.tasks.events import breach_automation, resource_id
from churngate.tracking.client import connect

_FLOWS = (
    retrain,
    operations.score,
    operations.monitor,
    operations.audit,
    operations.spend_budget,
    operations.approve,
    operations.rollback,
)
# Tells these deployments from those of release 0.1.0, whose version is a hash.
_VERSION = "churngate-2"
_POLL_SECONDS = 2
_SWEEP_SECONDS = 20
_SILENCE = timedelta(minutes=10)


def register(client: Any, runner: Runner, flow: Any, settings: Settings) -> list[str]:
    """Create or update a flow's deployment, named after the model. Return what to tell the user of its schedules.

    The form and one schedule come from the settings. What a user has paused, limited or added in Prefect stays.
    """
    name = settings.model_name
    known = _known(client, flow.name, name)
    deployment = flow.to_deployment(
        name,
        description=flow.description.splitlines()[0],
        parameters=forms.defaults(flow.name, settings),
        version=_VERSION,
        tags=sorted({PREFECT_TAG, *(known.tags if known else ())}),
        paused=bool(known and known.paused),
        concurrency_limit=_concurrency_of(known),
        triggers=[_on_breach(client, name)] if flow is retrain and settings.retrain_on_breach else [],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # Any list of schedules, even an empty one, would replace the user's. Prefect sends only the fields that are set.
    deployment.model_fields_set.discard("schedules")
    added = cast(UUID, runner.add_deployment(deployment))
    client.update_deployment(added, DeploymentUpdate(parameter_openapi_schema=forms.schema(flow.name, settings)))
    missed = cancel_missed_runs(client, added)
    if flow.name in CRON_KEYS:
        set_schedule(client, added, getattr(settings, CRON_KEYS[flow.name]), settings.timezone)
    elif flow is operations.spend_budget:
        set_schedule(client, added, "@hourly" if settings.record else None, settings.timezone)
    news = [describe_schedules(client.read_deployment(added))]
    news += [f"skips {pluralize(missed, 'run')} that fell due while `up` was stopped"] if missed else []
    return [f"{flow.name}/{name} {line}" for line in news if line]


def _known(client: Any, flow: str, name: str) -> Any:
    """Return the deployment as an earlier `up` and its users left it, if there is one."""
    try:
        known = client.read_deployment_by_name(f"{flow}/{name}")
    except ObjectNotFound:
        return None
    if known.version != _VERSION:
        # Release 0.1.0 paused every deployment as it stopped, and did not mark the file's schedule as its own.
        known.paused = False
        for schedule in known.schedules if flow == "retrain" else ():
            if not schedule.slug:
                client.delete_deployment_schedule(known.id, schedule.id)
    return known


def _concurrency_of(known: Any) -> ConcurrencyLimitConfig | None:
    """Return the user's limit on runs at once. Given as a bare number, it would lose what is done with the others."""
    if not (known and known.global_concurrency_limit):
        return None
    options = known.concurrency_options.model_dump(exclude_none=True) if known.concurrency_options else {}
    return ConcurrencyLimitConfig(limit=known.global_concurrency_limit.limit, **options)


def _on_breach(client: Any, model: str) -> DeploymentEventTrigger:
    name = breach_automation(model)
    return DeploymentEventTrigger(
        name=name,
        enabled=all(known.enabled for known in client.read_automations_by_name(name)),
        expect={"churngate.breach"},
        match={"prefect.resource.id": resource_id(model)},
    )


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
            automation.enabled = existing[0].enabled
            client.update_automation(existing[0].id, automation)
        else:
            client.create_automation(automation)


def _sweep(names: list[str]) -> None:
    while True:
        try:
            close_dead_flow_runs()
            client = connect()
            for experiment in filter(None, map(client.get_experiment_by_name, names)):
                close_dead_mlflow_runs(client, experiment.experiment_id)
        except Exception as error:
            logging.getLogger("churngate").warning("could not look for dead runs: %s", error)
        threading.Event().wait(_SWEEP_SECONDS)


def main(ready: Path) -> None:
    """Register the deployments, write their schedules to `ready`, and run what falls due."""
    projects = served_projects()
    # Were the runner to pause the deployments as it stops, the next `up` could not tell which ones a user had paused.
    runner = Runner(f"churngate-{next(iter(projects))}", query_seconds=_POLL_SECONDS, limit=2, pause_on_shutdown=False)
    with get_client(sync_client=True) as client:
        news = [line for each in projects.values() for flow in _FLOWS for line in register(client, runner, flow, each)]
    watch_for_silence()
    threading.Thread(target=_sweep, args=[list(projects)], daemon=True).start()
    ready.with_suffix(".draft").write_text(json.dumps(news or ["no schedule is set"]))
    ready.with_suffix(".draft").replace(ready)
    asyncio.run(runner.start())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
