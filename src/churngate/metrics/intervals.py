"""95% intervals for a share, and for differences and ratios of shares, where an id's rows depend on each other.

A small control group with few positives seems to have little spread just when it is furthest off, so an estimate plus
or minus two standard errors misses too often. Each share gets Wilson's interval instead, and those are combined by the
method of variance estimates recovery (MOVER). With one row for each id, a difference then has Newcombe's interval.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from churngate.model.reading.cells import Floats, Indices

_LEVEL = 0.975
_Z = float(ndtri(_LEVEL))


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float

    def scaled(self, factor: float, less: float = 0.0) -> "Interval":
        """Return it times a `factor` that is not negative, `less` a known amount."""
        return Interval(*(float(factor * value - less) for value in (self.estimate, self.low, self.high)))


@dataclass(frozen=True, repr=False)
class Estimate:
    """A `value` whose interval reaches so far `below` and `above` it. `errors` has each id's part in its error."""

    value: float
    below: float
    above: float
    errors: Floats

    @classmethod
    def share(cls, events: Floats, weights: Floats, ids: Indices, most_rows: float = np.inf) -> "Estimate":
        """Return the weighted share of rows with an event, taken to be worth `most_rows` independent rows at most.

        >>> found = Estimate.share(np.zeros(100), np.ones(100), np.arange(100))
        >>> found.value, round(found.above, 3)
        (0.0, 0.037)
        """
        weights = weights / weights.sum()
        share = float(np.clip(weights @ events, 0, 1))
        errors, spread = np.bincount(ids, weights * (events - share)).astype(np.float64), share * (1 - share)
        by_id = np.bincount(ids, weights)
        # Where all rows agree, nothing shows how far an id's rows go together, so each id counts once.
        size = spread / max(float(errors @ errors), 1e-300) if spread > 1e-12 else 1 / float(by_id @ by_id)
        # Korn and Graubard's allowance for a variance that was estimated from few ids.
        rows, groups = (float(stdtrit(max(np.count_nonzero(one) - 1, 1), _LEVEL)) for one in (weights, by_id))
        size = min(size * (rows / groups) ** 2, 1 / float(weights @ weights), most_rows)
        centre = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
        reach = _Z * math.sqrt(spread / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
        return cls(share, max(share - centre + reach, 0.0), max(centre + reach - share, 0.0), errors)

    @property
    def interval(self) -> Interval:
        """The value and its limits."""
        return Interval(self.value, float(self.value - self.below), float(self.value + self.above))

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference."""
        together = self._correlation(other)
        below, above = (
            np.sqrt(max(own**2 + theirs**2 - 2 * together * own * theirs, 0))
            for own, theirs in ((self.below, other.above), (self.above, other.below))
        )
        return Estimate(self.value - other.value, below, above, self.errors - other.errors)

    def over(self, other: "Estimate") -> Interval:
        """Return the ratio of two amounts that cannot be negative. It has no upper limit if `other` may be 0."""
        top, bottom, together = max(self.value, 0.0), max(other.value, 0.0), self._correlation(other)
        low = float(lowest_ratio(top, self.below, bottom, other.above, together))
        inverse = float(lowest_ratio(bottom, other.below, top, self.above, together))
        return Interval(top / bottom if bottom else np.nan, low, 1 / inverse if inverse else np.inf)

    def _correlation(self, other: "Estimate") -> float:
        """Return the correlation less its standard error: it narrows an interval, and a few ids can overstate it."""
        products = self.errors * other.errors
        scale = np.linalg.norm(self.errors) * np.linalg.norm(other.errors)
        return max(float((products.sum() - np.linalg.norm(products)) / scale), -1.0) if scale > 1e-18 else 0.0


def lowest_ratio(top: Any, below: Any, bottom: Any, above: Any, correlation: float = 0.0) -> Floats:
    """Return the lower limit of `top / bottom`, whose own limits are so far `below` the one and `above` the other.

    It is the ratio r at which the lower limit of `top - r * bottom` is 0, so it solves a quadratic. Arrays broadcast.

    >>> float(lowest_ratio(0.4, 0.1, 0.5, 0.0).round(3))
    0.6
    """
    square, linear, constant = bottom**2 - above**2, top * bottom - correlation * below * above, top**2 - below**2
    root = linear + np.sqrt(np.maximum(linear**2 - square * constant, 0))
    return np.divide(constant, root, out=np.zeros(np.shape(root)), where=(constant > 1e-15) & (root > 0))
