"""Turn what the gate found into a retrain's verdict, and keep that true as the challenger is registered."""

import math
from dataclasses import replace
from typing import Any

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.splitting.splits import Splits
from churngate.data.splitting.timeline import rows_until_gate_of
from churngate.data.time_column import time_text
from churngate.gating import notes
from churngate.gating.advice import Advice, run_again
from churngate.gating.assessment import Assessment, verdict_on
from churngate.gating.checks import check_of
from churngate.gating.checks.calibration import calibration_check
from churngate.gating.checks.churn import Churn
from churngate.gating.effect import Effect, decisions_of, with_outcomes
from churngate.gating.feature_change import FeatureChange
from churngate.gating.next_step import advise
from churngate.gating.verdict import Verdict
from churngate.training.learning_curve import Headroom
from churngate.training.stability.budget import rows_for_budget
from churngate.training.stability.challenger import Candidate

_WORTH_MORE_ROWS = 0.005


def retrain_verdict(
    dataset: Dataset,
    splits: Splits,
    candidate: Candidate,
    found: Assessment,
    settings: Settings,
    champion: int | None,
    half_life: int | None,
) -> Verdict:
    """Return the verdict as it stands before the candidate is registered."""
    verdict, scorer = verdict_on(found, settings.model_name), candidate.model.scorer
    over = [result.bound for result in verdict.unmet_for(Churn.setting)]
    can_be_approved = not any(check_of(result).is_essential for result in verdict.unmet)
    # Wrong labels make the champion look stale too.
    is_believed = all(one.is_accepted for one in splits.surprises)
    features = FeatureChange.between(dataset.champion_features, candidate.model)
    return replace(
        verdict,
        stale_champion=can_be_approved and is_believed and _beats_a_stale_champion(found, settings),
        champion=champion,
        judged_against=champion,
        method=candidate.method,
        model=scorer.kind,
        calibrator=scorer.calibration.kind,
        smallest_budget=math.ceil(max(over) * 1e4) / 1e4 if over else None,
        rows={"train": len(splits.train)} | verdict.rows,
        timeline=_timeline(dataset, splits, half_life),
        effect=_effect(dataset, splits, candidate, found),
        features=features,
        notes=(
            *notes.on_budget(candidate, splits, found.checks, settings),
            *notes.on_size(found.checks, splits, settings),
            *(note for one in found.checks if not one.segment for note in check_of(one).notes(one, settings)),
            *notes.on_time(dataset, splits),
            *notes.on_policy(dataset, splits, candidate, found, settings),
            *notes.on_model(dataset, found),
            *features.notes(),
            *dataset.notes,
        ),
    )


def with_sample(verdict: Verdict, dataset: Dataset, taught: int, headroom: Headroom) -> Verdict:
    """Say how many rows of a sampled table taught, and whether more rows or more trees would help.

    The excess error of a fit falls at least as the square root of its rows. So all the rows that could still be added
    gain no more than the last fourfold did.
    """
    rows, quarter = dataset.labelled_rows, headroom.quarter
    note = f"the checks on outcomes saw a sample of the table's {rows:,} labelled rows"
    if taught:
        note = f"{taught:,} of the table's {rows:,} labelled rows taught the model"
    if taught > len(dataset.labels) and quarter is None:
        note += ", on the cluster. The rest are kept from it, such as those that calibrate or judge it"
    elif quarter is not None:
        note += ". With a quarter as many, "
        if quarter < _WORTH_MORE_ROWS:
            note += f"its Brier score changes by {quarter:+.2%}, so more rows would add little"
        else:
            note += f"its Brier score is {quarter:.2%} higher, so more rows may gain up to as much: raise --max-rows"
    if headroom.tree_limit:
        key, most = headroom.tree_limit
        note += f". It was still gaining at its limit of {most:,} trees, so try --set {key}={4 * most}"
    return replace(verdict, rows=verdict.rows | {"table": rows, "taught": taught}, notes=(note, *verdict.notes))


def with_advice(
    verdict: Verdict, changes: dict[str, Any], dataset: Dataset, splits: Splits, max_churn: float
) -> Verdict:
    """Add a retrain's cause and its next step. `changes` are settings that were tried, and pass."""
    gate, whole = len(splits.gate), len(dataset.labels)

    def more_rows(wanted: int) -> int:
        if not splits.in_time:
            return math.ceil(whole * (wanted / gate - 1))
        return rows_until_gate_of(wanted, whole, gate if dataset.cutoff is not None else None)

    fewest = (rows_for_budget(max_churn) or 0) if splits.churn_rows is splits.gate else 0
    advice = advise(verdict, changes, more_rows, fewest)
    if advice.action == "wait" and dataset.whole and advice.rows:
        step = "Take a larger sample of the table, and run again. That is likely to settle it."
        advice = replace(run_again(advice.cause, step, max_rows=len(dataset.table) + advice.rows), also=advice.also)
    if advice.action == "decide":
        # Unless this is a dry run, `numbered` goes on to name the version to approve.
        command, form = "run again with --no-dry-run, then approve", 'run again with "Dry run" off, then approve'
        advice = replace(advice, command=command, form=form)
    return replace(verdict, advice=advice)


def numbered(verdict: Verdict, version: int) -> Verdict:
    """Add the challenger's version."""
    if (advice := verdict.advice) and advice.action == "decide":
        advice = advice.approving(verdict.name, version, "accepted despite the gate")
    return replace(verdict, version=version, advice=advice)


def not_promoted(verdict: Verdict, why: str) -> Verdict:
    """Turn a verdict that would promote into one that has `passed`. Any other only gains a note."""
    if verdict.outcome != "promoted":
        return replace(verdict, notes=(why, *verdict.notes))
    cause = f"The new model passed every check, but {why}."
    if verdict.advice and verdict.advice.action == "fix_data":
        advice = verdict.advice
    elif verdict.version is None:
        advice = run_again(cause, "To release it, run again, and not as a dry run.", dry_run=False)
    else:
        advice = Advice("decide", cause, "Decide, and approve the new model to have it served.")
        advice = advice.approving(verdict.name, verdict.version, "signed off")
    also = verdict.advice.also if verdict.advice else ()
    return replace(verdict, outcome="passed", advice=replace(advice, also=also))


def _effect(dataset: Dataset, splits: Splits, candidate: Candidate, found: Assessment) -> Effect:
    """State it for the population or, with none, for as many rows as the table has ids.

    A table in time order is a history, which is never scored whole. There the gate rows stand for themselves, unless a
    list has to be taken from a table of some size.
    """
    policy, rows, gate = found.policy, splits.population or splits.gate, found.gate
    new = found.served if rows is found.churn_rows else rows.score(candidate.model)
    is_held = rows.champion and candidate.model is not candidate.baseline
    known = found.plain if rows is found.churn_rows else None
    plain = (known or rows.score(candidate.baseline)) if is_held else None
    is_sample = not splits.population and (policy.ranks_rows or not splits.in_time)
    served = (is_sample and gate.rows.whole) or len(rows)
    effect = decisions_of(policy, rows, new, plain, served=served, on_population=rows is splits.population)
    # Rows that the champion has learnt from flatter it, and so too a challenger that is the champion's own fit.
    if gate.times is not None and dataset.cutoff is not None and gate.times.min() <= dataset.cutoff:
        return effect
    total = effect.rows if policy.ranks_rows else rows.total * effect.rows / len(rows)
    return with_outcomes(effect, policy, gate, found.judged, total)


def _timeline(dataset: Dataset, splits: Splits, half_life: int | None) -> dict[str, Any]:
    if dataset.time is None or splits.gate.times is None:
        return {}
    return {
        "gate_from": time_text(splits.gate.times.min(), dataset.time),
        "gate_to": time_text(splits.gate.times.max(), dataset.time),
        "refit_rows": len(splits.refit) if splits.refit else None,
        "half_life": half_life,
    }


def _beats_a_stale_champion(found: Assessment, settings: Settings) -> bool:
    if (champion := (gate := found.gate).champion) is None:
        return False
    old, new, limit = found.metrics["champion"], found.metrics["challenger"], settings.max_calibration_error
    calibration = calibration_check(gate.labels, champion.probability, gate.weights, limit, known=old["k"])
    return calibration.status == "fail" and all(new[key] < old[key] for key in ("brier", "k"))
