"""What a model's decisions come to: by the labels, or before they arrive by its calibrated probabilities."""

import numpy as np

from churngate.metrics.probabilities import list_metrics
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Rows

ASSUMES = (
    "The expected figures use no labels. They assume that the probabilities are still calibrated: that rows with the "
    "same values are as likely to be positive as they were in training. If that relation has changed, they are wrong, "
    "and only labels can show it."
)


def errs_more_than_expected(decision: Flags, labels: Floats, probability: Floats, weights: RowWeights) -> bool:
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
