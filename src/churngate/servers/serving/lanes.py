"""The queue of requests, in three lanes by size, so that a small request never waits for a large one."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self, TypeVar

T = TypeVar("T")
_PAUSE_SECONDS = 0.02


class BusyError(Exception):
    """A request's lane has no room for it."""


@dataclass
class Lane:
    """Takes bodies up to the `largest` size. Answers that their callers have yet to read are `unsent_bytes`."""

    largest: float
    most_requests: int
    most_bytes: int
    requests: int = 0
    body_bytes: int = 0
    unsent_bytes: int = 0
    counting: threading.Lock = field(default_factory=threading.Lock)
    # Scoring stays off the event loop, which answers health checks. More threads would only take turns at Python's
    # lock, each with a table in memory.
    thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))


def lanes_for(max_bytes: int) -> list[Lane]:
    """Return the lanes of a model whose requests have up to so many bytes."""
    return [
        Lane(20_000, most_requests=512, most_bytes=512 * 20_000),
        Lane(1_000_000, most_requests=128, most_bytes=32_000_000),
        Lane(math.inf, most_requests=32, most_bytes=max(64_000_000, 4 * max_bytes)),
    ]


class Place:
    """One request's place, from before its body arrives until its answer has gone. Leaving it drops the request."""

    def __init__(self, lanes: list[Lane]) -> None:
        self.body = bytearray()
        self.is_left = False
        self._lanes = lanes
        self._lane: Lane | None = None
        self._body_bytes = self._unsent_bytes = 0

    @property
    def is_small(self) -> bool:
        """Whether it is in the first lane."""
        return self._lane is self._lanes[0]

    @property
    def is_large(self) -> bool:
        """Whether it is in the last lane."""
        return self._lane is self._lanes[-1]

    def reserve(self, size: int, *, has_reasons: bool) -> None:
        """Take room for a body in its lane, in place of any taken before. Reasons are slow, so go a lane further."""
        at = next(at for at, lane in enumerate(self._lanes) if size <= lane.largest)
        lane = self._lanes[min(at + 1, len(self._lanes) - 1) if has_reasons else at]
        self._release()
        if lane.requests >= lane.most_requests or lane.body_bytes + size > lane.most_bytes:
            raise BusyError
        self._lane, self._body_bytes = lane, size
        lane.requests, lane.body_bytes = lane.requests + 1, lane.body_bytes + size

    def run(self, work: Callable[[], T], must_wait: Callable[[], bool]) -> asyncio.Future[T | None]:
        """Have the lane's thread do some work in its turn, unless the place is left by then."""
        lane = self._lane
        assert lane

        def in_turn() -> T | None:
            while not self.is_left and (lane.unsent_bytes > lane.most_bytes or must_wait()):
                time.sleep(_PAUSE_SECONDS)
            return None if self.is_left else work()

        return asyncio.wrap_future(lane.thread.submit(in_turn))

    def hold_answer(self, size: int) -> None:
        """Count an answer until the place is left. The lane's thread calls this, before it begins another."""
        if lane := self._lane:
            with lane.counting:
                if not self.is_left:
                    self._unsent_bytes, lane.unsent_bytes = size, lane.unsent_bytes + size

    def _release(self) -> None:
        if lane := self._lane:
            lane.requests, lane.body_bytes = lane.requests - 1, lane.body_bytes - self._body_bytes
            with lane.counting:
                lane.unsent_bytes -= self._unsent_bytes
        self._lane = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The thread's queue keeps the work until its turn, and must not keep the body with it.
        self.is_left, self.body = True, bytearray()
        self._release()
