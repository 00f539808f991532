"""The lock around a move of the alias. MLflow has no compare-and-set, and a killed holder must not keep it."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from churngate.config.environment import home, mlflow_server, prefect_server
from churngate.errors import ChurngateError

# The shortest lease that Prefect grants. A live holder renews it.
_LEASE_SECONDS = 60
_PATIENCE_SECONDS = 300


@contextmanager
def alias_lock(name: str) -> Iterator[None]:
    """Hold the lock for one registered model.

    A file lock, which the system frees the moment that its holder dies, keeps out the runs of this machine, whichever
    Prefect server they report to. With both servers, a slot on the Prefect server keeps out other machines.
    """
    limit = f"churngate-alias-{name}"
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_lock_file(name), timeout=_PATIENCE_SECONDS))
            if mlflow_server() and prefect_server():
                stack.enter_context(_server_slot(limit))
        except TimeoutError:
            raise ChurngateError(
                f'another run has held the lock on "{name}" for {_PATIENCE_SECONDS} s, so the alias was not moved',
                f"if none is running, reset the concurrency limit {limit} in the Prefect UI",
            ) from None
        yield


def _lock_file(name: str) -> Path:
    # Several homes may share one MLflow server, so its lock is in a place that they all know.
    folder = Path.home() / ".cache" / "churngate" if mlflow_server() else home()
    return folder / "locks" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock"


@contextmanager
def _server_slot(limit: str) -> Iterator[None]:
    from prefect import get_client
    from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate
    from prefect.concurrency.sync import concurrency
    from prefect.exceptions import ObjectAlreadyExists

    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name=limit, limit=1))
    with concurrency(limit, strict=True, lease_duration=_LEASE_SECONDS, timeout_seconds=_PATIENCE_SECONDS):
        yield
