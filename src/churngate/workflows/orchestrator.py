"""What a workflow asks of whatever runs it."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Orchestrator:
    """Calls each step as it is, and tells nobody. In a flow it is `tasks.orchestrator.PREFECT` instead."""

    def step(self, function: Callable[P, R]) -> Callable[P, R]:
        """Return a step as it should be called."""
        return function

    def wait(self, name: str, result: Callable[[], R]) -> R:
        """Return the result of a step that runs on a cluster."""
        return result()

    def retries(self, error: BaseException) -> bool:
        """Tell whether a step that raises this error is tried again."""
        return False

    def announce(self, event: str, name: str, details: dict[str, Any]) -> None:
        """Emit an event about a model, for automations to act on."""

    def show(self, title: str, content: str | list[dict[str, Any]]) -> None:
        """Put Markdown, or a table's rows, on the run's page."""

    def link(self, title: str, text: str, url: str) -> None:
        """Put a link on the run's page."""

    def is_unattended(self) -> bool:
        """Tell whether a schedule or an automation started the run, and no person."""
        return False

    def breach_starts_retrain(self, name: str) -> bool:
        """Tell whether something will retrain a model once its breach is announced."""
        return False
