"""The segments of the ledger's rows. The ledger has only the cells that a version read, and the outcomes the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from churngate.data.release import Release
from churngate.data.segments import Segmented, read_segments, remembered, segment_columns
from churngate.data.splitting.keys import groups_of
from churngate.errors import DataError, pluralize, shorten
from churngate.gating.segment_figures import Decided, Labelled, measure_segments
from churngate.gating.segments import Segment
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import cells_of, has_columns

_KEPT = ["key", "label", "weight", "probability", "yes", "flips"]


@dataclass(repr=False)
class LedgerSegments:
    """Gathers the columns that were `asked` for, or else those that the `release` was trained with.

    `outcomes` are what `read_outcomes` made of the `table`, with the rows that have no label.
    """

    asked: Sequence[str] = ()
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    outcomes: pd.DataFrame = field(default_factory=pd.DataFrame)
    dialect: Dialect = field(default_factory=Dialect)
    categorical: Sequence[str] = ()
    release: Release | None = None
    _rows: list[pd.DataFrame] = field(default_factory=list)
    # Each column's raw cells, in pieces that are indexed by the rows' `place` in the audit.
    _cells: dict[str, list[pd.Series]] = field(default_factory=lambda: defaultdict(list))
    _from_outcomes: set[str] = field(default_factory=set)

    @property
    def names(self) -> Sequence[str]:
        """The segment columns."""
        return list(dict.fromkeys(self.asked or remembered(self.release.profile if self.release else None)))

    def add(self, rows: pd.DataFrame, cells: pd.DataFrame) -> None:
        """Take the next entries, with the columns that the `Auditor` adds, and their cells."""
        if not self.names:
            return
        places, listed = rows["place"].to_numpy(), self._listed(rows)
        self._rows.append(rows[_KEPT].assign(held=rows["held"].notna(), count=listed["count"].to_numpy()))
        is_listed = listed["line"].notna().to_numpy()
        for name in self.names:
            if has_columns(cells, [name]):
                self._cells[name].append(cells_of(cells, name).set_axis(places))
            elif has_columns(self.table, [name]):
                lines = listed["line"][is_listed].to_numpy(np.intp)
                self._cells[name].append(cells_of(self.table, name).iloc[lines].set_axis(places[is_listed]))
                self._from_outcomes.add(name)

    def _listed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the `line` and `count` of each entry's id in the table: the nearest in time, with a label or not."""
        entries = rows[["key", "time"]].reset_index(drop=True)
        if "time" not in self.outcomes:
            return entries.merge(self.outcomes[["key", "line", "count"]], "left", "key")
        entries, outcomes = entries.sort_values("time"), self.outcomes[["key", "time", "line", "count"]]
        nearest = pd.merge_asof(entries, outcomes.sort_values("time"), on="time", by="key", direction="nearest")
        return nearest.set_axis(entries.index).sort_index()

    def segmented(self, notes: list[str], *, has_offers: bool) -> Segmented:
        """Return the segments of all the entries, in the order in which they were added."""
        found, count = dict[str, pd.Categorical](), sum(map(len, self._rows))
        for name in self.names:
            short = shorten(name)
            if name not in self._cells:
                absent = f'neither the ledger nor the outcomes have the segment column "{short}"'
                if self.asked:
                    raise DataError(
                        absent, "check --segment; a column that the model does not read must be in the outcomes"
                    )
                notes.append(f"{absent}, which the champion was trained with")
                continue
            cells = pd.concat(self._cells[name])
            frame = cells.to_frame(self._cells[name][0].name).reset_index(drop=True)
            columns = segment_columns(frame, [name], self.dialect, self.categorical, self.release)
            for own_name, values in read_segments(frame, columns).items():
                found[own_name] = values.take(cells.index.get_indexer(pd.RangeIndex(count)), allow_fill=True)
            if unknown := count - len(cells):
                notes.append(
                    f'"{short}" is not known for {pluralize(unknown, "row")} of the ledger, so its segments leave them '
                    "out; for true shares, list every id in the outcomes, with an empty outcome where there is none"
                )
            if has_offers and name in self._from_outcomes:
                notes.append(f'"{short}" is read from the outcomes, so it must be as it was before the offer')
        return found

    def measure(self, segmented: Segmented, limit: float | None) -> tuple[Segment, ...]:
        """Return each segment's figures over the whole ledger. `limit` is the user's on K."""
        if not segmented:
            return ()
        rows = pd.concat(self._rows, ignore_index=True)
        ids, yes = groups_of(rows["key"].to_numpy()), rows["yes"].to_numpy(bool)
        counts = rows["count"].fillna(rows["count"].mean()).fillna(1.0).to_numpy(np.float64)
        weights = RowWeights(counts / counts.sum(), ids)
        decided, labelled = Decided(weights, yes, rows["held"].to_numpy(), rows["flips"].to_numpy(np.float64)), None
        if len(at := np.flatnonzero(rows["label"].notna() & (rows["weight"] > 0))):
            labels, probability, own = (rows[key].to_numpy(np.float64) for key in ("label", "probability", "weight"))
            labelled = Labelled(at, RowWeights(own, ids).where(at), labels[at], probability[at], yes[at])
        return measure_segments(segmented, decided, labelled, limit)
