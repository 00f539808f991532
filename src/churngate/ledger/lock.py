"""The lock of a writer that decides by the ledger, or rewrites its files. Adding a file needs none."""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from filelock import FileLock

from churngate.ledger.files import Folder

_CLAIM = ".lock-"
# In a store, a claim that has not been renewed for this long is a dead writer's.
_LEASE_SECONDS = 60


def locked(folder: Folder, patience: float) -> AbstractContextManager[Any]:
    """Hold a ledger's lock, or raise `TimeoutError` after so many seconds."""
    return _leased(folder, patience) if folder.is_remote else FileLock(folder.path(".lock"), timeout=patience)


@contextmanager
def _leased(folder: Folder, patience: float) -> Iterator[None]:
    """A store has no locks, but it lists a file as soon as it is written: of two claimants, one sees the other."""
    own, deadline, done = _CLAIM + secrets.token_hex(8), time.monotonic() + patience, threading.Event()

    def renew() -> None:
        while not done.wait(_LEASE_SECONDS / 4):
            with suppress(OSError):
                folder.put(own)

    while not _claim(folder, own):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(random.uniform(0.1, 1))
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        with suppress(OSError):
            folder.remove(own)


def _claim(folder: Folder, own: str) -> bool:
    folder.put(own)
    claims = {info.base_name: info.mtime_ns / 1e9 for info in folder.listing() if info.base_name.startswith(_CLAIM)}
    # Ages go by the store's clock, since those of two machines may differ.
    now = claims.pop(own)
    for name, renewed in claims.items():
        if now - renewed < _LEASE_SECONDS:
            folder.remove(own)
            return False
        folder.remove(name)
    return True
