"""Calibration: whether the probabilities are true, by K, the largest gap over any range of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scipy.special import ndtri

from churngate.config import Settings
from churngate.gating.advice import Advice
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, Status, residual_error, settled, status_of
from churngate.gating.segments import Members
from churngate.metrics.bounds import ALPHA
from churngate.metrics.probabilities import largest_gap
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats

USUAL_LIMIT = 0.05
# K of a perfect model is the range of a random walk, whose mean is this many standard errors.
_K_NOISE = math.sqrt(8 / math.pi)


class Calibration(Check):
    name, setting, metric, symbol, unit = "calibration", "max_calibration_error", "k", "K", ".3f"
    is_headline = True
    question = "Are the probabilities true?"
    meaning = (
        "The calibration error K is the largest gap between predicted and actual positives, over any range of "
        "probabilities, as a share of all rows. 0 is perfect."
    )
    finding = "{its} calibration error is {estimate}, against a limit of {limit}"
    claim = "{its} probabilities can be trusted"
    fault = "{its} probabilities are too far from what really happens"

    def limit(self, evidence: Evidence) -> float:
        return evidence.settings.max_calibration_error or USUAL_LIMIT

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        """Unless the user has given a limit, adapt the usual one to the rows."""
        rows, given, k = evidence.rows, evidence.settings.max_calibration_error, evidence.metrics.get("k")
        scored = rows.labels, evidence.probability, rows.weights
        result = calibration_check(*scored, given, known=k)
        if result.passed or not rows.champion:
            return result
        champions, detail = largest_gap(rows.labels, rows.champion.probability, rows.weights.values), None
        if min(champions, result.estimate) > result.limit > 0:
            which = "the usual" if given is None else "your"
            detail = (
                f"Both models miss {which} calibration limit of {result.limit:.3f}: the champion's error is "
                f"{champions:.3f}, and the new model's {result.estimate:.3f}. Do not read their probabilities as rates."
            )
        if given is not None or not evidence.splits.in_time:
            return replace(result, detail=detail)
        # Under drift no model stays inside a fixed limit, and a gate that insists on one keeps the stalest model.
        # So K may then be up to a standard error above the champion's.
        eased = champions + (1 + float(ndtri(1 - ALPHA))) * residual_error(*scored)
        return replace(calibration_check(*scored, max(result.limit, eased), known=k), rule="drift", detail=detail)

    def in_segments(self, evidence: Evidence) -> list[CheckResult]:
        rows, limit = evidence.rows, evidence.settings.max_calibration_error
        return calibration_by_segment(rows.labels, evidence.probability, rows.weights, evidence.segments, limit)

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        advice = context.left_to_a_person(cause)
        if context.in_time and not context.has_champion:
            return replace(advice, step=f"Under drift a first model may never pass this. {advice.step}")
        return advice

    def cautions(self, result: CheckResult) -> Iterator[str]:
        if result.detail:
            yield result.detail

    def notes(self, result: CheckResult, settings: Settings) -> Iterator[str]:
        if result.rule:
            yield (
                "in time order, calibration need only be no worse than the champion's on the same rows, within a "
                "standard error; --max-calibration-error sets a fixed limit"
            )
        elif settings.max_calibration_error is None and round(result.limit, 3) != USUAL_LIMIT:
            cause = "there are few gate rows" if result.limit > USUAL_LIMIT else "one class is rare"
            yield f"the calibration limit is {result.limit:.3f} instead of {USUAL_LIMIT}, because {cause}"


def default_calibration_limit(size: float, rarer_share: float) -> float:
    """Return 0.05, widened to `2 / sqrt(n)` (at most 0.10) on few rows, and at most half the rarer class."""
    return min(max(USUAL_LIMIT, min(0.10, 2 / math.sqrt(size))), rarer_share / 2)


def calibration_by_segment(
    labels: Floats, probability: Floats, weights: RowWeights, segments: Sequence[Members], limit: float | None
) -> list[CheckResult]:
    """Check K in each segment. They share the risk, and the default limit goes by the rarer class among all rows."""
    rate = weights.mean(labels)
    return [
        calibration_check(
            labels[one.chosen],
            probability[one.chosen],
            weights.where(one.chosen),
            limit,
            rarer_share=min(rate, 1 - rate),
            alpha=ALPHA / len(segments),
        )
        for one in segments
    ]


def calibration_check(
    labels: Floats,
    probability: Floats,
    weights: RowWeights,
    limit: float | None = None,
    *,
    rarer_share: float | None = None,
    alpha: float = ALPHA,
    known: float | None = None,
) -> CheckResult:
    """Check K against `limit`, or against the default limit for these rows. A `known` K saves sorting them."""
    k = largest_gap(labels, probability, weights.values) if known is None else known
    error = residual_error(labels, probability, weights)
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
        return status_of(projected + z * s <= limit_at(times), 0 < limit_at(times) < projected - z_fail * s)

    return settled(CheckResult("calibration", status(1), k, k + z * error, limit_at(1)), status, weights)
