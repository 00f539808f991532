"""Move one column of some rows from its lowest value to its highest, and see which way a model's results go."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from churngate.model.chain import Link, score_chain
from churngate.model.reading.cells import Flags, Floats, Indices, normalize_name
from churngate.model.reading.columns import Rows

# Each row is tried at both ends, and at two neighbouring values in each of so many stretches between them.
_STRETCHES = 15
_BATCH_ROWS = 250
# Pinning puts a probability this far past the threshold, so the next row's own may be lower by as much.
_TOLERANCE = 1e-6


@dataclass(frozen=True, repr=False)
class Sweep:
    """For each row, how far its calibrated probability went the wrong way, and whether anything served did."""

    wrong_by: Floats
    is_wrong: Flags


def sweep(links: Sequence[Link], rows: Rows, count: int, name: str, sign: int, *, with_actions: bool) -> Sweep | None:
    """Give the first `count` rows the others' values of a column. Return None where there are not two to compare."""
    moved = [column for column in rows.values if normalize_name(column.name) == name]
    values = rows.numbers(next(column for column in moved if column.kind != "category"))
    distinct, holders = np.unique(values, return_index=True)
    # Highest risk first: a list gives a tie to the earlier row, which must not look like a wrong move.
    holders = holders[~np.isnan(distinct)][::-sign]
    if len(holders) < 2:
        return None
    donors, wrong_by, is_wrong = holders[_places(len(holders), count)], [], []
    for start in range(0, count, _BATCH_ROWS):
        batch = donors[start : start + _BATCH_ROWS]
        own = np.repeat(start + np.arange(len(batch)), batch.shape[1])
        cells = {column: one[batch.ravel() if column in moved else own] for column, one in rows.values.items()}
        scored = score_chain(links, Rows(cells, batch.size, rows.whole))
        calibrated, served, action = (
            _largest_rise(one.reshape(batch.shape)) for one in (scored.calibrated, scored.probability, scored.action)
        )
        wrong_by.append(calibrated)
        is_wrong.append((served > 0) | (with_actions & (action > 0)))
    return Sweep(np.concatenate(wrong_by), np.concatenate(is_wrong))


def _places(values: int, rows: int) -> Indices:
    """Return, for each row, which of a column's distinct values it is tried at, in order.

    Between far values the trend would hide a small step the wrong way, so they come in pairs of neighbours. Each row
    has its own, so that the rows between them try every step equally often.
    """
    if values <= 2 * _STRETCHES + 2:
        return np.tile(np.arange(values), (rows, 1))
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(rows)[:, None], _STRETCHES), axis=0)
    shares = (np.arange(_STRETCHES) + (turns + 0.5) / rows) / _STRETCHES
    first = (shares * (values - 1)).astype(np.intp)
    return np.sort(np.hstack([first, first + 1, np.tile([0, values - 1], (rows, 1))]))


def _largest_rise(results: Floats) -> Floats:
    """Return, for each line of results that should only fall, how far it rises above an earlier one."""
    results = results.astype(np.float64)
    rise = (results - np.minimum.accumulate(results, axis=1)).max(axis=1)
    return np.where(rise.round(9) > _TOLERANCE, rise, 0.0)
