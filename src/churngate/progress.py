"""Progress lines. They go to the logger `churngate`, and inside a Prefect run to its log too.

While a step is `running`, a heartbeat breaks each long silence with a line that names it.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
LONGEST_SILENCE_SECONDS = 10.0

log = logging.getLogger("churngate")
_listener: ContextVar[Callable[[int, str], None] | None] = ContextVar("listener", default=None)
_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)
_heartbeat: ContextVar["_Heartbeat | None"] = ContextVar("heartbeat", default=None)


def say(message: str, level: int = logging.INFO) -> None:
    """Report progress."""
    if not _is_quiet.get():
        _emit(message, level)


def _emit(message: str, level: int = logging.INFO) -> None:
    if heartbeat := _heartbeat.get():
        heartbeat.last_line = time.monotonic()
    log.log(level, "%s", message)
    if listen := _listener.get():
        listen(level, message)


def warn(message: str) -> None:
    """Report something that looks wrong, but does not stop the run."""
    say(f"warning: {message}", logging.WARNING)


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
    """Report nothing but the heartbeat for a while, as when a retrain is one of many."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def running(name: str) -> Iterator[None]:
    """Mark a step, here or as a decorator. The outermost one starts the heartbeat."""
    known = _heartbeat.get()
    with nullcontext(known) if known else _beating() as heartbeat, heartbeat.during(_Step(name)):
        yield


def counted(items: Iterable[T], doing: str, size: Callable[[T], int], total: int | None = None) -> Iterator[T]:
    """Yield the items. Meanwhile any heartbeat says what they are for, and how many rows they have come to."""
    # A generator may be left halfway, so it starts no thread of its own.
    with (_heartbeat.get() or _Heartbeat()).during(step := _Step(doing, total)):
        for item in items:
            yield item
            step.rows += size(item)


@dataclass(eq=False)
class _Step:
    """Work that is under way. Its `context` has its listener, and what that needs to reach Prefect from any thread."""

    name: str
    total: int | None = None
    rows: int = 0
    started: float = field(default_factory=time.monotonic)
    context: Context = field(default_factory=copy_context)

    def report(self) -> None:
        of_all = f" of {self.total:,}" if self.total else ""
        state = f"{self.rows:,}{of_all} rows so far" if self.rows else "still running"
        self.context.run(_emit, f"  {self.name}: {state} ({time.monotonic() - self.started:.0f} s)")


@dataclass
class _Heartbeat:
    """The steps that are under way, the outermost first, and when the last line was said."""

    steps: list[_Step] = field(default_factory=list)
    last_line: float = field(default_factory=time.monotonic)

    @contextmanager
    def during(self, step: _Step) -> Iterator[None]:
        self.steps.append(step)
        try:
            yield
        finally:
            self.steps.remove(step)

    def beat_until(self, stopped: threading.Event) -> None:
        while not stopped.wait(self.last_line + LONGEST_SILENCE_SECONDS - time.monotonic()):
            if (now := time.monotonic()) - self.last_line < LONGEST_SILENCE_SECONDS:
                continue
            self.last_line = now
            # A step that has only just begun is not what takes the time.
            if lasting := [step for step in self.steps.copy() if now - step.started > LONGEST_SILENCE_SECONDS / 4]:
                lasting[-1].report()


@contextmanager
def _beating() -> Iterator[_Heartbeat]:
    heartbeat, stopped = _Heartbeat(), threading.Event()
    token = _heartbeat.set(heartbeat)
    thread = threading.Thread(target=heartbeat.beat_until, args=[stopped], daemon=True)
    thread.start()
    try:
        yield heartbeat
    finally:
        stopped.set()
        thread.join()
        _heartbeat.reset(token)
