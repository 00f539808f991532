"""A table once it is prepared: typed rows, labels and a choice of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from churngate.data.segments import SegmentColumn
from churngate.data.treatment import Treatment
from churngate.data.whole import WholeTable
from churngate.model.chain import Link
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictor
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Flags, Floats, Indices, normalize_name
from churngate.model.reading.columns import (
    Column,
    Contract,
    Rows,
    find,
    names_of,
)
from churngate.model.reading.typed import typed_cells


@dataclass(frozen=True, repr=False)
class Dataset:
    """A table's labelled rows, raw and typed. `roles` says how each raw column is used.

    `champion` is what today's candidate is judged against, and `champion_links` are its links, if it has any.
    `served_champion` is the champion with its own policy, where that may not be today's.
    `unlabelled` has the raw rows with no label, or too young for one. `counts` are the rows' weights.
    `challenger` is a model trained elsewhere, and `unseen` marks rows new to it.
    `new_columns` are the table's own that were typed from their cells, and not as the champion had them.
    `treatment` is None unless some row was acted on, and `whole` unless the rows are a sample of their table.
    `table` has every raw row, and `dtypes` the types that pandas gives its columns, where the source has types.
    """

    table: pd.DataFrame
    frame: pd.DataFrame
    rows: Rows
    labels: Floats
    features: tuple[Column, ...]
    segments: tuple[SegmentColumn, ...]
    time: Column | None
    policy: Policy
    contract: Contract
    champion: Predictor | None
    champion_links: tuple[Link, ...]
    roles: dict[str, str]
    new_columns: tuple[Column, ...]
    assumed_date_orders: dict[str, str]
    notes: tuple[str, ...]
    unlabelled: pd.DataFrame
    label_delay: float
    counts: Floats | None = None
    challenger: Scorer | None = None
    unseen: Flags | None = None
    served_champion: Predictor | None = None
    dtypes: Mapping[str, Any] = field(default_factory=dict)
    treatment: Treatment | None = None
    whole: WholeTable | None = None

    @property
    def scored_columns(self) -> list[Column]:
        """The columns that today's candidate, with any ancestors, may read."""
        inherited = self.champion.columns if self.champion else []
        return [*(self.challenger.columns if self.challenger else self.features), *self.policy.columns, *inherited]

    @property
    def treated(self) -> Flags | None:
        """Which rows were acted on, if any was."""
        return self.treatment.treated if self.treatment else None

    @property
    def labelled_rows(self) -> int:
        """How many rows of the table have a label, whether or not these are all of them."""
        return self.whole.labelled if self.whole else len(self.labels)

    @property
    def sampling_weights(self) -> Floats | None:
        """The part of `counts` that undoes a sample's uneven chances."""
        return self.whole.weights if self.whole else None

    @property
    def stands_for(self) -> tuple[int | None, Floats | None]:
        """How many rows a list is taken from, and how many each row counts as, where they have weights."""
        return None if self.counts is None else round(self.counts.sum()), self.counts

    @property
    def ancestors(self) -> tuple[Link, ...]:
        """What today's candidate can hold decisions to: nothing, where logged scores stand in for the champion."""
        return self.champion_links if self.champion and self.champion.scorer else ()

    @property
    def champion_features(self) -> tuple[Column, ...]:
        """The columns that the champion learnt from, where they are known."""
        return self.champion_links[0].scorer.columns if self.champion_links else ()

    @property
    def is_split_as_before(self) -> bool:
        """Whether the champion's table was split by the same columns."""
        return any(link.provenance.split == self.contract.split for link in self.champion_links[:1])

    @property
    def cutoff(self) -> float | None:
        """The latest time that the champion learnt from, where that is known."""
        known = [link.provenance for link in self.champion_links if link.provenance.split == self.contract.split]
        return max((provenance.until for provenance in known if provenance.until is not None), default=None)

    def take(self, at: Indices) -> "Dataset":
        """Return some of the rows."""
        frame, rows, labels = self.frame.iloc[at], self.rows.take(at), self.labels[at]
        counts, unseen = (None if marks is None else marks[at] for marks in (self.counts, self.unseen))
        marks: dict[str, Any] = {
            "counts": counts,
            "unseen": unseen,
            "whole": None,
            "treatment": self.treatment and self.treatment.take(at),
        }
        return replace(self, table=frame, frame=frame, rows=rows, labels=labels, **marks)


def as_request(frame: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """Return raw rows as a server is sent them: only a model's columns, under its names for them."""
    names = names_of(columns)
    request = frame[find(frame, names)]
    given = {normalize_name(column.name) for column in columns if column.input_type}
    # A model that was trained elsewhere is sent its columns in their source's own types.
    typed = {label: typed_cells(request[label]) for label in request if normalize_name(label) in given}
    request = request.assign(**{label: cells for label, cells in typed.items() if cells is not None})
    return request.set_axis(names, axis=1).reset_index(drop=True)
