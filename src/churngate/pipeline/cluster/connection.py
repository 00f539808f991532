"""The connection to a Dask cluster. Dask gives a lost worker's tasks to another; this tells when none can."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from churngate.errors import ChurngateError, SettingsError
from churngate.tables import describe_source

_CONNECT_SECONDS = 15
# How long to wait for a worker to come, to be restarted, or to free some memory.
PATIENCE_SECONDS = 60.0
MORE_MEMORY = "see the workers' logs; if they ran out of memory, add workers or give each more"

# Given a task's name and a function that waits for it, returns the result. Prefect shows the wait as a task.
Wait = Callable[[str, Callable[[], Any]], Any]


class Sealed:
    """Holds a large value where neither Prefect nor Dask will look inside it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Cluster:
    """The scheduler at an address. It is not contacted until there is work for it."""

    def __init__(self, address: str, wait: Wait | None = None) -> None:
        self._address, self._wait, self._exits = address, wait, ExitStack()
        self.client: Any = None

    def connect(self) -> None:
        """Make sure of a client, and of at least one worker."""
        if self.client:
            return
        try:
            from distributed import Client

            client = self._exits.enter_context(Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except ImportError:
            raise SettingsError("a scheduler needs the `dask` extra", "install churngate with [dask]") from None
        except (OSError, ValueError) as error:
            raise ChurngateError(
                f"cannot reach the Dask scheduler at {describe_source(self._address)}", "check --scheduler"
            ) from error
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except TimeoutError:
            raise ChurngateError("the Dask scheduler has no worker", "start one with `dask worker ADDRESS`") from None
        self.client = client

    def close(self) -> None:
        """Disconnect, which drops any tasks that a failed run leaves behind."""
        self._exits.close()

    def workers(self) -> dict[str, Any]:
        """Return what the scheduler knows of each worker, by its address."""
        if self.client.status != "running":
            raise self._lost()
        return dict(self.client.scheduler_info(n_workers=-1)["workers"])

    def threads(self) -> list[str]:
        """Return each worker's address, once for each of its threads."""
        workers = sorted(self.workers().items())
        return [
            address
            for turn in range(max((about["nthreads"] for _, about in workers), default=0))
            for address, about in workers
            if turn < about["nthreads"]
        ]

    def spread(self, sizes: Iterable[int]) -> Iterator[dict[str, Any]]:
        """Yield options that place each task on the thread with the fewest rows so far.

        Dask would put them all beside a shipped value, and a fit waits for the worker that has the most.
        """
        places = [{"workers": [address], "allow_other_workers": True} for address in self.threads()] or [{}]
        rows = [0] * len(places)
        for size in sizes:
            rows[at := rows.index(min(rows))] += size
            yield places[at]

    def ship(self, value: Any) -> Any:
        """Send a value once, sealed. The scheduler keeps it as a task, so it outlives any worker."""
        import dask

        with self.explaining_losses(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.compute(dask.delayed(Sealed(value), traverse=False))

    def scatter(self, values: list[Any], address: str) -> list[Any]:
        """Put values in one worker's memory. They are lost if it is."""
        with self.explaining_losses():
            try:
                return list(self.client.scatter(values, [address], hash=False))
            except (OSError, KeyError) as error:
                raise ChurngateError("a Dask worker was lost while it was being sent rows", MORE_MEMORY) from error

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Begin a task."""
        with self.explaining_losses():
            return self.client.submit(function, *arguments, pure=False, **options)

    def result(self, future: Any, name: str | None = None) -> Any:
        """Wait for a task. One with a `name` is shown as a step."""
        if name and self._wait:
            return self._wait(name, partial(self.result, future))
        with self.explaining_losses():
            self.finish(future)
            return future.result()

    def finish(self, *futures: Any) -> None:
        """Wait for tasks, and leave their results on the workers."""
        with self.explaining_losses():
            for future in futures:
                for _ in self.watching(future):
                    pass

    def watching(self, future: Any) -> Iterator[dict[str, Any]]:
        """Yield the workers about once a second, until a future is done. Dask itself would wait for ever."""
        last_able = time.monotonic()
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=1)
                return
            yield (workers := self.workers())
            # A worker pauses when its memory is nearly full, and one that is idle then has nothing more to free.
            is_paused = any(about["status"] == "paused" for about in workers.values())
            is_busy = any(about["metrics"].get("task_counts", {}).get("executing") for about in workers.values())
            if workers and (is_busy or not is_paused):
                last_able = time.monotonic()
            elif time.monotonic() - last_able > PATIENCE_SECONDS:
                state = "a Dask worker has paused for lack of memory" if workers else "no Dask worker is left"
                raise ChurngateError(state, MORE_MEMORY)

    @contextmanager
    def explaining_losses(self) -> Iterator[None]:
        """Turn the loss of the scheduler, or of the workers that tried a task, into an error that says so."""
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker:
            raise ChurngateError("each Dask worker that tried one of the tasks died", MORE_MEMORY) from None
        except (CancelledError, ClosedClientError, CommClosedError):
            if self.client.status == "running":
                raise ChurngateError("a Dask worker was lost, with the rows that it held", MORE_MEMORY) from None
            raise self._lost() from None

    def _lost(self) -> ChurngateError:
        address = describe_source(self._address)
        return ChurngateError(
            f"the connection to the Dask scheduler at {address} was lost", "run again once it is back"
        )


@contextmanager
def cluster_at(address: str | None, wait: Wait | None = None) -> Iterator[Cluster | None]:
    """Yield the cluster at an address, or None where there is none."""
    cluster = Cluster(address, wait) if address else None
    try:
        yield cluster
    finally:
        if cluster:
            cluster.close()
