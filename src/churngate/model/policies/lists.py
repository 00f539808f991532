"""A list: so many of a table's rows, those with the highest score. A row's action depends on all the others.

Rows with equal scores go in the order in which they are given, so a caller first puts a table in `tie_order`.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..reading.cells import Flags, Floats, Indices, id_keys, normalize_name, read_ids
from ..reading.columns import Rows, cells_of, has_columns
from .policy import Actions, Policy

# The widest bonus in money, and the score of a row with a missing amount. Single cents survive being added to either.
_MOST_MONEY, _NO_SCORE = 1e10, -1e12


@dataclass(frozen=True)
class ListPolicy(Policy):
    """The top `count` rows, or else the top `share`: by probability or, with a value, by expected gain.

    A list is held by a bonus, which is added to the score of each row on the champion's list. A server, which gets rows
    `one_by_one`, cannot rank them; it compares each with the `cutoffs`, for the score without and with the bonus.
    """

    kind: ClassVar[str] = "list"
    count: int | None = None
    share: float | None = None
    cutoffs: tuple[float, ...] = ()
    one_by_one: bool = False

    @property
    def widest(self) -> float:
        return _MOST_MONEY if self.value else 1.0

    @property
    def rule(self) -> Policy:
        return replace(self.in_no_dialect(), cutoffs=())

    def size(self, rows: int, whole: int | None = None) -> int:
        """Return how many of some rows are on the list. They may be a sample, standing for `whole` rows."""
        share = self.share if self.count is None else self.count / (whole or max(rows, 1))
        return min(rows, max(1, int((share or 0) * rows + 0.5)))

    def ranking(self, probability: Floats, rows: Rows | None) -> Floats:
        if not self.value:
            return probability
        assert rows is not None
        return np.nan_to_num(self.money(rows, probability)["expected_gain"], nan=_NO_SCORE)

    def top(self, scores: Floats, whole: int | None = None) -> Flags:
        """Mark the rows with the highest scores."""
        if not len(scores):
            return np.zeros(0, dtype=bool)
        chosen = scores > (last := self.cutoff(scores, whole))
        chosen[np.flatnonzero(scores == last)[: self.size(len(scores), whole) - chosen.sum()]] = True
        return chosen

    def cutoff(self, scores: Floats, whole: int | None = None) -> float:
        """Return the score of the list's last row."""
        at = len(scores) - self.size(len(scores), whole)
        return float(np.partition(scores, at)[at])

    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        scores = self.ranking(probability, rows)
        return scores >= self.cutoffs[0] if self.one_by_one else self.top(scores, rows.whole if rows else None)

    def may_hold(self, probability: Floats, rows: Rows | None, width: float) -> Flags:
        return np.full(len(probability), width > 0)

    def hold(self, probability: Floats, rows: Rows | None, width: float, champion: Actions) -> Actions:
        scores = self.ranking(probability, rows) + width * champion
        return scores >= self.cutoffs[1] if self.one_by_one else self.top(scores, rows.whole if rows else None)

    def widths(self, probability: Floats, rows: Rows | None, champion: Actions) -> Floats:
        """The best newcomer competes for the last place with the champion's worst row, the next with the next."""
        scores, size = self.ranking(probability, rows), self.size(len(probability), rows.whole if rows else None)
        new, old = (-np.sort(-scores[champion == side]) for side in (False, True))
        places = np.arange(max(0, size - len(old)), min(size, len(new)))
        gaps = new[places] - old[size - 1 - places]
        # A little more, so that rounding cannot undo it.
        return gaps[gaps >= 0] * (1 + 1e-9) + 1e-11

    def outputs(self, probability: Floats, rows: Rows | None, actions: Actions) -> dict[str, Any]:
        return {} if self.one_by_one else {"rank": ranks(self.ranking(probability, rows), actions)}


def ranks(scores: Floats, listed: Flags) -> Indices:
    """Number the rows from 1: first those on the list and then the others, each by score."""
    numbers = np.empty(len(scores), dtype=np.int64)
    numbers[np.lexsort((-scores, ~listed))] = np.arange(1, len(scores) + 1)
    return numbers


def tie_keys(frame: pd.DataFrame, id_name: str | None, *targets: str | None) -> NDArray[np.uint64]:
    """Hash each row's id, or with none its cells. No label counts, since the rows that are served have none."""
    if id_name and has_columns(frame, [id_name]):
        cells = id_keys(read_ids(cells_of(frame, id_name))).to_frame()
    else:
        labels = {normalize_name(target) for target in targets if target}
        cells = frame[sorted((name for name in frame if normalize_name(name) not in labels), key=normalize_name)]
    return pd.util.hash_pandas_object(cells, index=False).to_numpy()


def order_by_hash(keys: NDArray[np.uint64]) -> Indices:
    """Return the order of the rows by their hashes, with the rows that share a hash scattered among the others.

    Left together, such rows would join a list in the order of their file, which may be sorted by the label.
    """
    repeat = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
    return np.argsort(np.where(repeat > 0, pd.util.hash_array(keys + repeat), keys), kind="stable")


def tie_order(frame: pd.DataFrame, id_name: str | None, *targets: str | None) -> Indices:
    """Return the order in which rows with equal scores join a list: as good as random, and the same every time."""
    return order_by_hash(tie_keys(frame, id_name, *targets))
