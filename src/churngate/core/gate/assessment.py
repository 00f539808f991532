"""The gate: the one place where the gate split's labels are looked at.

It compares predictors on raw rows and knows nothing of their insides, so the churn that it measures is what is served.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from churngate.core.gate import checks, segments
from churngate.core.gate.checks import Check
from churngate.core.gate.limits import Limits
from churngate.core.gate.segments import Segment
from churngate.core.metrics.churn import churn_breakdown, churn_rate
from churngate.core.metrics.probabilities import summarise
from churngate.core.splitting.splits import Part, Splits
from churngate.model.columns import Column
from churngate.model.policy import Policy
from churngate.model.predictor import Predictions, Predictor


@dataclass(frozen=True, repr=False)
class Assessment:
    """What the gate rows show."""

    gate: Part
    candidate: Predictions
    checks: tuple[Check, ...]
    metrics: dict[str, dict[str, float]]
    churn: dict[str, float]
    profit: dict[str, dict[str, float]]
    segments: tuple[Segment, ...]
    champion_calibration: Check | None


def assess(
    splits: Splits,
    baseline: Predictor,
    candidate: Predictor,
    limits: Limits,
    segment_columns: Sequence[Column] = (),
    first: Predictions | None = None,
) -> Assessment:
    """Run every check but `serving`, which needs the stored model. `first` is from the first champion."""
    gate = splits.gate
    models = _predictions(gate, baseline, candidate)
    served = models.get("challenger", models["baseline"])
    metrics = {name: summarise(gate.labels, p.probability, p.decision, gate.weights) for name, p in models.items()}
    churn, champion_calibration = {}, None
    if gate.champion:
        # Churn on the training rows is only reported, so a sample of them will do.
        train = splits.train.sample
        for suffix, part, scored in [("", gate, models), ("_train", train, _predictions(train, baseline, candidate))]:
            for name, predictions in scored.items():
                share = part.weights.mean(predictions.decision != scored["champion"].decision)
                metrics[name] |= {f"churn{suffix}": share, f"churn_violation{suffix}": share - limits.max_churn}
        weights = gate.weights.values
        churn = churn_breakdown(
            gate.labels, champion=gate.champion.decision, challenger=served.decision, sample_weight=weights
        )
        if first:
            churn["against_first"] = churn_rate(
                champion=first.decision, challenger=served.decision, sample_weight=weights
            )
        champion_calibration = checks.calibration_check(
            gate.labels, gate.champion.probability, gate.weights, limits.max_calibration_error
        )
    by_segment = segments.measure(gate, segment_columns, served, limits)
    results = [*_churn_checks(splits, candidate, served, limits), *_label_checks(gate, served, limits)]
    if limits.gate_segments:
        results += segments.as_checks(by_segment, len(gate))
    money = _profits(candidate.policy, gate, served)
    return Assessment(gate, served, tuple(results), metrics, churn, money, tuple(by_segment), champion_calibration)


def _predictions(part: Part, baseline: Predictor, candidate: Predictor) -> dict[str, Predictions]:
    frame = part.frame
    unconstrained = baseline.score(frame)
    if part.champion is None:
        return {"baseline": unconstrained}
    challenger = unconstrained if candidate is baseline else candidate.score(frame)
    return {"champion": part.champion, "baseline": unconstrained, "challenger": challenger}


def _churn_checks(splits: Splits, candidate: Predictor, served: Predictions, limits: Limits) -> list[Check]:
    gate = splits.gate
    if gate.champion is None:
        return []
    flips = served.decision != gate.champion.decision
    results = [checks.share_check("churn", flips, gate.weights, limits.max_churn)]
    if splits.population and (people := splits.population[1]).champion:
        changed = candidate.score(people.frame).decision != people.champion.decision
        results.append(checks.share_check("population_churn", changed, people.weights, limits.max_churn))
    if limits.max_negative_flips is not None:
        negative = flips & (gate.champion.decision == gate.labels)
        results.append(checks.share_check("negative_flips", negative, gate.weights, limits.max_negative_flips))
    return results


def _label_checks(gate: Part, served: Predictions, limits: Limits) -> list[Check]:
    labels, probability, weights = gate.labels, served.probability, gate.weights
    reference = gate.champion.probability if gate.champion else None
    results = [
        checks.calibration_check(labels, probability, weights, limits.max_calibration_error),
        checks.quality_check(labels, probability, reference, weights, limits.max_brier_loss),
    ]
    if limits.max_ece is not None:
        results.append(checks.ece_check(labels, probability, weights, limits.max_ece))
    if limits.min_auc is not None:
        results.append(checks.auc_check(labels, probability, weights, limits.min_auc))
    if limits.max_error is not None:
        results.append(checks.share_check("error", served.decision != labels, weights, limits.max_error))
    return results


def _profits(policy: Policy, gate: Part, served: Predictions) -> dict[str, dict[str, float]]:
    if not policy.value:
        return {}
    acting = {"raw": policy.decide(served.raw, gate.rows)}
    acting |= {"calibrated": served.decision} | ({"champion": gate.champion.decision} if gate.champion else {})
    return {
        name: {
            "offers": len(gate) * gate.weights.mean(decision),
            "profit": len(gate) * gate.weights.mean(policy.profit(gate.rows, gate.labels, decision)),
        }
        for name, decision in acting.items()
    }
