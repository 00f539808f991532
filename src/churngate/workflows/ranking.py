"""Decide a whole table that is scored in batches. The batches wait on disk, so memory holds a few numbers a row."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from churngate.model.policies.ties import order_by_hash
from churngate.model.reading.columns import Rows
from churngate.model.scoring import Model
from churngate.progress import warn

# A working column's name begins with a tab, as no table's id does.
_WORKING = "\t"
_TIES = "ties"


def provisional(model: Model, rows: Rows, index: pd.Index, ties: Any) -> pd.DataFrame:
    """Return a batch's results, with stand-in decisions and the working columns that `ranked` needs."""
    alone, needed = model.score_batch(rows)
    working = {_WORKING + name: values for name, values in (needed | {_TIES: ties}).items()}
    return alone.to_frame(index).assign(**working)


def ranked(batches: Iterable[pd.DataFrame], model: Model) -> Iterator[pd.DataFrame]:
    """Yield the batches again, with the decisions that the whole table gives their rows."""
    with TemporaryDirectory() as scratch:
        files = []
        for number, batch in enumerate(batches):
            files.append(Path(scratch, str(number)))
            batch.reset_index(drop=True).to_feather(files[-1])

        def column(name: str) -> Any:
            return np.concatenate([pd.read_feather(file, [_WORKING + name]).iloc[:, 0].to_numpy() for file in files])

        order = order_by_hash(column(_TIES))
        if (places := model.policy.places or 0) > len(order):
            warn(f"the table has {len(order):,} rows, and the list takes {places:,}, so all are on it")
        whole = model.decide_whole(lambda name: column(name)[order])
        found = {"decision": whole.decision, "held": whole.held} | whole.outputs()
        del whole
        for values in found.values():
            values[order] = values.copy()
        done = 0
        for file in files:
            batch = pd.read_feather(file)
            own, done = slice(done, done + len(batch)), done + len(batch)
            batch = batch.loc[:, ~batch.columns.str.startswith(_WORKING)]
            yield batch.assign(**{name: values[own] for name, values in found.items()}).astype(batch.dtypes)
