"""Progress lines. They go to the logger `churngate`, and inside a Prefect task to its log too."""

import logging
from collections.abc import Callable
from contextvars import ContextVar

log = logging.getLogger("churngate")
listener: ContextVar[Callable[[int, str], None] | None] = ContextVar("listener", default=None)


def say(message: str, level: int = logging.INFO) -> None:
    """Report progress."""
    log.log(level, "%s", message)
    if listen := listener.get():
        listen(level, message)


def warn(message: str) -> None:
    """Report something that looks wrong, but does not stop the run."""
    say(f"warning: {message}", logging.WARNING)
