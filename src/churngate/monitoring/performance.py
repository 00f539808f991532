"""What a model's decisions come to: by the labels, or before they arrive by its calibrated probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from churngate.gating.checks.calibration import calibration_check
from churngate.gating.result import CheckResult, status_of
from churngate.metrics.probabilities import list_metrics
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Rows
from churngate.monitoring.rates import Rate, check_rates

ASSUMES = (
    "The expected figures use no labels. They assume that the probabilities are still calibrated: that rows with the "
    "same values are as likely to be positive as they were in training. If that relation has changed, they are wrong, "
    "and only labels can show it."
)


@dataclass(frozen=True)
class Outcomes:
    """How decisions turned out on rows with labels, beside what was `expected` of them.

    `calibration` has K's figures, and the worst status of K and the `rates`. Its `rule` is "rates" where they gave it.
    """

    expected: dict[str, float]
    observed: dict[str, float]
    calibration: CheckResult
    rates: list[Rate]
    errs_more_than_expected: bool


def outcomes(
    policy: Policy,
    rows: Rows,
    served: Predictions,
    labels: Floats,
    weights: RowWeights,
    total: float,
    limit: float | None = None,
    called: str = "rows",
) -> Outcomes:
    """Judge what was served to some labelled rows, such as one period's, which count as `total`.

    A `limit` on K is the user's, so no smaller gap in a rate fails either.
    """
    # With `pin`, a held row's served probability says nothing of its risk.
    risk, k = served.calibrated, calibration_check(labels, served.probability, weights, limit)
    rates = check_rates(labels, risk, weights, limit, called)
    statuses = {k.status, *(rate.status for rate in rates)}
    status = status_of(statuses == {"pass"}, "fail" in statuses)
    return Outcomes(
        expected=performance(policy, rows, served.decision, risk, weights, total),
        observed=performance(policy, rows, served.decision, labels, weights, total),
        calibration=k
        if status == k.status
        else replace(k, status=status, rule="rates", rows_needed=None, outlook=None),
        rates=rates,
        errs_more_than_expected=_errs_more_than_expected(served.decision, labels, risk, weights),
    )


def _errs_more_than_expected(decision: Flags, labels: Floats, probability: Floats, weights: RowWeights) -> bool:
    """Tell whether the real error is above the expected one by a fifth, and by three standard errors."""
    expected = weights.mean(np.abs(decision - probability))
    excess = weights.mean(np.abs(decision - labels)) - expected
    return excess > max(expected / 5, 3 * weights.worst_error(probability * (1 - probability)))


def performance(
    policy: Policy, rows: Rows, decision: Flags, outcome: Floats, weights: RowWeights, total: float
) -> dict[str, float]:
    """Return the results of decisions on rows that count as `total`, where each `outcome` is a label or a probability.

    Every sum here is linear in the outcome, so a calibrated probability in the label's place gives its expected value.

    >>> from churngate.model.policies.kinds import DEFAULT_POLICY
    >>> decision, probability = np.array([True, False]), np.array([0.75, 0.25])
    >>> found = performance(DEFAULT_POLICY, Rows({}, 2), decision, probability, RowWeights.uniform(2), 2)
    >>> found["error"], found["precision"], found["recall"]
    (0.25, 0.75, 0.75)
    """
    listed = list_metrics(outcome, decision, weights)
    found = {"positive_rate": weights.mean(outcome), "error": weights.mean(np.abs(decision - outcome))}
    found |= {key: listed[key] for key in ("flagged", "precision", "recall")}
    if policy.value:
        found["value_at_risk"] = total * weights.mean(np.nan_to_num(outcome * policy.value.of(rows)))
        found["profit"] = total * weights.mean(policy.profit(rows, outcome, decision))
    return found
