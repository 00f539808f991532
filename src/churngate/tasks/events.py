"""The events that automations can act on, and the runs that those start."""

from typing import Any

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from churngate.config.environment import prefect_server, up_addresses


def resource_id(name: str) -> str:
    """Return the resource that a model's events are about."""
    return f"churngate.model.{name}"


def announce(event: str, name: str, details: dict[str, Any]) -> None:
    """Emit the event `churngate.EVENT`."""
    emit_event(
        f"churngate.{event}",
        {"prefect.resource.id": resource_id(name), "prefect.resource.name": name},
        payload=details,
    )


def breach_automation(name: str) -> str:
    """Return the name of the automation that retrains a model on a breach."""
    return f"churngate: retrain {name} on a breach"


def breach_starts_retrain(name: str) -> bool:
    """Tell whether that automation is on, and `up` is there to do the run that it asks for."""
    # An embedded server has the same database as that of `up`, but runs no automation.
    if not (prefect_server() or get_current_settings().api.url == f"{up_addresses().get('prefect')}/api"):
        return False
    with get_client(sync_client=True) as client:
        if not any(known.enabled for known in client.read_automations_by_name(breach_automation(name))):
            return False
        try:
            return bool(client.read_deployment_by_name(f"retrain/{name}").status == "READY")
        except ObjectNotFound:
            return False


def is_unattended(run: Any = None) -> bool:
    """Tell whether a schedule or an automation started a flow run, by default this one."""
    run = run or ((context := FlowRunContext.get()) and context.flow_run)
    return bool(run and (run.auto_scheduled or (run.created_by and run.created_by.type == "AUTOMATION")))
