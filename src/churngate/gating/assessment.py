"""The gate. It compares predictors on raw rows and knows nothing of their insides, so it measures what is served."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from churngate.data.splitting.splits import Part, Splits
from churngate.gating import checks
from churngate.gating.backlog import backlog
from churngate.gating.checks import ALPHA, Check
from churngate.gating.flips import churn_checks, flips_of, negative_flip_checks
from churngate.gating.limits import Limits
from churngate.gating.outcomes import band_rates, migration
from churngate.gating.segments import Segment, Segments
from churngate.gating.turnover import turnover
from churngate.metrics.probabilities import summarise
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.columns import Column


@dataclass(frozen=True, repr=False)
class Contender:
    """A candidate, and the plain retrain behind it. `alpha` is lower where it is one of many that the gate rows saw."""

    candidate: Predictor
    baseline: Predictor
    alpha: float = ALPHA

    def score(self, part: Part) -> dict[str, Predictions]:
        """Return each model's predictions, the candidate's last. With no champion the baseline is the candidate."""
        unconstrained = part.score(self.baseline)
        if part.champion is None:
            return {"baseline": unconstrained}
        challenger = unconstrained if self.candidate is self.baseline else part.score(self.candidate)
        return {"champion": part.champion, "baseline": unconstrained, "challenger": challenger}


@dataclass(frozen=True, repr=False)
class Assessment:
    """What the gate found. `judged` is what the label checks saw, and `served` is the candidate on the churn rows."""

    gate: Part
    judged: Predictions
    served: Predictions
    checks: tuple[Check, ...]
    metrics: dict[str, dict[str, float]]
    churn: dict[str, float]
    backlog: dict[str, float]
    profit: dict[str, dict[str, float]]
    segments: tuple[Segment, ...]
    champion_calibration: Check | None
    policy: Policy
    bands: dict[str, Any]
    policy_change: dict[str, float] = field(default_factory=dict)


def assess(
    splits: Splits,
    final: Contender,
    rehearsal: Contender | None,
    limits: Limits,
    segment_columns: Sequence[Column] = (),
    first: Predictions | None = None,
) -> Assessment:
    """Run every check but `serving`, which needs the stored model. `first` is the first champion on the churn rows.

    Where the `final` models have learnt from the gate rows, the checks that use labels judge the `rehearsal` instead.
    """
    gate, segments = splits.gate, Segments(splits.gate, segment_columns, limits)
    name = "challenger" if gate.champion else "baseline"
    on_gate = final.score(gate)
    on_population = final.score(splits.population) if splits.population else {}
    on_churn_rows = on_gate if splits.churn_rows is gate else on_population
    labelled = rehearsal.score(gate) if rehearsal else on_gate
    judged, served = labelled[name], on_churn_rows[name]
    metrics = _summaries(gate, labelled)
    calibration = segments.calibration(judged.probability)
    with_labels = [*_label_checks(splits, judged, metrics[name]["k"], limits), *segments.gated(calibration)]
    without_labels, segment_churn, churn, champion_calibration = [], [], {}, None
    if gate.champion:
        decisions = [scored[name].action for scored in (on_gate, on_population) if scored]
        without_labels = churn_checks(splits, decisions, segments, limits, final.alpha)
        with_labels[:0] = negative_flip_checks(gate, judged.decision, limits, (rehearsal or final).alpha)
        segment_churn = segments.churn(flips_of(gate, decisions[0]), final.alpha)
        churn = _by_direction(splits.churn_rows, served) | _by_merit(gate, judged)
        if first:
            churn["against_first"] = splits.churn_rows.weights.mean(served.differs_from(first))
        # Churn on the training rows is only reported, so a sample of them will do.
        train = splits.train.sample
        for suffix, part, scored in [("", splits.churn_rows, on_churn_rows), ("_train", train, final.score(train))]:
            for key, predictions in scored.items():
                share = part.weights.mean(flips_of(part, predictions.action))
                metrics[key] |= {f"churn{suffix}": share, f"churn_violation{suffix}": share - limits.max_churn}
        for key, predictions in on_churn_rows.items():
            metrics[key]["turnover"] = _by_direction(splits.churn_rows, predictions)["turnover"]
        champion_calibration = checks.calibration_check(
            gate.labels, gate.champion.probability, gate.weights, limits.max_calibration_error
        )
    results = [replace(check, judged=name) for check in without_labels]
    results += [replace(check, judged="rehearsal" if rehearsal else name) for check in with_labels]
    policy = final.candidate.policy
    return Assessment(
        gate=gate,
        judged=judged,
        served=served,
        checks=tuple(sorted(results, key=lambda check: "[" in check.name)),
        metrics=metrics,
        churn=churn,
        backlog=backlog(splits.churn_rows, served, policy),
        profit=_profits(policy, gate, judged),
        segments=segments.results(calibration, segment_churn),
        champion_calibration=champion_calibration,
        policy=policy,
        bands=_bands(policy, gate, judged, splits.churn_rows, served),
    )


def compare(
    rows: Part, labelled: Part | None, new: Predictor, limits: Limits, segment_columns: Sequence[Column] = ()
) -> Assessment:
    """Check a predictor against the rows' champion: churn on all `rows`, and the rest on the `labelled` ones."""
    assert rows.champion is not None
    judged = served = rows.score(new)
    segments, results = Segments(rows, segment_columns, limits), tuple[Segment, ...]()
    found = churn_checks(Splits(rows, rows), [served.action], segments, limits)
    churn, metrics = _by_direction(rows, served), {"champion": dict[str, float](), "challenger": {}}
    if labelled and labelled.champion:
        if labelled is not rows:
            judged, segments = labelled.score(new), Segments(labelled, segment_columns, limits)
        metrics = _summaries(labelled, {"champion": labelled.champion, "challenger": judged})
        calibration = segments.calibration(judged.probability)
        found += negative_flip_checks(labelled, judged.decision, limits)
        found += [
            *_label_checks(Splits(labelled, labelled), judged, metrics["challenger"]["k"], limits),
            *segments.gated(calibration),
        ]
        results = segments.results(calibration, segments.churn(flips_of(labelled, judged.action)))
        churn |= _by_merit(labelled, judged)
    metrics["challenger"] |= {key: churn[key] for key in ("churn", "turnover")}
    bands = _bands(new.policy, labelled or rows, judged, rows, served)
    ordered = sorted((replace(check, judged="challenger") for check in found), key=lambda check: "[" in check.name)
    return Assessment(
        labelled or rows, judged, served, tuple(ordered), metrics, churn, {}, {}, results, None, new.policy, bands
    )


def _summaries(gate: Part, scored: dict[str, Predictions]) -> dict[str, dict[str, float]]:
    """Return each model's metrics. Most of the work is sorting, which threads can do side by side."""
    with ThreadPoolExecutor() as pool:
        found = pool.map(
            lambda own: summarise(gate.labels, own.probability, own.decision, gate.weights), scored.values()
        )
        return dict(zip(scored, found, strict=True))


def _by_direction(rows: Part, served: Predictions) -> dict[str, float]:
    champion = rows.champion
    assert champion is not None
    return {
        "churn": rows.weights.mean(flips_of(rows, served.action)),
        "to_positive": rows.weights.mean(served.is_above(champion)),
        "to_negative": rows.weights.mean(champion.is_above(served)),
        "turnover": turnover(champion.decision, served.decision, rows.weights),
    }


def _by_merit(gate: Part, judged: Predictions) -> dict[str, float]:
    assert gate.champion is not None
    flips, right = judged.decision != gate.champion.decision, judged.decision == gate.labels
    return {"negative_flips": gate.weights.mean(flips & ~right), "positive_flips": gate.weights.mean(flips & right)}


def _bands(policy: Policy, gate: Part, judged: Predictions, rows: Part, served: Predictions) -> dict[str, Any]:
    rates = band_rates(policy, judged, gate.labels, gate.weights)
    return {"rates": rates, "migration": migration(rows, served)} if rates else {}


def _label_checks(splits: Splits, judged: Predictions, k: float, limits: Limits) -> list[Check]:
    gate = splits.gate
    labels, probability, weights = gate.labels, judged.probability, gate.weights
    reference = gate.champion.probability if gate.champion else None
    # Under drift no model stays inside a fixed limit, and a gate that insists on one keeps the stalest model.
    drifting = splits.in_time and reference is not None
    calibration = checks.calibration_check(labels, probability, weights, limits.max_calibration_error, known=k)
    if drifting and reference is not None and limits.max_calibration_error is None and calibration.status != "pass":
        limit = max(calibration.limit, checks.limit_from_champion(labels, probability, reference, weights))
        calibration = replace(checks.calibration_check(labels, probability, weights, limit, known=k), rule="drift")
    by_bound = drifting and limits.max_brier_loss is None
    results = [
        calibration,
        checks.quality_check(
            labels, probability, reference, weights, limits.max_brier_loss or 0.0, bound_only=by_bound
        ),
    ]
    if limits.max_ece is not None:
        results.append(checks.ece_check(labels, probability, weights, limits.max_ece))
    if limits.min_auc is not None:
        results.append(checks.auc_check(labels, probability, weights, limits.min_auc))
    if limits.max_error is not None:
        results.append(checks.share_check("error", judged.decision != labels, weights, limits.max_error))
    return results


def _profits(policy: Policy, gate: Part, judged: Predictions) -> dict[str, dict[str, float]]:
    if not policy.value:
        return {}
    acting = {"raw": policy.is_yes(policy.decide(judged.raw, gate.rows)), "calibrated": judged.decision}
    acting |= {"champion": gate.champion.decision} if gate.champion else {}
    return {
        name: {
            "offers": gate.total * gate.weights.mean(decision),
            "profit": gate.total * gate.weights.mean(policy.profit(gate.rows, gate.labels, decision)),
        }
        for name, decision in acting.items()
    }
