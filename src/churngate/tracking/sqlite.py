"""Reach the home's SQLite file directly, for the changes that MLflow's client cannot make."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from churngate.errors import SettingsError

_PATIENCE_SECONDS = 60


def opened(database: Path) -> closing[sqlite3.Connection]:
    """Return a connection that waits for other writers, and closes at the end of its `with`."""
    return closing(sqlite3.connect(database, timeout=_PATIENCE_SECONDS))


@contextmanager
def changing(lock: FileLock, problem: str, hint: str) -> Iterator[None]:
    """Hold the lock for a change. If a file cannot be written, raise the problem with its cause."""
    try:
        with lock:
            yield
    except (OSError, sqlite3.OperationalError) as error:
        raise SettingsError(f"{problem}: {error}", hint) from error
