"""Read each batch of a large table as its sample was read."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.labels import known_labels
from churngate.data.row_marks import read_marks, read_weights
from churngate.data.time_column import check_times
from churngate.data.treatment import Treatment, read_treated
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Column, Rows, cells_of, parse_column, read_rows


@dataclass(frozen=True, repr=False)
class BatchReader:
    """`like` is the sample without its rows. A row after the `last_time` is too young for a label."""

    like: Dataset
    header: tuple[str, ...]
    columns: tuple[Column, ...]
    last_time: float

    @classmethod
    def of(cls, sample: Dataset) -> "BatchReader":
        """Keep what a worker needs to read a batch, and no more."""
        last_time, nothing = np.inf, pd.DataFrame()
        if sample.time and sample.label_delay:
            last_time = np.nanmax(parse_column(cells_of(sample.table, sample.time.name), sample.time)[0])
        like = replace(sample, table=nothing, frame=nothing, unlabelled=nothing, rows=Rows({}, 0), labels=np.empty(0))
        like = replace(like, counts=None, unseen=None, treatment=None, whole=None)
        like = replace(like, champion=None, served_champion=None, champion_links=())
        return cls(like, tuple(sample.table), tuple(sample.rows.values), last_time - sample.label_delay)

    def __call__(self, table: pd.DataFrame) -> Dataset:
        """Return a batch's labelled rows, of which there may be none.

        Their `counts` are the weights as written. Their `treatment` says only who the table's column marks.
        """
        like, contract, dialect = self.like, self.like.contract, self.like.contract.dialect
        # In JSON Lines a key may first appear in a later batch.
        counted = table = table.assign(**{name: None for name in self.header if name not in table})
        if contract.weight:
            counted = table[read_weights(table, contract.weight, dialect, may_be_zero=True) > 0]
        labels = known_labels(cells_of(counted, contract.target), dialect, contract)
        if like.time and like.label_delay:
            labels[parse_column(cells_of(counted, like.time.name), like.time)[0] > self.last_time] = np.nan
        labelled = ~np.isnan(labels)
        frame = counted if labelled.all() else counted[labelled]
        rows = read_rows(frame, self.columns)
        if like.time and len(rows):
            check_times(cells_of(frame, like.time.name), like.time, rows)
        batch = replace(
            like, table=table, frame=frame, unlabelled=counted[~labelled], rows=rows, labels=labels[labelled]
        )
        if contract.weight:
            batch = replace(batch, counts=read_weights(frame, contract.weight, dialect, may_be_zero=True))
        if contract.treated:
            treated = read_treated(frame, contract.treated, dialect)
            batch = replace(batch, treatment=Treatment.of(treated, treated.astype(np.float64)))
        if unseen := next((name for name, role in like.roles.items() if role == "unseen rows"), None):
            batch = replace(batch, unseen=read_marks(frame, unseen, "--unseen", "the unseen rows", Dialect()))
        return batch
