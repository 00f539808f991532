"""Find values such as 9999-12-31 or -999, which stand for "none" far away from a column's real ones."""

import numpy as np

from churngate.model.reading.cells import Floats

# So many different values at either end may be placeholders, if they lie this many ranges away from the rest.
_MOST, _RANGES = 3, 5.0
_FEWEST_OTHERS = 15


def usual_range(values: Floats) -> tuple[float, ...]:
    """Return limits that keep the real values in and the placeholders out; nothing where there are none.

    >>> usual_range(np.array([*range(100), 9999.0, np.nan]))[1]
    5049.0
    >>> usual_range(np.arange(100.0))
    ()
    """
    ordered = np.unique(values[~np.isnan(values)]) / 2  # Halved, so that no difference overflows.
    if len(ordered) < _FEWEST_OTHERS + 1:
        return ()
    gaps, last = np.diff(ordered), len(ordered) - 1
    for below, above in sorted(np.ndindex(_MOST + 1, _MOST + 1), key=sum, reverse=True)[:-1]:
        low, high = ordered[below], ordered[last - above]
        far = (high - low) * _RANGES
        if (not below or gaps[below - 1] > far) and (not above or gaps[last - above] > far):
            largest = float(np.finfo(np.float64).max)
            return (
                float(ordered[below - 1] + low) if below else -largest,
                float(ordered[last - above + 1] + high) if above else largest,
            )
    return ()
