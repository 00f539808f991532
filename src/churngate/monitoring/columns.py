"""What explains a column's drift or adds to it: the passing of time, and categories that the model never learnt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.data.profile.distance import Distance
from churngate.data.profile.growth import counted_on
from churngate.data.profile.profile import Profile
from churngate.errors import listing, pluralize, shorten
from churngate.model.encoder import Encoder
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Rows, cells_of, has_columns, parse_column

_MOST_NAMES = 20
# In a column with many rare names, a new one matters from so many rows, and from so many at the table's size.
_FEWEST_NOW, _FEWEST_THEN = 5, 20


@dataclass(frozen=True)
class NewCategories:
    """The commonest `names` in a column that the model has not learnt, and how many `rows` have any such name."""

    column: str
    names: list[str]
    rows: int

    def __str__(self) -> str:
        column, rows = f'column "{shorten(self.column)}"', pluralize(self.rows, "row")
        return f"{column} has categories that are new to the model, in {rows}: {listing(self.names, 5)}"


def new_categories(encoder: Encoder, profile: Profile, rows: Rows) -> Iterator[NewCategories]:
    """Yield each column's new names. Where the table had rare names of its own, one more of those is no news."""
    features = {feature.column: feature for feature in encoder.features}
    for histogram in (one for one in profile.features if one.column.kind == "category"):
        feature, cells = features[histogram.column], rows.categories(histogram.column)
        is_new = histogram.bins(rows) == len(histogram.names)
        if feature.names:
            is_new &= feature.slots(rows) == len(feature.names) + 1
        elif histogram.counts[-2]:
            # A model from elsewhere does not say which of the names without a bin it knows.
            continue
        counts = np.bincount(cells.codes[is_new], minlength=len(cells.names))
        if histogram.counts[-2]:
            counts[counts < max(_FEWEST_NOW, _FEWEST_THEN * len(rows) / sum(histogram.counts))] = 0
        if names := [cells.names[at] for at in np.argsort(-counts, kind="stable")[:_MOST_NAMES] if counts[at]]:
            yield NewCategories(histogram.column.name, names, int(counts.sum()))


def latest_time(frame: pd.DataFrame, profile: Profile, dialect: Dialect) -> float | None:
    """Return the time of the newest row, if the rows say and any trend needs it."""
    if not (profile.trends and has_columns(frame, [(time := profile.trends[0].time).name])):
        return None
    times = parse_column(cells_of(frame, time.name), time.read_by(dialect))[0]
    return None if np.isnan(times).all() else float(np.nanmax(times))


def allowing_for_time(
    distance_of: Callable[[Rows], Distance], profile: Profile, rows: Rows, time: float | None
) -> Distance:
    """Measure drift. That of a column which has only moved with time is no breach, as a later date is none."""
    distance = distance_of(rows)
    drifted = {drift.column for drift in distance.features if drift.breach}
    histograms = {one.column.name: one for one in profile.features if one.extent and one.column.name in drifted}
    moved = {
        trend.column
        for trend in profile.trends
        if trend.column in histograms and trend.accounts_for(rows.numbers(histograms[trend.column].column), time)
    }
    turned_back = {
        one.column: np.maximum(rows.numbers(one.column) - gained, one.extent[0])
        for one in histograms.values()
        if (gained := counted_on(one, rows.numbers(one.column)))
    }
    if turned_back:
        still = distance_of(Rows({**rows.values, **turned_back}, len(rows))).features
        moved |= {column.name for column in turned_back} - {drift.column for drift in still if drift.breach}
    features = [
        replace(drift, breach=False, stuck=False, moves_with_time=True) if drift.column in moved else drift
        for drift in distance.features
    ]
    return distance._replace(features=sorted(features, key=lambda drift: (not drift.breach, drift.moves_with_time)))
