"""A list: so many of a table's rows, those with the highest score. A row's action depends on all the others.

Rows with equal scores go in the order in which they are given, so a caller first puts a table in `tie_order`.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..reading.cells import Flags, Floats, Indices
from ..reading.columns import Rows
from .policy import Actions, Policy
from .ties import tie_order

# The widest bonus in money, and the score of a row with a missing amount. Single cents survive being added to either.
_MOST_MONEY, _NO_SCORE = 1e10, -1e12
_TURNOVER = 0.1


@dataclass(frozen=True)
class ListPolicy(Policy):
    """The top `count` rows, or else the top `share`: by probability or, with a value, by expected gain.

    A list is held by a bonus, which is added to the score of each row on the champion's list. A server, which gets rows
    `one_by_one`, cannot rank them; it compares each with the `cutoffs`, for the score without and with the bonus.
    """

    kind = "list"
    settings = ("top",)
    output_names = ("rank",)
    ranks_rows = True

    count: int | None = None
    share: float | None = None
    cutoffs: tuple[float, ...] = ()
    one_by_one: bool = False

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        return cls(share=float(settings.top[:-1]) / 100) if settings.top.endswith("%") else cls(int(settings.top))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["list"]["count"], stored["list"]["share"], tuple(stored["list"]["cutoffs"]))

    def to_json(self) -> dict[str, Any]:
        return {"list": {"count": self.count, "share": self.share, "cutoffs": self.cutoffs}}

    @property
    def flags(self) -> str:
        return f"--top {self.count or f'{100 * (self.share or 0):g}%'}"

    def meaning(self, outcome: str) -> str:
        return "A yes is a place on the list."

    @property
    def widest(self) -> float:
        return _MOST_MONEY if self.value else 1.0

    @property
    def rule(self) -> Self:
        return replace(self.in_no_dialect(), cutoffs=())

    @property
    def places(self) -> int | None:
        return self.count

    def with_places(self, places: int) -> Self:
        return replace(self, count=places, share=None)

    def size(self, rows: int, whole: int | None = None) -> int:
        share = self.share if self.count is None else self.count / (whole or max(rows, 1))
        return min(rows, max(1, int((share or 0) * rows + 0.5)))

    def ranking(self, probability: Floats, rows: Rows | None) -> Floats:
        if not self.value:
            return probability
        assert rows is not None
        return np.nan_to_num(self.money(rows, probability)["expected_gain"], nan=_NO_SCORE)

    @property
    def ranking_name(self) -> str:
        return "expected gain" if self.value else "probability"

    def tie_order(self, frame: pd.DataFrame, id_name: str | None, *targets: str | None) -> Indices:
        return tie_order(frame, id_name, *targets)

    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        scores = self.ranking(probability, rows)
        return scores >= self.cutoffs[0] if self.one_by_one else self._top(scores, rows)

    def hold(self, probability: Floats, rows: Rows | None, width: float, previous: Actions) -> Actions:
        scores = self.ranking(probability, rows) + width * previous
        return scores >= self.cutoffs[1] if self.one_by_one else self._top(scores, rows)

    def turnover_limit(self, given: float | None) -> float:
        return _TURNOVER if given is None else given

    def as_newcomers(self, own: Actions) -> Actions:
        return np.zeros_like(own)

    def widths(self, probability: Floats, rows: Rows | None, previous: Actions) -> Floats:
        """The best newcomer competes for the last place with the champion's worst row, the next with the next."""
        scores, size = self.ranking(probability, rows), self.size(len(probability), rows.whole if rows else None)
        order, room = np.argsort(-scores, kind="stable"), _room(rows, len(scores))
        new, old = order[~previous[order]], order[previous[order]]
        # Each newcomer's rival is the champion's row that fills the list, once the better newcomers are on it.
        left = size - (np.cumsum(room[new]) - room[new])
        rivals = np.cumsum(room[old]).searchsorted(left)
        competes = (left > 0) & (rivals < len(old))
        gaps = scores[new[competes]] - scores[old[rivals[competes]]]
        # A little more, so that rounding cannot undo it.
        return gaps[gaps >= 0] * (1 + 1e-9) + 1e-11

    def limit_changes(
        self, probability: Floats, rows: Rows | None, actions: Actions, previous: Actions, most: int
    ) -> Actions:
        """At most `most` names are new, or as many as there are places that no previous member is left to fill."""
        order = self._order(probability, rows, actions)
        joining, leaving = order[(actions & ~previous)[order]], order[(previous & ~actions)[order]]
        swaps = min(max(0, len(joining) - most), len(leaving))
        limited = actions.copy()
        limited[joining[len(joining) - swaps :]], limited[leaving[:swaps]] = False, True
        return limited

    def without(self, probability: Floats, rows: Rows | None, actions: Actions, barred: Flags) -> Actions:
        """The places of barred rows go to the next in rank."""
        order, chosen = self._order(probability, rows, actions), np.zeros_like(actions)
        chosen[order[~barred[order]][: self.size(len(actions), rows.whole if rows else None)]] = True
        return chosen

    def with_cutoffs(self, probability: Floats, rows: Rows, width: float, previous: Actions) -> Self:
        plain = self.ranking(probability, rows)
        cutoffs = (float(scores[self._top(scores, rows)].min()) for scores in (plain, plain + width * previous))
        return replace(self, cutoffs=tuple(cutoffs))

    def for_server(self) -> Self:
        return replace(self, one_by_one=True)

    def outputs(self, probability: Floats, rows: Rows | None, actions: Actions) -> dict[str, Any]:
        """Rank the rows from 1."""
        if self.one_by_one:
            return {}
        ranks = np.empty(len(actions), dtype=np.int64)
        ranks[self._order(probability, rows, actions)] = np.arange(1, len(actions) + 1)
        return {"rank": ranks}

    def _order(self, probability: Floats, rows: Rows | None, actions: Actions) -> Indices:
        """Return first the rows on the list and then the others, each by score."""
        return np.lexsort((-self.ranking(probability, rows), ~actions))

    def _top(self, scores: Floats, rows: Rows | None) -> Flags:
        if not (size := self.size(len(scores), rows.whole if rows else None)):
            return np.zeros(0, dtype=bool)
        if rows and rows.counts is not None:
            order, chosen = np.argsort(-scores, kind="stable"), np.zeros(len(scores), dtype=bool)
            chosen[order[: np.cumsum(_room(rows, len(scores))[order]).searchsorted(size) + 1]] = True
            return chosen
        chosen = scores > (last := np.partition(scores, -size)[-size])
        chosen[np.flatnonzero(scores == last)[: size - chosen.sum()]] = True
        return chosen


def _room(rows: Rows | None, count: int) -> Floats:
    """Return how many places of a list each row takes: one, or with weights one on average."""
    return rows.counts / rows.counts.mean() if rows and rows.counts is not None else np.ones(count)
