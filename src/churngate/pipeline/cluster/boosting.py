"""One fit of XGBoost across the workers, through `xgboost.dask`, which must not hang when one of them is lost."""

import asyncio
import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xgboost
import xgboost.dask
from distributed import MultiLock, get_worker

from churngate.errors import ChurngateError, cause_of
from churngate.model.packed import Packed
from churngate.pipeline.cluster.connection import MORE_MEMORY, PATIENCE_SECONDS, Cluster
from churngate.progress import LONGEST_SILENCE_SECONDS, say
from churngate.training.boosters import XGBOOST_OPTIONS, booster_settings, feature_types, packed_xgboost
from churngate.training.examples import Examples

# The workers wait this long for each other to begin, which may take reading their rows back from disk.
_START_SECONDS = 600
_NOTICE_SECONDS, _LOOKS_FOR_A_DEATH = 1.5, 8
_NEEDS = "The scheduler and the workers need the `xgboost` extra, and must reach each other on any port"


@dataclass(frozen=True, repr=False)
class HeldRows:
    """So many rows on a worker: futures of their matrix, their target and any weights."""

    count: int
    arrays: Sequence[Any]


class _Reporter(xgboost.callback.TrainingCallback):
    """Has the first worker log how many trees there are, about once a second."""

    def __init__(self) -> None:
        super().__init__()
        self.topic, self._spoke = f"churngate-{uuid.uuid4().hex}", 0.0

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if xgboost.collective.get_rank() == 0 and time.monotonic() - self._spoke > 1:
            get_worker().log_event(self.topic, epoch + 1)
            self._spoke = time.monotonic()
        return False


def fit_across(cluster: Cluster, options: dict[str, Any], held: list[HeldRows], unseen: Examples) -> Packed:
    """Fit to the `held` rows, until it gains no more on the `unseen` ones. The list is emptied on the way."""
    client, reporter = cluster.client, _Reporter()
    options, rounds, patience = booster_settings(options, unseen)
    holders = _holders(cluster, held)
    watched = _dealt(cluster, unseen, sorted(holders)) if patience else []
    width, types = unseen.matrix.shape[1], {"feature_types": feature_types(unseen), "enable_categorical": True}
    callbacks = [reporter, *([xgboost.callback.EarlyStopping(rounds=patience, save_best=True)] if patience else [])]

    async def train() -> Any:
        with client.as_current():
            bins = options.get("max_bin")
            rows = await xgboost.dask.DaskQuantileDMatrix(client, **_as_arrays(held, width), max_bin=bins, **types)
            # Dask would count each array twice, and write one of the two to disk.
            held.clear()
            evals = []
            if watched:
                evals.append((await xgboost.dask.DaskDMatrix(client, **_as_arrays(watched, width), **types), "unseen"))
            return await xgboost.dask.train(
                client,
                options | XGBOOST_OPTIONS,
                rows,
                rounds,
                evals=evals,
                callbacks=callbacks,
                verbose_eval=False,
                coll_cfg=xgboost.collective.Config(tracker_timeout=_START_SECONDS),
            )

    _wait_until_free(cluster, holders)
    # On the client's own loop, where it can be cancelled. A plain call would block for as long as any worker does.
    fitting = asyncio.run_coroutine_threadsafe(train(), client.loop.asyncio_loop)
    try:
        _follow(cluster, fitting, holders, reporter.topic, rounds)
    finally:
        if fitting.cancel():
            # It unlocks the workers as it ends, for which the client must stay connected.
            time.sleep(_NOTICE_SECONDS)
    return packed_xgboost(fitting.result()["booster"])


def _holders(cluster: Cluster, held: Sequence[HeldRows]) -> set[str]:
    """Wait until all the rows are in memory, and return the addresses of the workers that have them."""
    cluster.finish(*(array for rows in held for array in rows.arrays))
    with cluster.explaining_losses():
        found = cluster.client.who_has([rows.arrays[0] for rows in held]).values()
    if not all(found):
        raise _lost()
    return {address for addresses in found for address in addresses}


def _lost() -> ChurngateError:
    return ChurngateError("a Dask worker was lost while XGBoost was fitting", MORE_MEMORY)


def _follow(cluster: Cluster, fitting: Any, holders: Collection[str], topic: str, rounds: int) -> None:
    """Report progress until the fit has ended, and raise unless it ended well. It cannot survive a lost worker."""
    spoke = time.monotonic()
    with cluster.explaining_losses():
        for workers in cluster.watching(fitting):
            if not set(holders) <= set(workers):
                raise _lost()
            if time.monotonic() - spoke > 0.8 * LONGEST_SILENCE_SECONDS:
                events, spoke = cluster.client.get_events(topic), time.monotonic()
                state = f"{events[-1][1]:,} of at most {rounds:,} trees so far" if events else "binning the values"
                say(f"  fitting XGBoost on {len(holders)} of the workers: {state}")
    if error := fitting.exception():
        # The other workers learn of a death sooner than the scheduler does.
        for _ in range(_LOOKS_FOR_A_DEATH):
            time.sleep(_NOTICE_SECONDS)
            if not set(holders) <= set(cluster.workers()):
                raise _lost()
        message = f"XGBoost failed on the Dask workers: {cause_of(error)}"
        raise ChurngateError(message, f"{MORE_MEMORY}. {_NEEDS}") from error


def _wait_until_free(cluster: Cluster, holders: Collection[str]) -> None:
    """XGBoost locks its workers for a fit, and a command that is killed meanwhile never unlocks them."""
    lock, last_busy = MultiLock(sorted(holders), cluster.client), time.monotonic()
    while not lock.acquire(timeout=1):
        if any(cluster.client.processing().values()):
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy > PATIENCE_SECONDS:
            raise ChurngateError(
                "the Dask workers are locked by a fit of XGBoost whose command was killed", "restart the scheduler"
            )
    lock.release()


def _dealt(cluster: Cluster, examples: Examples, workers: Sequence[str]) -> list[HeldRows]:
    """Give each worker a share of some rows."""
    dealt = []
    for address, at in zip(workers, np.array_split(np.arange(len(examples.target)), len(workers)), strict=True):
        own = examples.take(at)
        arrays = [one.astype(np.float32) for one in (own.matrix, own.target, own.weights) if one is not None]
        dealt.append(HeldRows(len(at), cluster.scatter(arrays, address)))
    return dealt


def _as_arrays(held: Sequence[HeldRows], width: int) -> dict[str, Any]:
    """Return rows as the Dask arrays that XGBoost takes, with a chunk for each part."""

    def joined(at: int, *shape: int) -> Any:
        return da.concatenate([da.from_delayed(rows.arrays[at], (rows.count, *shape), np.float32) for rows in held])

    return {"data": joined(0, width), "label": joined(1), "weight": joined(2) if len(held[0].arrays) > 2 else None}
