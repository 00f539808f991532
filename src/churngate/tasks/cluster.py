"""Run fits, and the scoring of a Parquet folder, on a Dask cluster as Prefect tasks."""

from collections import deque
from collections.abc import Iterator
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
from churngate.core.training.fits import SubmitFit
from churngate.errors import DataError
from churngate.pipeline.cluster import Sealed, connect, fits_on, sealed_fit, ship
from churngate.predicting import BatchScorer, BatchWarnings
from churngate.tables import parquet_parts, read_part, write_table

_CLIENT = "prefect_dask.client:PrefectDaskClient"


@task(name="fit", cache_policy=NO_CACHE, persist_result=False)
def _fit(data: Sealed, distillation: Sealed) -> Sealed:
    return sealed_fit(data, distillation)


@task(name="score-part", cache_policy=NO_CACHE, persist_result=False)
def _score_part(scorer: Sealed, folder: Path, part: Path) -> Sealed:
    frame = read_part(folder, part).frame
    try:
        return Sealed(scorer.value.score(frame) if len(frame) else None)
    except DataError as error:
        raise DataError(f"in {part.relative_to(folder)}, {error.message}", error.hint) from None


@contextmanager
def fit_submitter(scheduler: str) -> Iterator[SubmitFit]:
    """Yield a way to begin fits on the cluster. If the run fails or is stopped, those under way are cancelled."""
    with connect(scheduler, _CLIENT) as client:
        begun: list[Any] = []

        def begin(data: Any, distillation: Sealed) -> Any:
            begun.append(_submit(client, _fit, data, distillation))
            return begun[-1]

        try:
            yield fits_on(client, begin)
        finally:
            _abandon([future for future in begun if not future.done()])


def score_on_cluster(release: Release, settings: Settings, output: str | Path) -> int:
    """Score each file of a Parquet folder on a worker, which must see the folder at the same path."""
    folder, batch_scorer = Path(settings.require("data")).resolve(), BatchScorer.of(release, settings)

    def results(client: Any) -> Iterator[pd.DataFrame]:
        scorer, parts = ship(client, batch_scorer), deque(parquet_parts(folder))
        warnings = BatchWarnings()
        # Results are written in order, so only so many may wait in the workers' memory.
        window, pending = 2 * max(1, sum(client.nthreads().values())), deque[Any]()
        while parts or pending:
            while parts and len(pending) < window:
                pending.append(_submit(client, _score_part, scorer, folder, parts.popleft()))
            if scored := pending.popleft().result().value:
                warnings.add(scored[1], len(scored[0]))
                yield scored[0]

    with connect(str(settings.scheduler), _CLIENT) as client:
        return write_table(batch_scorer.finished(results(client)), output, inputs=[str(folder)])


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
                    prefect.set_task_run_state(
                        future.task_run_id, Cancelled(message="The run ended first."), force=True
                    )
