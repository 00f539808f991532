"""Whether as many rows turned out positive as the probabilities said: of all rows, and at either end of the ranking.

K is a gap as a share of all rows, so with a rare class or a weak model it stays small however wrong they are. Odds have
no such scale. A rate that has moved shows in all rows, and a relation that has faded shows at the ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from churngate.gating.result import Status, status_of
from churngate.metrics.bounds import lower_share, upper_share
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats

# Real odds within this factor of the expected ones are harmless, however many rows prove the gap.
HARMLESS = 1.3
# A sound model is itself a little off, by this factor. So luck is ruled out only beyond that.
_USUAL = 1.1
# So is a gap that comes to under this share of the rarer class, as 0.2% for 0.1% may among the safest rows.
_NEGLIGIBLE = 0.05
# How often luck may put a rate past the usual factor, over all the groups and both directions.
_CHANCE = 0.002


@dataclass(frozen=True)
class Rate:
    """The expected and the real positive rate of a `group` of `rows`. It passes from `low` to `high`.

    Outside those it fails, or is inconclusive where that may be luck.
    """

    group: str
    rows: int
    expected: float
    observed: float
    low: float
    high: float
    status: Status

    def __str__(self) -> str:
        return f"{self.observed:.1%} of {self.group} were positive, against {self.expected:.1%} expected"


def check_rates(
    labels: Floats, probability: Floats, weights: RowWeights, allowed: float | None = None, called: str = "rows"
) -> list[Rate]:
    """Compare the rates in each group. A gap of up to `allowed`, as a share of all rows, does not fail.

    The groups' names say what the rows are `called`.

    >>> labels = np.repeat([1.0, 0.0], [132, 1868])
    >>> [(str(rate), rate.status) for rate in check_rates(labels, np.full(2000, 0.044), RowWeights.uniform(2000))]
    [('6.6% of all rows were positive, against 4.4% expected', 'fail')]
    """
    mean, groups, found = weights.mean(probability), dict(_groups(probability, weights, called)), []
    alpha = _CHANCE / (2 * len(groups))
    for name, chosen in groups.items():
        own, share = weights.where(chosen), weights.mean(chosen)
        expected, observed = own.mean(probability[chosen]), min(own.mean(labels[chosen]), 1.0)
        least = _NEGLIGIBLE * min(mean, 1 - mean) / share
        low = max(0.0, min(_times(expected, 1 / HARMLESS), expected - least))
        high = min(1.0, max(_times(expected, HARMLESS), expected + least))
        size = own.independent_rows(labels[chosen])
        is_too_many = lower_share(observed, size, alpha) > _times(expected, _USUAL)
        is_too_few = are_too_few(labels[chosen], probability[chosen], own, alpha)
        is_allowed = allowed is not None and abs(observed - expected) * share <= allowed
        status = status_of(low <= observed <= high, (is_too_many or is_too_few) and not is_allowed)
        found.append(Rate(name, int(chosen.sum()), expected, observed, low, high, status))
    return found


def are_too_few(labels: Floats, probability: Floats, weights: RowWeights, alpha: float) -> bool:
    """Tell whether there are fewer positives than a sound model and luck explain, but for a chance of `alpha`."""
    most = upper_share(min(weights.mean(labels), 1.0), weights.independent_rows(labels), alpha)
    return most < _times(weights.mean(probability), 1 / _USUAL)


def _groups(probability: Floats, weights: RowWeights, called: str) -> Iterator[tuple[str, Flags]]:
    """Yield each different group, with its words. They are chosen without the labels."""
    yield f"all {called}", np.ones(len(probability), dtype=bool)
    above = probability > weights.mean(probability)
    if above.any() and not above.all():
        yield f"the {called} rated below average", ~above
        yield f"the {called} rated above average", above
        top = probability > np.quantile(probability, 0.9, weights=weights.values, method="inverted_cdf")
        if 0 < top.sum() < above.sum():
            yield "the highest-rated tenth" + ("" if called == "rows" else f" of {called}"), top


def _times(rate: float, factor: float) -> float:
    """Return the rate whose odds are so many times those of another."""
    return float(expit(logit(np.clip(rate, 0, 1)) + np.log(factor)))
