"""A row's reasons: the columns that most raise its probability, with its cells as the table has them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from churngate.data.profile.profile import Profile
from churngate.explaining.background import with_background
from churngate.explaining.contributions import contributions
from churngate.model.chain import Link
from churngate.model.foreign import Foreign
from churngate.model.policies.policy import Actions
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Flags, Indices, canonical_text, distinct
from churngate.model.reading.columns import Rows, find, read_rows
from churngate.model.scoring import Model

# Smaller contributions are rounding errors, and must not order the columns.
_DECIMALS = 7
_LONGEST_CELL = 200


def reason_names(count: int) -> list[str]:
    """Return the names of the results' columns."""
    return [f"reason_{number}" for number in range(1, count + 1)]


def deciding_links(served: Predictions, links: int, own_actions: Callable[[int, Indices], Actions]) -> Indices:
    """Return the place in a chain of the model whose decision each row has.

    For a held row that is the newest ancestor that would decide so by itself, as `own_actions` tells for some rows.
    """
    places, at = np.zeros(len(served.held), dtype=np.int64), np.flatnonzero(served.held)
    for place in range(1, links):
        places[at] = place
        if len(at) and place < links - 1:
            at = at[own_actions(place, at) != served.action[at]]
    return places


@dataclass(frozen=True, repr=False)
class Explainer:
    """Gives a version's rows their reasons. An adopted model has no `links` until it meets a table."""

    predictor: Predictor
    links: tuple[Link, ...]

    @classmethod
    def of(cls, predictor: Predictor, profile: dict[str, Any] | None) -> Self:
        """Prepare a version, given the profile that was stored with it."""
        links = predictor.chain()
        if not all(link.background for link in links):
            histograms = Profile.from_dict(profile, links[0].scorer.columns).features if profile else []
            links = tuple(with_background(link, histograms) for link in links)
        return cls(predictor, links)

    def reasons(self, frame: pd.DataFrame, count: int, served: Predictions | None = None) -> pd.DataFrame:
        """Return so many reasons for each row. Those that `served` holds get an ancestor's."""
        return _table(*self._deciding(frame, served), frame, count)

    def reasons_in_parts(
        self, frame: pd.DataFrame, count: int, served: Predictions, size: int
    ) -> Iterator[pd.DataFrame]:
        """Yield the same, for `size` rows at a time."""
        links, places, rows = self._deciding(frame, served)
        for at in np.split(np.arange(len(frame)), range(size, len(frame), size)):
            yield _table(links, places[at], rows.take(at), frame.iloc[at], count)

    def _deciding(self, frame: pd.DataFrame, served: Predictions | None) -> tuple[tuple[Link, ...], Indices, Rows]:
        """Return the chain, the place in it of the model that decides each row, and the rows as they are read."""
        links, rows = self._read(frame)

        def own_actions(place: int, at: Indices) -> Actions:
            return links[place].policy.decide(links[place].scorer.probability(some := rows.take(at)), some)

        places = deciding_links(served, len(links), own_actions) if served else np.zeros(len(frame), dtype=np.int64)
        return links, places, rows

    def reasons_by(self, places: Indices, frame: pd.DataFrame, count: int) -> pd.DataFrame:
        """Return each row's reasons by the model at its place in the chain."""
        links, rows = self._read(frame)
        return _table(links, places, rows, frame, count)

    def _read(self, frame: pd.DataFrame) -> tuple[tuple[Link, ...], Rows]:
        if isinstance(self.predictor, Model):
            return self.links, self.predictor.read(frame)
        assert isinstance(self.predictor, Foreign)
        links = self.links or self.predictor.for_table(frame, self.predictor.dialect).chain()
        return links, read_rows(frame, links[0].columns)


def _table(links: tuple[Link, ...], places: Indices, rows: Rows, frame: pd.DataFrame, count: int) -> pd.DataFrame:
    texts = np.full((len(frame), count), None, dtype=object)
    for place in np.unique(places):
        at, columns = np.flatnonzero(places == place), links[place].scorer.columns
        values = contributions(links[place], rows.take(at)).round(_DECIMALS)
        order = np.argsort(-values, axis=1, kind="stable")[:, :count]
        order[np.take_along_axis(values, order, axis=1) <= 0] = -1
        labels = find(frame, [column.name for column in columns])
        for position in np.unique(order[order >= 0]):
            line, number = np.nonzero(order == position)
            cells, is_missing = frame[labels[position]].iloc[at[line]], rows.is_missing(columns[position])[at[line]]
            texts[at[line], number] = _worded(str(labels[position]), cells, is_missing)
    named = zip(reason_names(count), texts.T, strict=True)
    return pd.DataFrame({name: pd.array(own, dtype="str") for name, own in named}, frame.index)


def _worded(name: str, cells: pd.Series, is_missing: Flags) -> Any:
    codes, values = distinct(cells)
    texts = [*map(_as_written, values), "(missing)"]
    # A model from elsewhere is given infinity as a value, although churngate's own reading has no number for it.
    is_missing = is_missing & ~np.array([text.lower().lstrip("+-") in ("inf", "infinity") for text in texts])[codes]
    return np.array([f"{name} = {text}" for text in texts], dtype=object)[np.where(is_missing, -1, codes)]


def _as_written(cell: Any) -> str:
    """Write a cell the same whether it came as text or with a type: 2 for 2.0, and a date with no midnight."""
    if isinstance(cell, float) and len(repr(cell)) > 15 and abs(cell) < 1e7 and float(np.float32(cell)) == cell:
        # In single precision 0.1 is 0.10000000149011612.
        return str(np.float32(cell))
    text = str(cell).strip() if isinstance(cell, str | bool) else canonical_text(cell)
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    text = text.removesuffix(" 00:00:00")
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."
