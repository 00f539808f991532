"""How each worker stands with one model, in memory that they share, so that any of them can answer for all."""

import ctypes
import multiprocessing
import os
from collections.abc import Iterator
from typing import Self

import numpy as np

# A worker that takes a dead one's place gets a new row, so this is how many can ever be started.
MOST_WORKERS = 10_000


class Status(ctypes.Structure):
    """One worker's row, which only it writes. `writing_since` is 0 unless it is writing the ledger."""

    _fields_ = (
        ("version", ctypes.c_int64),
        ("waiting_rows", ctypes.c_int64),
        ("lost_rows", ctypes.c_int64),
        ("is_failing", ctypes.c_bool),
        ("writing_since", ctypes.c_double),
    )


class Board:
    """A row for each worker. `own` is that of this process."""

    def __init__(self, pids: "ctypes.Array[ctypes.c_int64]", rows: "ctypes.Array[Status]") -> None:
        self._pids, self._rows, self._number = pids, rows, 0

    @classmethod
    def alone(cls) -> Self:
        """Return the board of a server that is one process."""
        return cls((ctypes.c_int64 * 1)(os.getpid()), (Status * 1)())

    @classmethod
    def shared(cls) -> Self:
        """Return one to hand to workers as they start."""
        return cls(*(multiprocessing.RawArray(kind, MOST_WORKERS) for kind in (ctypes.c_int64, Status)))  # type: ignore[arg-type]

    def join(self, number: int) -> None:
        """Take the row of a worker's number."""
        self._number, self._pids[number] = number, os.getpid()

    @property
    def own(self) -> Status:
        """This process's row."""
        row: Status = self._rows[self._number]
        return row

    def living(self) -> list[Status]:
        """Return the rows of the workers that run."""
        return [row for pid, row in self._taken() if _runs(pid)]

    def dead(self) -> list[Status]:
        """Return the rows that workers have left behind."""
        return [row for pid, row in self._taken() if not _runs(pid)]

    def _taken(self) -> Iterator[tuple[int, Status]]:
        for number in np.flatnonzero(np.asarray(self._pids)).tolist():
            yield self._pids[number], self._rows[number]


def _runs(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
