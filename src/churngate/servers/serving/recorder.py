"""Record a server's answers. A request only joins a queue; a thread of its own writes that to the ledger."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from churngate.config import Settings
from churngate.errors import ChurngateError, DataError, cause_of, pluralize, shorten
from churngate.ledger import Layout, Ledger
from churngate.ledger.control import ControlGroup
from churngate.ledger.stamps import Stamper, id_name_of
from churngate.pipeline.memory import release_freed_memory
from churngate.progress import say, warn
from churngate.servers.serving.board import Board, Status
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.scored import Scored, entries_for

_WRITE_SECONDS = 5
# A write that takes longer counts as failing, and a server that is stopping waits no longer for its last one.
_PATIENCE_SECONDS = 30
_MOST_BYTES = 100_000_000


@dataclass(frozen=True, repr=False)
class _Batch:
    """Entries that wait to be written. Those of one version and layout can share a file."""

    entries: pd.DataFrame
    version: int
    layout: Layout
    size: int


class Recorder:
    """One model's answers on their way to its ledger. While it cannot be written, any past `most_bytes` are lost."""

    def __init__(self, settings: Settings, board: Board, most_bytes: int = _MOST_BYTES) -> None:
        self._settings, self._ledger, self._most_bytes = settings, Ledger.of(settings), most_bytes
        self.group = ControlGroup.of(settings)
        self._requests = deque[Scored]()
        self._batches = deque[_Batch]()
        self._counting, self._due = threading.Lock(), threading.Event()
        self._board, self._status, self._bytes = board, board.own, 0
        self._is_stopping = self._was_full = self._was_refused = self._has_said_no_id = False
        self._problem: str | None = None

    def stamper(self, loaded: Loaded) -> Stamper:
        """Return what reads the ids and the times of a version's requests."""
        id_name = id_name_of(loaded.release, self._settings) or Layout().id
        return Stamper.of(loaded.release, self._settings.model_copy(update={"id": id_name, "at": None}))

    @property
    def is_behind(self) -> bool:
        """Whether much waits, which the ledger is about to take."""
        return self._bytes > self._most_bytes / 2 and not self._is_blocked

    @property
    def _is_blocked(self) -> bool:
        return self._was_refused or _is_stuck(self._status)

    def add(self, scored: Scored) -> None:
        """Take a request that has been answered."""
        if self._bytes >= self._most_bytes and self._is_blocked:
            self._count(0, 0, len(scored.rows))
            self._was_full = True
            return
        self._count(scored.size, len(scored.rows), 0)
        self._requests.append(scored)
        if self.is_behind:
            self._due.set()

    def health(self) -> dict[str, object]:
        """Return what a health check tells of all the workers. It needs no token, so a cause is only in the log."""
        living, dead = self._board.living(), self._board.dead()
        return {
            "recording": "failing" if any(one.is_failing or _is_stuck(one) for one in living) else "ok",
            "waiting_rows": sum(one.waiting_rows for one in living),
            "lost_rows": sum(one.lost_rows for one in living) + sum(one.lost_rows + one.waiting_rows for one in dead),
        }

    @contextmanager
    def running(self) -> Iterator[None]:
        """Write every few seconds, and once more as the block ends."""
        name = self._settings.model_name
        say(f"{name}: recording in {self._ledger.place}")
        (writer := threading.Thread(target=self._keep_writing, daemon=True)).start()
        try:
            yield
        finally:
            self._is_stopping = True
            self._due.set()
            writer.join(_PATIENCE_SECONDS)
            if missed := self._status.waiting_rows + self._status.lost_rows:
                warn(f"the ledger of {name} lacks {pluralize(missed, 'row')} that the server answered")

    def _keep_writing(self) -> None:
        while not self._is_stopping:
            self._due.wait(_WRITE_SECONDS)
            self._due.clear()
            self.write()
        self.write()

    def write(self) -> None:
        """Write all that waits. What the ledger cannot take now stays for the next time."""
        if not (self._requests or self._batches):
            return
        self._status.writing_since, problem = time.monotonic(), None
        taken = (self._requests.popleft() for _ in range(len(self._requests)))
        for _, alike in groupby(taken, lambda one: (one.loaded.version.number, list(one.rows.values))):
            problem = self._batch(list(alike)) or problem
        problem = self._append() or problem
        release_freed_memory()
        self._was_refused = bool(self._batches)
        if self._was_full:
            problem = f"loses rows, since {self._most_bytes / 1e6:g} MB of them wait already" + (
                f"; it {problem}" if problem else ""
            )
            self._was_full = self._bytes >= self._most_bytes
        self._report(problem)
        self._status.writing_since = 0

    def _batch(self, requests: list[Scored]) -> str | None:
        """Turn requests into entries, which take far less memory. Return why any could not be."""
        rows, size = sum(len(one.rows) for one in requests), sum(one.size for one in requests)
        loaded = requests[0].loaded
        try:
            entries, layout = entries_for(requests, self.stamper(loaded))
        except Exception as error:
            self._count(-size, -rows, rows)
            return f"loses rows: {_cause(error)}"
        if entries["id"].isna().any() and not self._has_said_no_id:
            self._has_said_no_id = True
            warn(f'some rows have no id in a column "{shorten(layout.id)}", so no outcome can be joined to them')
        entries = entries[entries["time"].notna()]
        batch = _Batch(entries, loaded.version.number, layout, int(entries.memory_usage(deep=True).sum()))
        self._batches.append(batch)
        untimed = rows - len(entries)
        self._count(batch.size - size, -untimed, untimed)
        return f'loses rows that have no number in the time column "{shorten(str(layout.time))}"' if untimed else None

    def _append(self) -> str | None:
        """Write the batches in order. Return why any could not be."""
        problem = None
        while self._batches:
            alike = list(next(groupby(self._batches, lambda batch: (batch.version, batch.layout)))[1])
            rows, lost = sum(len(batch.entries) for batch in alike), 0
            try:
                self._ledger.append(pd.concat([batch.entries for batch in alike], ignore_index=True), alike[0].layout)
            except Exception as error:
                if isinstance(error, ChurngateError | OSError) and not isinstance(error, DataError):
                    return f"cannot record for now, and keeps trying: {_cause(error)}"
                # The ledger will never take these, and they must not hold up the others.
                problem, lost = f"loses rows: {_cause(error)}", rows
            self._count(-sum(self._batches.popleft().size for _ in alike), -rows, lost)
        return problem

    def _count(self, size: int, waiting: int, lost: int) -> None:
        with self._counting:
            self._bytes += size
            self._status.waiting_rows += waiting
            self._status.lost_rows += lost

    def _report(self, problem: str | None) -> None:
        name = self._settings.model_name
        if problem and problem != self._problem:
            warn(f"the server of {name} {problem}")
        elif self._problem and not problem:
            lost = pluralize(self._status.lost_rows, "row")
            say(f"{name}: recording again, with {lost} lost since the server started")
        self._problem, self._status.is_failing = problem, problem is not None


def _is_stuck(status: Status) -> bool:
    return bool((since := status.writing_since) and time.monotonic() - since > _PATIENCE_SECONDS)


def _cause(error: Exception) -> str:
    return error.message if isinstance(error, ChurngateError) else cause_of(error)
