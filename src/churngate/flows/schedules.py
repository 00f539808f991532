"""Keep the schedules of `churngate.toml` on the deployments, beside those that users add in Prefect."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.states import Cancelled

from churngate.tasks.events import is_unattended

# Marks the one schedule of a deployment that is ours to change.
_SLUG = "churngate-toml"


def set_schedule(client: Any, deployment: UUID, cron: str | None, timezone: str) -> None:
    """Create, change or delete the file's schedule. One that a user has switched off stays off."""
    ours = next((each for each in client.read_deployment_schedules(deployment) if each.slug == _SLUG), None)
    wanted = CronSchedule(cron=cron, timezone=timezone) if cron else None
    if wanted and not ours:
        client.create_deployment_schedules(deployment, [(wanted, True)], slug=_SLUG)
    elif ours and not wanted:
        client.delete_deployment_schedule(deployment, ours.id)
    elif ours and ours.schedule != wanted:
        client.update_deployment_schedule(deployment, ours.id, schedule=wanted)


def describe_schedules(deployment: Any) -> str | None:
    """Say when a deployment runs by itself, as the server has it."""
    times = [
        (f'"{each.schedule.cron}" ({each.schedule.timezone})' if hasattr(each.schedule, "cron") else "a schedule")
        + ("" if each.slug == _SLUG else ", added in Prefect")
        + ("" if each.active else ", which is switched off")
        for each in deployment.schedules
    ]
    if deployment.paused:
        return "is paused in Prefect"
    return f"runs on {' and on '.join(times)}" if times else None


def cancel_missed_runs(client: Any, deployment: UUID) -> int:
    """Cancel the runs that a schedule or a breach asked for while nothing served them, and count them.

    A run that a person submitted is left to run.
    """
    overdue = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": datetime.now(UTC)},
        }
    )
    runs: list[Any] = []
    while page := client.read_flow_runs(flow_run_filter=overdue, offset=len(runs)):
        runs += page
    missed = [run for run in runs if is_unattended(run)]
    for run in missed:
        client.set_flow_run_state(
            run.id, Cancelled(message="It fell due while `churngate up` was stopped."), force=True
        )
    return len(missed)
