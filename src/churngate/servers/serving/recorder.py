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
from churngate.progress import say, warn
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.scored import Scored, entries_for

_WRITE_SECONDS = 5
# A write that takes longer counts as failing, and a server that is stopping waits no longer for its last one.
_PATIENCE_SECONDS = 30
_MOST_BYTES = 100_000_000
# Roughly what a request keeps in memory, besides its text.
_BYTES_A_COLUMN, _BYTES_A_CELL = 500, 80


@dataclass(frozen=True, repr=False)
class _Batch:
    """Entries that wait to be written. Those of one version and layout can share a file."""

    entries: pd.DataFrame
    version: int
    layout: Layout
    size: int


class Recorder:
    """One model's answers on their way to its ledger. Once `most_bytes` of them wait, further ones are lost."""

    def __init__(self, settings: Settings, most_bytes: int = _MOST_BYTES) -> None:
        self._settings, self._ledger, self._most_bytes = settings, Ledger.of(settings), most_bytes
        self.group = ControlGroup.of(settings)
        self._requests = deque[tuple[Scored, int]]()
        self._batches = deque[_Batch]()
        self._counting, self._due = threading.Lock(), threading.Event()
        self._bytes = self._waiting = self._lost = 0
        self._is_stopping = self._was_full = self._has_said_no_id = False
        self._writing_since: float | None = None
        self._problem: str | None = None

    def stamper(self, loaded: Loaded) -> Stamper:
        """Return what reads the ids and the times of a version's requests."""
        id_name = id_name_of(loaded.release, self._settings) or Layout().id
        return Stamper.of(loaded.release, self._settings.model_copy(update={"id": id_name, "at": None}))

    def add(self, scored: Scored, body_bytes: int) -> None:
        """Take a request that is about to be answered."""
        rows = len(scored.rows)
        size = body_bytes + scored.frame.shape[1] * (_BYTES_A_COLUMN + _BYTES_A_CELL * rows)
        with self._counting:
            if self._bytes >= self._most_bytes:
                self._lost, self._was_full = self._lost + rows, True
                return
            self._bytes, self._waiting = self._bytes + size, self._waiting + rows
            self._requests.append((scored, size))
        if self._bytes > self._most_bytes / 2 and not self._problem:
            self._due.set()

    def health(self) -> dict[str, object]:
        """Return what a health check tells. It needs no token, so the cause of a failure is only in the log."""
        since = self._writing_since
        is_stuck = since is not None and time.monotonic() - since > _PATIENCE_SECONDS
        state = "failing" if self._problem or is_stuck else "ok"
        return {"recording": state, "waiting_rows": self._waiting, "lost_rows": self._lost}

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
            if missed := self._waiting + self._lost:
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
        self._writing_since, problem = time.monotonic(), None
        taken = [self._requests.popleft() for _ in range(len(self._requests))]
        for _, alike in groupby(taken, lambda one: (one[0].loaded.version.number, list(one[0].rows.values))):
            requests, sizes = zip(*alike, strict=True)
            problem = self._batch(list(requests), sum(sizes)) or problem
        problem = self._append() or problem
        if self._was_full:
            problem = f"loses rows, since {self._most_bytes / 1e6:g} MB of them wait already" + (
                f"; it {problem}" if problem else ""
            )
            self._was_full = self._bytes >= self._most_bytes
        self._report(problem)
        self._writing_since = None

    def _batch(self, requests: list[Scored], size: int) -> str | None:
        """Turn requests into entries, which take far less memory. Return why any could not be."""
        rows, loaded = sum(len(one.rows) for one in requests), requests[0].loaded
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
            self._bytes, self._waiting, self._lost = self._bytes + size, self._waiting + waiting, self._lost + lost

    def _report(self, problem: str | None) -> None:
        name = self._settings.model_name
        if problem and problem != self._problem:
            warn(f"the server of {name} {problem}")
        elif self._problem and not problem:
            say(f"{name}: recording again, with {pluralize(self._lost, 'row')} lost since the server started")
        self._problem = problem


def _cause(error: Exception) -> str:
    return error.message if isinstance(error, ChurngateError) else cause_of(error)
