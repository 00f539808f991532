"""Progress lines. They go to the logger `churngate`, and inside a Prefect task to its log too."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
_SECONDS = 5

log = logging.getLogger("churngate")
_listener: ContextVar[Callable[[int, str], None] | None] = ContextVar("listener", default=None)
_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)


def say(message: str, level: int = logging.INFO) -> None:
    """Report progress."""
    if _is_quiet.get():
        return
    log.log(level, "%s", message)
    if listen := _listener.get():
        listen(level, message)


def warn(message: str) -> None:
    """Report something that looks wrong, but does not stop the run."""
    say(f"warning: {message}", logging.WARNING)


def counted(items: Iterable[T], doing: str, size: Callable[[T], int], total: int | None = None) -> Iterator[T]:
    """Yield the items, and say every few seconds how many rows they have come to."""
    done, spoke = 0, time.monotonic()
    for item in items:
        yield item
        done += size(item)
        if time.monotonic() - spoke > _SECONDS:
            say(f"{doing}: {done:,}{f' of {total:,}' if total else ''} rows so far")
            spoke = time.monotonic()


@contextmanager
def heard_by(listen: Callable[[int, str], None]) -> Iterator[None]:
    """Pass each line's level and text to a function too."""
    token = _listener.set(listen)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Yield a list that takes each warning, which is still reported as usual."""
    lines: list[str] = []
    outer = _listener.get()

    def listen(level: int, message: str) -> None:
        if level >= logging.WARNING:
            lines.append(message)
        if outer:
            outer(level, message)

    with heard_by(listen):
        yield lines


@contextmanager
def quiet() -> Iterator[None]:
    """Report nothing for a while, as when a retrain is one of many."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
