"""Decide a whole table that is scored in batches. The batches wait on disk, so memory holds a few numbers a row."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from churngate.config.temporary import temporary_folder
from churngate.model.policies.ties import order_by_hash
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Indices
from churngate.model.reading.columns import Rows
from churngate.model.scoring import Model
from churngate.progress import warn

# A working column's name begins with a tab, as no table's id does.
_WORKING = "\t"
# The working column by which a table is put in an order that does not depend on its file's.
TIES = "ties"


def with_working(results: pd.DataFrame, working: Mapping[str, Any]) -> pd.DataFrame:
    """Return a batch's results with columns that only `WholeTable` sees."""
    columns = pd.DataFrame({_WORKING + name: values for name, values in working.items()}, results.index, copy=False)
    return pd.concat([results, columns], axis=1)


def needed_again(predictions: Predictions, predictor: Predictor, rows: Rows) -> dict[str, Any]:
    """Return the working columns from which `WholeTable.decided` puts together rows that are decided one by one."""
    own = {name: getattr(predictions, name) for name in ("probability", "held", "calibrated", "action")}
    return own | {f"0 {column.name}": rows.numbers(column) for column in predictor.policy.columns}


@dataclass(frozen=True, repr=False)
class WholeTable:
    """A table's batches. Whole columns, given or taken, are in the `order` of its ties where it has any."""

    files: list[Path]
    order: Indices | None = None

    def series(self, name: str) -> pd.Series:
        """Return a working column."""
        whole = pd.concat(pd.read_feather(file, [_WORKING + name]).iloc[:, 0] for file in self.files)
        return (whole if self.order is None else whole.iloc[self.order]).reset_index(drop=True)

    def column(self, name: str) -> Any:
        """Return a working column as an array."""
        return self.series(name).to_numpy()

    def working(self, prefix: str) -> Iterator[pd.DataFrame]:
        """Yield each batch's working columns whose names begin with a prefix, without it."""
        start = _WORKING + prefix
        for file in self.files:
            batch = pd.read_feather(file)
            yield batch.loc[:, batch.columns.str.startswith(start)].rename(columns=lambda name: name[len(start) :])

    def taking_out(self, name: str) -> Iterator[tuple[pd.DataFrame, pd.Series]]:
        """Yield each batch as it was given, but with one working column apart."""
        for batch in map(pd.read_feather, self.files):
            yield batch, batch.pop(_WORKING + name)

    def rows(self, predictor: Predictor, count: int) -> Rows:
        """Return the amounts that a version's policy reads."""
        return Rows({column: self.column(f"0 {column.name}") for column in predictor.policy.columns}, count)

    def decided(self, predictor: Predictor) -> Predictions:
        """Return the version's decisions for the whole table."""
        policy = predictor.policy
        if isinstance(predictor, Model) and policy.ranks_rows:
            whole = predictor.decide_whole(self.column)
            if (places := policy.places or 0) > len(whole.action):
                warn(f"the table has {len(whole.action):,} rows, and the list takes {places:,}, so all are on it")
            return whole
        action = self.column("action")
        whole = Predictions.of(policy, self.column("calibrated"), self.rows(predictor, len(action)), action)
        # An adopted model may decide by a rule of its own, and then none of its rows is held.
        return replace(whole, probability=self.column("probability"), held=self.column("held"))

    def in_tie_order(self, values: Any) -> Any:
        """Return a column that is in the order of the batches as a whole column."""
        return values if self.order is None else values[self.order]

    def in_file_order(self, values: Any) -> Any:
        """Return a whole column in the order of the batches."""
        if self.order is None:
            return values
        positions = np.empty_like(self.order)
        positions[self.order] = np.arange(len(positions))
        return values[positions]

    def batches(self, served: Predictions) -> Iterator[tuple[slice, pd.DataFrame, pd.DataFrame]]:
        """Yield each batch's place in the file, its results with the decisions to serve, and its working columns."""
        found = {"probability": served.probability, "decision": served.decision, "held": served.held}
        found = {name: self.in_file_order(values) for name, values in (found | served.outputs()).items()}
        done = 0
        for file in self.files:
            batch = pd.read_feather(file)
            own, done = slice(done, done + len(batch)), done + len(batch)
            is_working = batch.columns.str.startswith(_WORKING)
            results, working = batch.loc[:, ~is_working], batch.loc[:, is_working].rename(columns=lambda name: name[1:])
            final = results.assign(**{name: values[own] for name, values in found.items()})
            yield own, final.astype(results.dtypes), working


@contextmanager
def whole_table(batches: Iterable[pd.DataFrame]) -> Iterator[WholeTable]:
    """Take all the batches, and keep them for a while."""
    with temporary_folder() as scratch:
        files, has_ties = [], False
        for number, batch in enumerate(batches):
            files.append(Path(scratch, str(number)))
            batch.reset_index(drop=True).to_feather(files[-1], compression="uncompressed")
            has_ties = _WORKING + TIES in batch
        yield WholeTable(files, order_by_hash(WholeTable(files).column(TIES)) if has_ties else None)


def ranked(batches: Iterable[pd.DataFrame], predictor: Predictor) -> Iterator[pd.DataFrame]:
    """Yield the batches again, with the decisions that the whole table gives their rows."""
    with whole_table(batches) as table:
        for _, results, _ in table.batches(table.decided(predictor)):
            yield results
