"""Run the independent fits, and the scoring of a Parquet folder, on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from prefect import get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from churngate.config import Settings
from churngate.core.data.release import Release
from churngate.core.training import fits as training
from churngate.core.training.fits import Distillation, Fit, SubmitFit, TrainingData
from churngate.errors import ChurngateError, DataError, SettingsError
from churngate.predicting import BatchScorer
from churngate.progress import warn
from churngate.tables import describe_source, parquet_parts, read_part, write_table

_CONNECT_SECONDS = 15


class _Sealed:
    """Holds a large value where neither Prefect nor Dask will look inside it."""

    def __init__(self, value: Any) -> None:
        self.value = value


@task(name="fit", cache_policy=NO_CACHE, persist_result=False)
def _fit(data: _Sealed, distillation: _Sealed) -> _Sealed:
    return _Sealed(training.fit(data.value, distillation.value))


@task(name="score-part", cache_policy=NO_CACHE, persist_result=False)
def _score_part(scorer: _Sealed, folder: Path, part: Path, inspect: bool) -> _Sealed:
    frame = read_part(folder, part).frame
    try:
        return _Sealed(scorer.value.score(frame, inspect=inspect) if len(frame) else None)
    except DataError as error:
        raise DataError(f"in {part.relative_to(folder)}, {error.message}", error.hint) from None


@contextmanager
def fit_submitter(scheduler: str) -> Iterator[SubmitFit]:
    """Yield a way to begin fits on the cluster. Those whose results are never asked for are cancelled."""
    with _connect(scheduler) as client:
        # By id, with the data kept so that its id stays its own.
        shipped: dict[int, tuple[TrainingData, Any]] = {}
        begun: list[Any] = []

        def start(data: TrainingData, distillation: Distillation | None) -> Callable[[], Fit]:
            if id(data) not in shipped:
                shipped[id(data)] = data, _ship(client, data)
            future = _submit(client, _fit, shipped[id(data)][1], _Sealed(distillation))
            begun.append(future)
            return lambda: future.result().value

        try:
            yield start
        finally:
            _abandon([future for future in begun if not future.done()])


def score_on_cluster(release: Release, settings: Settings, output: Path) -> int:
    """Score each file of a Parquet folder on a worker, which must see the folder at the same path."""
    folder = Path(settings.require("data")).resolve()

    def results(client: Any) -> Iterator[pd.DataFrame]:
        scorer, parts = (
            _ship(client, BatchScorer.of(release, settings)),
            deque(enumerate(parquet_parts(folder))),
        )
        # Results are written in order, so only so many may wait in the workers' memory.
        window, pending = 2 * max(1, sum(client.nthreads().values())), deque[Any]()
        while parts or pending:
            while parts and len(pending) < window:
                number, part = parts.popleft()
                pending.append(_submit(client, _score_part, scorer, folder, part, number == 0))
            if scored := pending.popleft().result().value:
                for note in scored[1]:
                    warn(note)
                yield scored[0]

    with _connect(str(settings.scheduler)) as client:
        return write_table(results(client), output, inputs=[str(folder)])


def _submit(client: Any, job: Any, *arguments: Any) -> Any:
    """Submit a task. Prefect sends the calling step's context along, so the step's tables are taken out of it."""
    calling = TaskRunContext.get()
    with calling.model_copy(update={"parameters": {}}) if calling else nullcontext():
        return client.submit(job, *arguments, pure=False)


def _abandon(futures: list[Any]) -> None:
    """Cancel fits, and close the records of those under way: the server may be gone by the time that they end."""
    for future in futures:
        future.cancel()
    with get_client(sync_client=True) as prefect:
        for future in futures:
            with suppress(ObjectNotFound):
                if (state := prefect.read_task_run(future.task_run_id).state) and not state.is_final():
                    prefect.set_task_run_state(future.task_run_id, Cancelled(message="Not needed."), force=True)


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise SettingsError("a scheduler needs the `dask` extra", "install churngate with [dask]") from None
    try:
        client = PrefectDaskClient(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ChurngateError(
            f"cannot reach the Dask scheduler at {describe_source(scheduler)}", "check --scheduler"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=4 * _CONNECT_SECONDS)
        except TimeoutError:
            raise ChurngateError("the Dask scheduler has no worker", "start one with `dask worker ADDRESS`") from None
        yield client


def _ship(client: Any, value: Any) -> Any:
    """Send a value once. The scheduler keeps it as a task, since scattered data would die with its worker."""
    import dask

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.compute(dask.delayed(_Sealed(value), traverse=False))
