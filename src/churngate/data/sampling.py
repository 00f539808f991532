"""Choose a sample of a large table's raw rows. It goes by hash of the id, so an id stays in it from month to month.

A class that is rare, and the rows that are new since the champion, are drawn more often if they would be few.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from churngate.data.splitting.keys import checked_ids, keys_of_ids, mix, uniform
from churngate.model.reading.cells import Dialect, Floats, match_key, read_categories
from churngate.model.reading.columns import Column, cells_of, parse_column

# The share of a sample that the rarer class gets at least, and that the new rows do.
_RARE_SHARE, _NEW_SHARE = 0.05, 0.1
_MOST_LABELS = 100
# Added to an id's hash, so that the draw has nothing to do with its split or its fold.
_SALT = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, repr=False)
class Census:
    """How many rows there are: in all, with each label, and at each distance in time after the champion's last."""

    rows: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    later: Counter[float] = field(default_factory=Counter)

    def __add__(self, other: "Census") -> "Census":
        labels = Counter(dict((self.labels + other.labels).most_common(_MOST_LABELS)))
        return Census(self.rows + other.rows, labels, self.later + other.later)


@dataclass(frozen=True, repr=False)
class Sampler:
    """Gives each row a `rate`, which is its chance of being drawn where that is under 1.

    It is the `usual` one, or a higher one for the label `rare`, or for a `time` up to `new_for` after the `cutoff`.
    """

    target: str
    dialect: Dialect
    id: str | None = None
    time: Column | None = None
    cutoff: float = np.inf
    usual: float = 1.0
    rare: tuple[str, float] = ("", 0.0)
    new: float = 0.0
    new_for: float = 0.0

    def count(self, frame: pd.DataFrame) -> Census:
        """Count a batch's rows."""
        read, labels = read_categories(cells_of(frame, self.target, "check --target"), self.dialect), Counter[str]()
        for name, count in zip(read.names[:_MOST_LABELS], read.counts().tolist(), strict=False):
            labels[match_key(name)] += count
        later = self._since_cutoff(frame)
        # Rounded to three digits or so, which bounds the number of different distances.
        rounded = (later[later > 0].astype(np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
        distances, counts = np.unique(rounded, return_counts=True)
        return Census(len(frame), labels, Counter(dict(zip(distances.tolist(), counts.tolist(), strict=True))))

    def sized(self, census: Census, rows: int, delay: float, *, evenly: bool) -> "Sampler":
        """Return it with rates that draw about so many rows. The newest `delay` of the table has no labels yet."""
        usual = rows / census.rows
        if evenly:
            return replace(self, usual=usual)
        label, rare_rows = census.labels.most_common(2)[-1] if census.labels else ("", 0)
        new_for = max(census.later, default=0.0) - delay
        new_rows = sum(count for distance, count in census.later.items() if distance <= new_for)
        rare, new = _RARE_SHARE * rows / max(rare_rows, 1), _NEW_SHARE * rows / max(new_rows, 1)
        further = sum(max(min(rate, 1) - usual, 0) * count for rate, count in ((rare, rare_rows), (new, new_rows)))
        return replace(
            self,
            usual=(rows - further) / census.rows,
            rare=(label, rare if rare > usual else 0.0),
            new=new if new > usual and new_rows else 0.0,
            new_for=new_for if delay else np.inf,
        )

    def scaled(self, factor: float) -> "Sampler":
        """Return it with every rate multiplied."""
        return replace(
            self, usual=self.usual * factor, rare=(self.rare[0], self.rare[1] * factor), new=self.new * factor
        )

    def rate(self, frame: pd.DataFrame) -> Floats:
        """Return each row's rate."""
        rates = np.full(len(frame), self.usual)
        if self.rare[1]:
            read = read_categories(cells_of(frame, self.target), self.dialect)
            is_rare = np.array([*(match_key(name) == self.rare[0] for name in read.names), False])
            rates[is_rare[read.codes]] = self.rare[1]
        if self.new:
            later = self._since_cutoff(frame)
            rates = np.maximum(rates, self.new * ((later > 0) & (later <= self.new_for)))
        return rates

    def draws(self, frame: pd.DataFrame) -> Floats:
        """Return each row's number from 0 to 1. A row is drawn where that is under its rate.

        With no id it goes by the row's place: a hash of the values would take all the copies of a common row, or none.
        """
        keys = keys_of_ids(checked_ids(cells_of(frame, self.id))) if self.id else frame.index.to_numpy(np.uint64)
        return uniform(mix(keys + _SALT))

    def _since_cutoff(self, frame: pd.DataFrame) -> Floats:
        if self.time is None:
            return np.zeros(len(frame))
        return parse_column(cells_of(frame, self.time.name), self.time)[0] - self.cutoff


def largest_factor(priorities: Sequence[Floats], rows: int) -> float:
    """Return by how much to scale the rates so that at most so many rows are drawn. A priority is a draw over a rate.

    >>> largest_factor([np.array([0.1, 0.9]), np.array([0.5])], 2)
    0.9
    """
    together = np.concatenate(priorities)
    return float(np.partition(together, rows)[rows]) if len(together) > rows else 1.0
