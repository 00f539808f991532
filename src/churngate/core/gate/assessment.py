"""The gate: the one place where the gate split's labels are looked at."""

from dataclasses import dataclass

import numpy as np

from churngate.config import Settings
from churngate.core.data.dataset import Dataset
from churngate.core.data.money import profit
from churngate.core.gate import checks, segments
from churngate.core.gate.checks import Check
from churngate.core.gate.segments import Segment
from churngate.core.metrics.churn import churn_breakdown, churn_rate
from churngate.core.metrics.probabilities import summarise
from churngate.core.splitting.splits import Part, Scored, Splits
from churngate.core.stability.challenger import Candidate
from churngate.model.cells import Floats
from churngate.model.scoring import Model, Scorer, calibrated, chain_probability

# Churn on the training rows is only reported, so a sample of them will do.
_TRAIN_SAMPLE = 50_000


@dataclass(frozen=True, repr=False)
class Assessment:
    """What the gate rows show. `raw` and `candidate` are its scores before and after calibration."""

    gate: Part
    raw: Floats
    candidate: Scored
    checks: tuple[Check, ...]
    metrics: dict[str, dict[str, float]]
    churn: dict[str, float]
    profit: dict[str, dict[str, float]]
    segments: tuple[Segment, ...]
    champion_calibration: Check | None


def assess(
    dataset: Dataset,
    splits: Splits,
    baseline: Scorer,
    candidate: Candidate,
    settings: Settings,
    first: Scored | None = None,
) -> Assessment:
    """Run every check but `serving`, which needs the logged model. `first` is the first champion's scoring."""
    gate, model = splits.gate, candidate.model
    raw, plain, served = _score(gate, baseline, model)
    models = {"champion": gate.champion, "baseline": plain, "challenger": served if gate.champion else None}
    metrics = {
        name: summarise(gate.labels, scored.probability, scored.decision, gate.weights)
        for name, scored in models.items()
        if scored
    }
    churn, champion_calibration = {}, None
    if gate.champion:
        train = splits.train.head(_TRAIN_SAMPLE)
        _add_churn(metrics, "", gate, plain, served, settings.max_churn)
        _add_churn(metrics, "_train", train, *_score(train, baseline, model)[1:], settings.max_churn)
        weights = gate.weights.values
        churn = churn_breakdown(
            gate.labels, champion=gate.champion.decision, challenger=served.decision, sample_weight=weights
        )
        if first:
            churn["against_first"] = churn_rate(
                champion=first.decision, challenger=served.decision, sample_weight=weights
            )
        champion_calibration = checks.calibration_check(
            gate.labels, gate.champion.probability, gate.weights, settings.max_calibration_error
        )
    by_segment = segments.measure(gate, dataset.segments, served, settings)
    results = [*_churn_checks(splits, model, served, settings), *_label_checks(splits, served, settings)]
    if settings.gate_segments:
        results += segments.as_checks(by_segment, len(gate.labels))
    acting = {"raw": Scored.at(raw, gate.thresholds), "calibrated": served, "champion": gate.champion}
    money = {name: _profit(model, gate, scored) for name, scored in acting.items() if scored and model.policy.value}
    return Assessment(gate, raw, served, tuple(results), metrics, churn, money, tuple(by_segment), champion_calibration)


def _score(part: Part, baseline: Scorer, model: Model) -> tuple[Floats, Scored, Scored]:
    """Return the candidate's raw scores, the baseline's scoring and the candidate's."""
    scorer = model.links[0].scorer
    raw = scorer.scores(part.rows)
    own = calibrated(scorer.calibration, raw)
    plain = own if scorer is baseline else baseline.probability(part.rows)
    return (
        raw,
        Scored.at(plain, part.thresholds),
        Scored.at(chain_probability(model.links, part.rows, own), part.thresholds),
    )


def _add_churn(
    metrics: dict[str, dict[str, float]],
    suffix: str,
    part: Part,
    plain: Scored,
    served: Scored,
    budget: float,
) -> None:
    assert part.champion is not None
    for name, scored in [("champion", part.champion), ("baseline", plain), ("challenger", served)]:
        churn = part.weights.mean(scored.decision != part.champion.decision)
        metrics[name] |= {f"churn{suffix}": churn, f"churn_violation{suffix}": churn - budget}


def _churn_checks(splits: Splits, model: Model, served: Scored, settings: Settings) -> list[Check]:
    gate = splits.gate
    if gate.champion is None:
        return []
    flips = served.decision != gate.champion.decision
    results = [checks.share_check("churn", flips, gate.weights, settings.max_churn)]
    if splits.population and (people := splits.population[1]).champion:
        decided = chain_probability(model.links, people.rows) >= people.thresholds
        results.append(
            checks.share_check(
                "population_churn", decided != people.champion.decision, people.weights, settings.max_churn
            )
        )
    if settings.max_negative_flips is not None:
        negative = flips & (gate.champion.decision == gate.labels)
        results.append(checks.share_check("negative_flips", negative, gate.weights, settings.max_negative_flips))
    return results


def _label_checks(splits: Splits, served: Scored, settings: Settings) -> list[Check]:
    gate, probability = splits.gate, served.probability
    base_rate = np.full(len(gate.labels), splits.train.weights.mean(splits.train.labels))
    reference = gate.champion.probability if gate.champion else base_rate
    results = [
        checks.calibration_check(gate.labels, probability, gate.weights, settings.max_calibration_error),
        checks.quality_check(gate.labels, probability, reference, gate.weights, settings.max_brier_loss),
    ]
    if settings.max_ece is not None:
        results.append(checks.ece_check(gate.labels, probability, gate.weights, settings.max_ece))
    if settings.min_auc is not None:
        results.append(checks.auc_check(gate.labels, probability, gate.weights, settings.min_auc))
    if settings.max_error is not None:
        results.append(checks.share_check("error", served.decision != gate.labels, gate.weights, settings.max_error))
    return results


def _profit(model: Model, gate: Part, scored: Scored) -> dict[str, float]:
    rows = len(gate.labels)
    earned = profit(model.policy, gate.rows, gate.labels, scored.decision)
    return {"offers": rows * gate.weights.mean(scored.decision), "profit": rows * gate.weights.mean(earned)}
