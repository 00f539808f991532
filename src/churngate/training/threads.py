"""The threads of a fit, which must not crawl when another run or a container's quota takes some of the cores.

Boosting's OpenMP threads meet thousands of times a second, and each waits for the others by spinning. That is the
quickest way while each has a core. Where cores are shared, it keeps a core from the very thread that is waited for.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from ctypes import CDLL
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

# With fewer cells of the matrix than this, a thread waits about as long as it works.
_CELLS_PER_THREAD = 500_000
# Cores count as shared when, in one look, this process's threads have queued for one for this share of the time.
_LOOK_SECONDS, _QUEUED_SHARE = 0.1, 0.25
_SLEEPING_SECONDS = 2.0


@contextmanager
def openmp_threads(cells: int) -> Iterator[None]:
    """Give this thread's fits as many threads as their matrix is worth, which do not spin while cores are shared.

    The fit's library must be imported first. What the user has set in OpenMP's variables stands.
    """
    runtimes = _libraries().select(user_api="openmp").lib_controllers
    with ExitStack() as exits:
        if not os.environ.get("OMP_NUM_THREADS"):
            # joblib's count of the cores heeds a container's quota.
            worth = max(1, min(cells // _CELLS_PER_THREAD, cpu_count()))
            for runtime in runtimes:
                exits.callback(runtime.set_num_threads, runtime.num_threads)
                runtime.set_num_threads(min(worth, runtime.num_threads))
        gnu = [runtime.dynlib for runtime in runtimes if runtime.prefix == "libgomp"]
        if gnu and not (os.environ.get("OMP_WAIT_POLICY") or os.environ.get("GOMP_SPINCOUNT")):
            done = Event()
            watcher = exits.enter_context(ThreadPoolExecutor(1)).submit(_watch, gnu, done)
            exits.callback(watcher.result)
            exits.callback(done.set)
        yield


def fits_at_once(cells: int) -> int:
    """Return how many fits can run side by side, where the matrix is too small for one fit to use the cores."""
    return 1 if os.environ.get("OMP_NUM_THREADS") or cells >= 2 * _CELLS_PER_THREAD else min(2, cpu_count())


def one_blas_thread() -> Any:
    """Return a context for matrix products that are too small to gain from threads, whose number would change them."""
    return _libraries().limit(limits=1, user_api="blas")


def _watch(runtimes: Sequence[CDLL], done: Event) -> None:
    """Stop the spinning for a while, each time that the cores turn out to be shared."""
    while not done.is_set():
        before = _queued_seconds()
        if not done.wait(_LOOK_SECONDS) and _queued_seconds() - before > _LOOK_SECONDS * _QUEUED_SHARE:
            with _without_spinning(runtimes):
                done.wait(_SLEEPING_SECONDS)


def _queued_seconds() -> float:
    """Return how long this process's threads have been ready to run with no core free, as Linux counts it."""
    nanoseconds = 0
    for thread in Path("/proc/self/task").glob("*"):
        # A thread may end meanwhile.
        with suppress(OSError, IndexError):
            nanoseconds += int((thread / "schedstat").read_text().split()[1])
    return nanoseconds / 1e9


@contextmanager
def _without_spinning(runtimes: Sequence[CDLL]) -> Iterator[None]:
    """Have GNU OpenMP's threads sleep while they wait.

    It reads its variables only as it loads. But it all but stops spinning while it has more threads than there are
    cores: see GOMP_SPINCOUNT in its manual. So a team that large is given a trifle to do, and then sleeps until the
    thread that began it ends.
    """
    with ThreadPoolExecutor(1) as owner:
        for runtime in runtimes:
            team = runtime.omp_get_num_procs() + 1
            owner.submit(runtime.GOMP_parallel, runtime.omp_get_thread_num, None, team, 0).result()
        yield


def _libraries() -> ThreadpoolController:
    return _find_libraries(len(sys.modules))


@lru_cache(maxsize=1)
def _find_libraries(_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, so it is done again only after an import."""
    return ThreadpoolController()
