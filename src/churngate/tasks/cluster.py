"""Run fits, and the scoring of a Parquet folder, on a Dask cluster.

Each is recorded by a Prefect task that waits for it here. On a worker, Prefect's clients would stay bound to the first
server that they met, and an embedded server ends with its run.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from prefect import task
from prefect.cache_policies import NO_CACHE

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import DataError
from churngate.pipeline.cluster import Sealed, connect, fits_on, ship
from churngate.tables import parquet_parts, read_part, write_table
from churngate.training.fits import SubmitFit
from churngate.workflows.predict import BatchScorer, BatchWarnings


@task(cache_policy=NO_CACHE, persist_result=False)
def _wait(result: Callable[[], Any]) -> Sealed:
    return Sealed(result())


def _score_part(scorer: Sealed, folder: Path, part: Path) -> Sealed:
    frame = read_part(folder, part).frame
    try:
        return Sealed(scorer.value.score(frame) if len(frame) else None)
    except DataError as error:
        raise DataError(f"in {part.relative_to(folder)}, {error.message}", error.hint) from None


@contextmanager
def fit_submitter(scheduler: str) -> Iterator[SubmitFit]:
    """Yield a way to begin fits on the cluster. Closing the client drops any that a failed run leaves behind."""
    with connect(scheduler) as client:
        begin = fits_on(client)
        yield lambda data, distillation: partial(_recorded, "fit", begin(data, distillation))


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
                pending.append(client.submit(_score_part, scorer, folder, parts.popleft(), pure=False))
            if scored := _recorded("score-part", pending.popleft().result).value:
                warnings.add(scored[1], len(scored[0]))
                yield scored[0]

    with connect(str(settings.scheduler)) as client:
        return write_table(batch_scorer.finished(results(client)), output)


def _recorded(name: str, result: Callable[[], Any]) -> Any:
    return _wait.with_options(name=name)(result).value
