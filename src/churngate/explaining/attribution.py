"""Which columns matter to a scorer. These methods only swap cells between rows, so they work for any model."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit

from churngate.model.calibration import FLOOR
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Floats, Indices, normalize_name
from churngate.model.reading.columns import Column, Rows, names_of

# The cells that one call of a model scores, and the shuffled rows over which reliance is spread.
_BATCH_CELLS, _RELIANCE_ROWS = 2_000_000, 15_000


def shapley_of_change(old: Scorer, new: Scorer, rows: Rows, chosen: Indices) -> pd.DataFrame:
    """Return, for the `chosen` rows, each column's Shapley value of the change in log odds from `old` to `new`."""
    names = names_of([*new.columns, *old.columns])
    return _shapley(lambda mixed: _log_odds(new, mixed) - _log_odds(old, mixed), names, rows, chosen)


def shapley_of_move(scorer: Scorer, rows: Rows, before: Indices, after: Indices) -> pd.DataFrame:
    """Return each column's Shapley value of the change in log odds from the rows `before` to those `after`.

    A column whose cell did not move gets 0.
    """
    return _shapley(partial(_log_odds, scorer), names_of(scorer.columns), rows, after, before)


def shapley_of_score(
    score: Callable[[Rows], Floats], columns: Sequence[Column], rows: Rows, chosen: Indices, typical: Indices
) -> Floats:
    """Return, for the `chosen` rows, each column's Shapley value of a score's log odds against the `typical` rows'."""

    def log_odds(mixed: Rows) -> Floats:
        return logit(np.clip(score(mixed), FLOOR, 1 - FLOOR))

    return _shapley(log_odds, [column.name for column in columns], rows, chosen, typical=typical).to_numpy()


def _shapley(
    value: Callable[[Rows], Floats],
    names: list[str],
    rows: Rows,
    chosen: Indices,
    starts: Indices | None = None,
    typical: Indices | None = None,
) -> pd.DataFrame:
    """Sample by permutation (Strumbelj and Kononenko, 2014).

    Start from another row, move its cells to the explained row's one at a time, and credit each step to its column.
    Each order is also walked backwards. The other row is a random one, unless each chosen row has its own among
    `starts`, or each walk its own among `typical`. Then a row's values do not depend on the rows beside it.
    """
    rng = np.random.default_rng(0)
    count, totals = len(names), np.zeros((len(chosen), len(names)))
    orders = int(np.clip(100 // (count + 1), 3, 8)) if typical is None else len(typical) // 2
    places = [rng.permutation(count) for _ in range(orders)]
    places += [count - 1 - one for one in places]
    steps, some = np.arange(count + 1)[:, None], max(1, _BATCH_CELLS // (count + 1) ** 2)
    for start in range(0, len(chosen), some):
        own = chosen[start : start + some]
        for walk, place in enumerate(places):
            if typical is not None:
                others = typical[walk : walk + 1]
            else:
                others = rng.integers(len(rows), size=len(own)) if starts is None else starts[start : start + some]
            mixed = _mixed(rows, names, [np.where(steps > at, own, others).ravel() for at in place])
            change = value(mixed).reshape(count + 1, len(own))
            totals[start : start + some] += np.diff(change, axis=0)[place].T
    return pd.DataFrame(totals / len(places), columns=names)


def reliance(scorer: Scorer, rows: Rows) -> dict[str, float]:
    """Return how far the probability moves, on average, when each column is shuffled. It needs no labels.

    The first rows are used, so they should be a random sample.
    """
    names = names_of(scorer.columns)
    own = np.arange(min(len(rows), max(200, _RELIANCE_ROWS // len(names))))
    shuffled, unshuffled = np.random.default_rng(0).permutation(own), scorer.probability(rows.take(own))
    moves, some = [], max(1, _BATCH_CELLS // (len(own) * len(names)))
    for start in range(0, len(names), some):
        steps = np.arange(len(names))[start : start + some, None]
        mixed = _mixed(rows, names, [np.where(steps == at, shuffled, own).ravel() for at in range(len(names))])
        moves += np.abs(scorer.probability(mixed).reshape(len(steps), -1) - unshuffled).mean(axis=1).tolist()
    return dict(zip(names, moves, strict=True))


def _mixed(rows: Rows, names: Sequence[str], sources: Sequence[Indices]) -> Rows:
    """Make rows whose cell in each named column comes from the row that its source says."""
    source = dict(zip(map(normalize_name, names), sources, strict=True))
    values = {
        column: cells[source[key]]
        for column, cells in rows.values.items()
        if (key := normalize_name(column.name)) in source
    }
    return Rows(values, len(sources[0]))


def _log_odds(scorer: Scorer, rows: Rows) -> Floats:
    return logit(np.clip(scorer.probability(rows), 1e-4, 1 - 1e-4))
