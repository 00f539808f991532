"""What a retrain's budget costs: the plain retrain's figures, the backlog and the profit. None decides the outcome."""

from dataclasses import replace

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.gating.assessment import Assessment, flip_rates
from churngate.metrics.probabilities import summarise
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.training.stability.challenger import Candidate

_TRAINING_ROWS = 10_000


def with_costs(found: Assessment, train: Part, final: Candidate, judged: Candidate, max_churn: float) -> Assessment:
    """Add them to what the gate found. `judged` is the `final` candidate itself, or else its rehearsal."""
    gate, rows, policy = found.gate, found.churn_rows, found.policy
    found = replace(found, backlog=_backlog(rows, found.served, policy), profit=_profits(policy, gate, found.judged))
    if not (gate.champion and rows.champion):
        return found
    plain = found.judged if judged.model is judged.baseline else gate.score(judged.baseline)
    metrics = {
        "champion": dict(found.metrics["champion"]),
        "baseline": summarise(gate.labels, plain.probability, plain.decision, gate.weights),
        "challenger": dict(found.metrics["challenger"]),
    }
    if rows is not gate or judged is not final:
        plain = found.served if final.model is final.baseline else rows.score(final.baseline)
    # Churn on the training rows is only reported, so a sample will do. A split is in order of hash.
    sample = train.take(np.arange(min(len(train), _TRAINING_ROWS)))
    assert sample.champion is not None
    plain_on_train = sample.score(final.baseline)
    scored = {
        "champion": (rows.champion, sample.champion),
        "baseline": (plain, plain_on_train),
        "challenger": (found.served, plain_on_train if final.model is final.baseline else sample.score(final.model)),
    }
    for model, (on_rows, on_train) in scored.items():
        rates, churn_train = flip_rates(rows, on_rows), flip_rates(sample, on_train)["churn"]
        metrics[model] |= {
            "churn": rates["churn"],
            "churn_violation": rates["churn"] - max_churn,
            "churn_train": churn_train,
            "churn_violation_train": churn_train - max_churn,
            "turnover": rates["turnover"],
        }
    return replace(found, metrics=metrics, plain=plain)


def _backlog(part: Part, served: Predictions, policy: Policy) -> dict[str, float]:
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


def _profits(policy: Policy, gate: Part, judged: Predictions) -> dict[str, dict[str, float]]:
    if not policy.value:
        return {}
    acting = {"raw": policy.is_yes(policy.decide(judged.raw, gate.rows)), "calibrated": judged.decision}
    if gate.among and policy.ranks_rows:
        # These rows are only some of those that a list is taken from, so they cannot be ranked again.
        del acting["raw"]
    acting |= {"champion": gate.champion.decision} if gate.champion else {}
    return {
        name: {
            "offers": gate.total * gate.weights.mean(decision),
            "profit": gate.total * gate.weights.mean(policy.profit(gate.rows, gate.labels, decision)),
        }
        for name, decision in acting.items()
    }
