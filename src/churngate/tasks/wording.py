"""Word a run's advice for whoever started it: flags for a terminal, fields for a form."""

from prefect.context import FlowRunContext

from churngate.config.forms import for_form
from churngate.errors import ChurngateError


def form_in_use() -> str | None:
    """Return the flow's name, if this is a deployment's run."""
    context = FlowRunContext.get()
    return (
        context.flow.name if context and context.flow and context.flow_run and context.flow_run.deployment_id else None
    )


def worded(text: str) -> str:
    """Return a text as this run's reader needs it."""
    return for_form(text, flow) if (flow := form_in_use()) else text


def reword(error: ChurngateError) -> None:
    """Change an error in place, since Prefect quotes it in the state of each task that it passes through."""
    error.args = error.message, error.hint = worded(error.message), error.hint and worded(error.hint)
