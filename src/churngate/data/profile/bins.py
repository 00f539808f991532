"""Where a column of numbers or dates is cut into bins, and the words for each bin."""

from itertools import pairwise

import numpy as np

from churngate.model.reading.cells import Floats

# A value has a bin to itself where it fills this share of the rows, or where the column has few values.
_COMMON, _FEW_VALUES, _FEWEST_ROWS = 0.05, 12, 5
# Edges keep this far from a value, so that it stays in its bin when a file stores it in single precision.
_RELATIVE, _ABSOLUTE = 1e-6, 1e-12
_YEAR = 365.2425
# Dates outside 1901 to 2200, in days from 1970, are placeholders such as 9999-12-31.
_FIRST_DAY, _LAST_DAY = -69 * _YEAR, 230 * _YEAR
_YEARS_AHEAD = 20


def number_edges(values: Floats, weights: Floats | None = None) -> list[float]:
    """Cut at the deciles, on both sides of each common value, and far outside the range on either side.

    >>> number_labels(number_edges(np.repeat([0.0, 1.0], [5, 95])))
    ['up to -1', '-1 to 0', '0', '0 to 1', '1', '1 to 2', 'over 2']
    """
    values = np.clip(values, -1e300, 1e300)
    distinct, rows = np.unique(values, return_counts=True)
    if weights is None:
        shares = rows / len(values)
    else:
        shares = np.bincount(np.unique(values, return_inverse=True)[1], weights) / weights.sum()
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    margin = np.minimum(_RELATIVE * np.abs(distinct) + _ABSOLUTE, np.minimum(gaps[:-1], gaps[1:]) / 4)
    deciles = np.searchsorted(np.cumsum(shares), np.linspace(0.1, 0.9, 9) - 1e-9)
    alone = (rows >= _FEWEST_ROWS) & ((shares >= _COMMON) | (len(distinct) <= _FEW_VALUES))
    below, above, span = distinct - margin, distinct + margin, distinct[-1] - distinct[0]
    far = [min(distinct[0] - span, below[0]), max(distinct[-1] + span, above[-1])]
    return np.unique([*above[deciles], *below[alone], *above[alone], *far]).tolist()


def date_edges(days: Floats) -> list[float]:
    """Dates move on, which is no drift. So cut only at a new year before the first date, and one long after the last.

    >>> date_labels(date_edges(np.array([19_000.0, 19_500.0, np.nan])))
    ['before 2021', '2021 to 2043', 'after 2043']
    """
    if not len(real := days[(days > _FIRST_DAY) & (days < _LAST_DAY)]):
        return []
    return [float(real.min() // _YEAR - 1) * _YEAR, float(real.max() // _YEAR + _YEARS_AHEAD + 1) * _YEAR]


def number_labels(edges: list[float]) -> list[str]:
    """Return the words for the bins below, between and above some edges."""
    if not edges:
        return ["any number"]

    def label(low: float, high: float) -> str:
        middle = (low + high) / 2
        is_one_value = high - low <= 2.01 * (_RELATIVE * abs(middle) + _ABSOLUTE)
        return _number(middle) if is_one_value else f"{_number(low)} to {_number(high)}"

    return [f"up to {_number(edges[0])}", *(label(*pair) for pair in pairwise(edges)), f"over {_number(edges[-1])}"]


def date_labels(edges: list[float]) -> list[str]:
    """Return the words for the bins of `date_edges`."""
    if not edges:
        return ["any date"]
    first, last = 1970 + round(edges[0] / _YEAR), 1969 + round(edges[1] / _YEAR)
    return [f"before {first}", f"{first} to {last}", f"after {last}"]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{round(value, 11) + 0.0:.4g}"
