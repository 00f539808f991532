"""The events that automations can act on."""

from typing import Any

from prefect.events import emit_event


def resource_id(name: str) -> str:
    """Return the resource that a model's events are about."""
    return f"churngate.model.{name}"


def announce(what: str, name: str, details: dict[str, Any]) -> None:
    """Emit the event `churngate.WHAT`."""
    emit_event(
        f"churngate.{what}",
        {"prefect.resource.id": resource_id(name), "prefect.resource.name": name},
        payload=details,
    )
