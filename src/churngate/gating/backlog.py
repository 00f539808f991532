"""The backlog: the decisions that a model still holds against its own probabilities, and what that costs."""

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions


def backlog(part: Part, served: Predictions, policy: Policy) -> dict[str, float]:
    """Return the share of rows held, and the cost that the calibrated probabilities expect. No label is used."""
    probability, weights, held = served.calibrated, part.weights, served.held
    unheld = policy.is_yes(policy.decide(probability, part.rows))
    wrong, wrong_unheld = (np.where(decision, 1 - probability, probability) for decision in (served.decision, unheld))
    gaps = np.abs(served.probability - probability)
    found = {
        "rows": len(part),
        "held": weights.mean(held),
        "error": weights.mean(wrong - wrong_unheld),
        "pinned": weights.mean(gaps > 0),
        "pinned_gap": float(np.mean(gaps[gaps > 0])) if gaps.any() else 0.0,
    }
    if policy.value:
        lost = policy.profit(part.rows, probability, unheld) - policy.profit(part.rows, probability, served.decision)
        found["profit"] = part.total * weights.mean(lost)
    return found
