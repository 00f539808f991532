"""The gate's statistics: for each, an estimate, a one-sided bound and a limit."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from churngate.metrics.probabilities import ECE_BINS, auc_with_error, brier, ece, largest_gap
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats

Status = Literal["pass", "fail", "inconclusive"]
# The status of a check, were the gate split so many times larger and its estimate the same.
Projection = Callable[[float], Status]

ALPHA = 0.05
CALIBRATION_LIMIT = 0.05
QUALITY_MARGIN = 0.02
SERVING_LIMIT = 1e-9
# K of a perfect model is the range of a random walk, whose mean is this many standard errors.
_K_NOISE = math.sqrt(8 / math.pi)
_GROWTH = [1.05**power for power in range(1, 190)]


@dataclass(frozen=True)
class Check:
    """One limit tested on the gate split. `rows_needed` is the number of gate rows that would settle it.

    `judged` names the model that it is about. `rule` is "drift" where the rule for rows in time order decided it.
    `outlook` is the status that those rows would give, if the estimate stayed the same.
    """

    name: str
    status: Status
    estimate: float
    bound: float
    limit: float
    rows_needed: int | None = None
    judged: str | None = None
    rule: str | None = None
    outlook: Status | None = None


def upper_share(share: float, size: float, alpha: float = ALPHA) -> float:
    """Return the Clopper-Pearson upper bound of a share seen in `size` independent rows.

    >>> round(upper_share(0.0, 100), 4)
    0.0295
    """
    return 1.0 if share >= 1 - 1e-12 else float(betaincinv(share * size + 1, size - share * size, 1 - alpha))


def lower_share(share: float, size: float, alpha: float = ALPHA) -> float:
    """Return the Clopper-Pearson lower bound."""
    return 1 - upper_share(1 - share, size, alpha)


def share_check(name: str, events: Flags, weights: RowWeights, limit: float, alpha: float = ALPHA) -> Check:
    """Check that a share of rows, such as those that flip, is at most `limit`."""
    share = min(weights.mean(events), 1.0)
    error = weights.standard_error(events)
    # Events that fall on the heavier rows carry less evidence than Kish's count says.
    size = min(weights.effective_size, share * (1 - share) / error**2) if error > 1e-12 else weights.effective_size

    def status(times: float) -> Status:
        lower = lower_share(share, size * times, alpha)
        return _status(upper_share(share, size * times, alpha) <= limit, lower > limit)

    return _settled(Check(name, status(1), share, upper_share(share, size, alpha), limit), status, weights)


def count_check(name: str, events: Flags, counts: Floats | None, limit: float) -> Check:
    """Check a share of the very rows that matter. It is a count, and so its own bound."""
    share = float(np.average(events, weights=counts))
    return Check(name, "pass" if share <= limit else "fail", share, share, limit)


def default_calibration_limit(size: float, rarer_share: float) -> float:
    """Return 0.05, widened to `2 / sqrt(n)` (at most 0.10) on few rows, and at most half the rarer class."""
    return min(max(CALIBRATION_LIMIT, min(0.10, 2 / math.sqrt(size))), rarer_share / 2)


def calibration_check(
    labels: Floats,
    probability: Floats,
    weights: RowWeights,
    limit: float | None = None,
    *,
    rarer_share: float | None = None,
    alpha: float = ALPHA,
    known: float | None = None,
) -> Check:
    """Check K against `limit`, or against the default limit for these rows. A `known` K saves sorting them."""
    k = largest_gap(labels, probability, weights.values) if known is None else known
    error = _residual_error(labels, probability, weights)
    rarer = rarer_share if rarer_share is not None else min(weights.mean(labels), weights.mean(1 - labels))
    z = float(ndtri(1 - alpha))
    # Noise inflates K, so failing takes more than passing: 2.5 standard errors at 95%.
    z_fail = z + 2.5 - float(ndtri(1 - ALPHA))

    def limit_at(times: float) -> float:
        return default_calibration_limit(weights.effective_size * times, rarer) if limit is None else limit

    def status(times: float) -> Status:
        s = error / math.sqrt(times)
        projected = k - min(k, _K_NOISE * error) * (1 - 1 / math.sqrt(times))
        # With one class in the rows the default limit is 0, which proves nothing against the model.
        return _status(projected + z * s <= limit_at(times), 0 < limit_at(times) < projected - z_fail * s)

    return _settled(Check("calibration", status(1), k, k + z * error, limit_at(1)), status, weights)


def limit_from_champion(labels: Floats, probability: Floats, champion: Floats, weights: RowWeights) -> float:
    """Return the limit on K's bound that a model meets when its K is at most a standard error above the champion's."""
    k = largest_gap(labels, champion, weights.values)
    return k + (1 + float(ndtri(1 - ALPHA))) * _residual_error(labels, probability, weights)


def quality_check(
    labels: Floats,
    probability: Floats,
    reference: Floats | None,
    weights: RowWeights,
    loss: float = 0.0,
    *,
    bound_only: bool = False,
) -> Check:
    """Check the paired difference in Brier score from a reference: at most `loss`, its bound within 2% more.

    With no reference, the model must be shown to beat the base rate, so its bound gets no margin. The rate is that of
    these very rows, which no other constant beats.
    """
    margin_share = 0.0 if reference is None else QUALITY_MARGIN
    reference = np.full(len(labels), weights.mean(labels)) if reference is None else reference
    differences = (labels - probability) ** 2 - (labels - reference) ** 2
    estimate = weights.mean(differences)
    # Few positives can hide the spread, so it is at least what the two models themselves expect.
    variance = np.maximum(probability * (1 - probability), reference * (1 - reference))
    error = max(weights.standard_error(differences), weights.worst_error(4 * (probability - reference) ** 2 * variance))
    reach = float(stdtrit(max(weights.effective_size - 1, 1), 1 - ALPHA)) * error
    limit = loss + margin_share * brier(labels, reference, weights)

    def status(times: float) -> Status:
        margin = reach / math.sqrt(times)
        return _status((bound_only or estimate <= loss) and estimate + margin < limit, estimate - margin > loss)

    rule = "drift" if status(1) == "pass" and estimate > loss else None
    return _settled(Check("quality", status(1), estimate, estimate + reach, limit, rule=rule), status, weights)


def ece_check(labels: Floats, probability: Floats, weights: RowWeights, limit: float) -> Check:
    """Check the binned calibration error, which noise inflates by up to `sqrt(bins)` standard errors."""
    estimate, error, z = (
        ece(labels, probability, weights),
        _residual_error(labels, probability, weights),
        float(ndtri(1 - ALPHA)),
    )

    def status(times: float) -> Status:
        s = error / math.sqrt(times)
        return _status(estimate + z * s <= limit, estimate - (z + math.sqrt(ECE_BINS)) * s > limit)

    return _settled(Check("ece", status(1), estimate, estimate + z * error, limit), status, weights)


def auc_check(labels: Floats, probability: Floats, weights: RowWeights, limit: float) -> Check:
    """Check that the AUC is at least `limit`; the bound is a lower one."""
    auc, error = auc_with_error(labels, probability, weights)
    if math.isnan(auc):
        return Check("auc", "inconclusive", auc, auc, limit)
    # The AUC is a share of pairs. It is bounded as a share of as many rows as would have its standard error,
    # which stays honest near 1, where the error vanishes: then the rarer class's rows are all that counts.
    rarer = min(weights.where(labels == label).effective_size for label in (0, 1))
    size = min(auc * (1 - auc) / error**2, 3 * rarer) if error > 1e-12 else rarer

    def status(times: float) -> Status:
        return _status(lower_share(auc, size * times) >= limit, upper_share(auc, size * times) < limit)

    return _settled(Check("auc", status(1), auc, lower_share(auc, size), limit), status, weights)


def serving_check(gated: Floats, served: Floats | None) -> Check:
    """Check that the logged model, loaded back, gives the probabilities that the gate judged."""
    gap = float(np.max(np.abs(gated - served))) if served is not None and gated.shape == served.shape else math.nan
    return Check("serving", "pass" if gap <= SERVING_LIMIT else "fail", gap, gap, SERVING_LIMIT)


def _residual_error(labels: Floats, probability: Floats, weights: RowWeights) -> float:
    return max(weights.worst_error((labels - probability) ** 2), weights.worst_error(probability * (1 - probability)))


def _status(inside: bool, outside: bool) -> Status:
    # Every comparison with NaN is false, so NaN never passes.
    return "pass" if inside else "fail" if outside else "inconclusive"


def _settled(check: Check, projection: Projection, weights: RowWeights) -> Check:
    """Add the number of rows that would settle an inconclusive check, if under ten thousand times today's."""
    if check.status != "inconclusive":
        return check
    at = bisect_left(_GROWTH, True, key=lambda times: projection(times) != "inconclusive")
    if at == len(_GROWTH):
        return check
    return replace(check, rows_needed=round_up(len(weights.values) * _GROWTH[at]), outlook=projection(_GROWTH[at]))


def round_up(number: float) -> int:
    """Round a count up to two significant digits.

    >>> round_up(1234.5)
    1300
    """
    step = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
