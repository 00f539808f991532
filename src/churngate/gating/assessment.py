"""The gate. It compares predictors on raw rows and knows nothing of their insides, so it measures what is served."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from churngate.config import Settings
from churngate.data.segments import SegmentColumn, segmented
from churngate.data.splitting.splits import Part, Splits
from churngate.gating.checks import CHECKS, check_of
from churngate.gating.checks.churn import Churn
from churngate.gating.checks.turnover import turnover
from churngate.gating.evidence import Evidence, Serve
from churngate.gating.next_step import reason_for
from churngate.gating.result import CheckResult
from churngate.gating.segment_figures import Decided, Labelled, measure_segments
from churngate.gating.segments import Segment, segments_of
from churngate.gating.verdict import Verdict, outcome_of
from churngate.metrics.bounds import ALPHA
from churngate.metrics.probabilities import summarise
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Floats


@dataclass(frozen=True, repr=False)
class Assessment:
    """What the gate found. The label checks saw `judged` on the `gate` rows; `served` is on the `churn_rows`."""

    gate: Part
    judged: Predictions
    churn_rows: Part
    served: Predictions
    policy: Policy
    checks: tuple[CheckResult, ...]
    metrics: dict[str, dict[str, float]]
    churn: dict[str, float]
    segments: tuple[Segment, ...]
    bands: dict[str, Any]
    # Only a retrain has these. `plain` is what the plain retrain would serve on the `churn_rows`.
    plain: Predictions | None = None
    backlog: dict[str, float] = field(default_factory=dict)
    profit: dict[str, dict[str, float]] = field(default_factory=dict)
    policy_change: dict[str, float] = field(default_factory=dict)


def assess(
    splits: Splits,
    new: Predictor,
    settings: Settings,
    segment_columns: Sequence[SegmentColumn] = (),
    rehearsal: Predictor | None = None,
    alpha: float = ALPHA,
    serve: Serve | None = None,
    monotone: Sequence[str] = (),
) -> Assessment:
    """Run every check on a new model. Those that need labels get the gate rows that have one, if any has.

    Where `new` has learnt from those labels, they judge its `rehearsal` instead.
    """

    def evidence_on(own: Splits, scored: Sequence[Predictions]) -> Evidence:
        probabilities, actions = [one.probability for one in scored], [one.action for one in scored]
        segments = segments_of(own.gate, segment_columns)
        return Evidence(own, settings, new.policy, probabilities, actions, segments, alpha, serve=serve)

    name, rows = "challenger" if splits.gate.champion else "baseline", splits.churn_rows
    scored = [part.score(new) for part in (splits.gate, splits.population) if part]
    judged, served = scored[0], scored[0 if rows is splits.gate else 1]
    evidence = replace(evidence_on(splits, scored), model=new, monotone=monotone)
    results = _run(evidence, name, with_labels=False)
    churn = flip_rates(rows, served)
    metrics: dict[str, dict[str, float]] = {"champion": {}, name: {}}
    if gate := _labelled(splits.gate, settings.prior):
        if rehearsal:
            judged = gate.score(rehearsal)
        elif gate.among:
            judged = judged.take(gate.among[1])
        metrics = _summaries(gate, {"champion": gate.champion, name: judged} if gate.champion else {name: judged})
        labelled = replace(evidence_on(Splits(splits.train, gate), [judged]), metrics=metrics[name])
        results += _run(labelled, "rehearsal" if rehearsal else name, with_labels=True)
        if gate.champion:
            flips, right = judged.decision != gate.champion.decision, judged.decision == gate.labels
            churn["negative_flips"] = gate.weights.mean(flips & ~right)
            churn["positive_flips"] = gate.weights.mean(flips & right)
    if churn:
        metrics[name] |= {key: churn[key] for key in ("churn", "turnover")}
    segments = _segments(segment_columns, evidence, scored[0], gate, judged)
    gate = gate or splits.gate
    rates = band_rates(new.policy, judged, gate.labels, gate.weights)
    bands = {"rates": rates, "migration": migration(rows, served)} if rates else {}
    results.sort(key=lambda one: (check_of(one).is_essential, bool(one.segment), CHECKS.index(check_of(one))))
    return Assessment(gate, judged, rows, served, new.policy, tuple(results), metrics, churn, segments, bands)


def verdict_on(found: Assessment, name: str) -> Verdict:
    """Return the outcome, the reason and the figures. Notes and advice depend on what asked for the verdict."""
    verdict = Verdict(
        outcome=outcome_of(found.checks),
        name=name,
        reason="",
        checks=found.checks,
        rows={"gate": len(found.gate)},
        churn_rows=len(found.churn_rows) if found.churn else None,
        metrics=found.metrics,
        churn=found.churn,
        backlog=found.backlog,
        policy=found.policy.kind,
        policy_flags=found.policy.flags,
        policy_change=found.policy_change,
        bands=found.bands,
        profit=found.profit,
        segments=found.segments,
    )
    return replace(verdict, reason=reason_for(verdict))


def flip_rates(rows: Part, new: Predictions) -> dict[str, float]:
    """Return the share of rows that flip, in all and in each direction, and the turnover. A first model has none."""
    if (champion := rows.champion) is None:
        return {}
    return {
        "churn": rows.weights.mean(new.action != champion.action),
        "to_positive": rows.weights.mean(new.is_above(champion)),
        "to_negative": rows.weights.mean(champion.is_above(new)),
        "turnover": turnover(champion.decision, new.decision, rows.weights),
    }


def _run(evidence: Evidence, judged: str, *, with_labels: bool) -> list[CheckResult]:
    chosen = (check for check in CHECKS if check.needs_labels == with_labels)
    return [replace(result, judged=judged) for check in chosen for result in check.run(evidence)]


def _labelled(rows: Part, prior: float | None) -> Part | None:
    """Return the rows that have a label and were left alone, weighted among themselves."""
    known = ~np.isnan(rows.labels)
    if not (known & (rows.treatment is None or rows.treatment.weights > 0)).any():
        return None
    if not known.all():
        rows = rows.where(known)
        rows = replace(rows, weights=RowWeights.of(rows.labels, prior, rows.weights.groups, rows.counts))
    return rows.untreated


def _summaries(gate: Part, scored: dict[str, Predictions]) -> dict[str, dict[str, float]]:
    """Return each model's metrics. Most of the work is sorting, which threads can do side by side."""
    with ThreadPoolExecutor() as pool:
        found = pool.map(
            lambda own: summarise(gate.labels, own.probability, own.decision, gate.weights), scored.values()
        )
        return dict(zip(scored, found, strict=True))


def _segments(
    columns: Sequence[SegmentColumn], evidence: Evidence, served: Predictions, known: Part | None, judged: Predictions
) -> tuple[Segment, ...]:
    """Return each segment's figures on the gate rows, of which the `known` ones have labels that judged a model."""
    if not columns:
        return ()
    rows, settings, labelled = evidence.rows, evidence.settings, None
    decided = Decided(
        rows.weights, served.decision, served.held, evidence.flips.astype(float) if rows.champion else None
    )
    if known:
        at = known.among[1] if known.among else np.arange(len(known))
        labelled = Labelled(at, known.weights, known.labels, judged.probability, judged.decision)
    found = measure_segments(segmented(rows.rows, columns), decided, labelled, settings.max_calibration_error)
    churn = Churn().in_segments(evidence) if rows.champion else [None] * len(found)
    return tuple(
        replace(one, churn=own, is_gated=settings.gate_segments) for one, own in zip(found, churn, strict=True)
    )


def band_rates(policy: Policy, served: Predictions, labels: Floats, weights: RowWeights) -> list[dict[str, Any]]:
    """Return each band's share of the rows, and its predicted and observed rates. A label may be NaN."""
    rates = []
    for band, (name, low, high) in enumerate(policy.ranges):
        inside = served.action == band
        known = inside & ~np.isnan(labels)
        rates.append(
            {
                "band": name,
                "from": low,
                "to": high,
                "share": weights.mean(inside),
                "predicted": weights.where(inside).mean(served.probability[inside]) if inside.any() else np.nan,
                "observed": weights.where(known).mean(labels[known]) if known.any() else np.nan,
            }
        )
    return rates


def migration(rows: Part, served: Predictions) -> list[list[float]]:
    """Return the share of rows that go from each of the champion's bands, a line each, to each new one."""
    if rows.champion is None:
        return []
    moves = rows.champion.action * served.levels + served.action
    shares: Any = np.bincount(moves, rows.weights.values, served.levels**2)
    return shares.reshape(served.levels, -1).tolist()


def policy_change(rows: Part, champion: Predictor, policy: Policy, served: Predictions) -> dict[str, float]:
    """Split the flips from a champion with another policy: those of the `policy` alone, and of the `model` after it."""
    before, between = rows.score(champion), rows.score(champion.with_policy(policy))
    pairs = {"policy": (before, between), "model": (between, served), "total": (before, served)}
    shares = {name: rows.weights.mean(new.differs_from(old)) for name, (old, new) in pairs.items()}
    return shares if shares["policy"] or champion.policy.rule != policy.rule else {}
