"""Turn the gate's findings into a verdict, with its reason and its advice in plain words."""

import math
from collections.abc import Iterator
from dataclasses import replace

from churngate.core.data.dataset import Dataset
from churngate.core.gate.assessment import Assessment
from churngate.core.gate.checks import CALIBRATION_LIMIT, Check, round_up, upper_share
from churngate.core.gate.limits import Limits
from churngate.core.splitting.splits import SPLITS, Splits
from churngate.core.stability.budget import UNREACHABLE, aim_for_gate, rows_for_budget
from churngate.core.stability.challenger import Candidate
from churngate.core.verdict import Verdict, outcome_of
from churngate.errors import listing, shorten
from churngate.model.cells import Dialect, normalize_name
from churngate.model.policy import Policy

SHARES = ("churn", "population_churn", "negative_flips", "error")

_FINDINGS = {
    "churn": "it flips {estimate:.2%} of the champion's decisions, against a budget of {limit:.2%}",
    "population_churn": "it flips {estimate:.2%} of the population's decisions, against a budget of {limit:.2%}",
    "negative_flips": "it turns {estimate:.2%} of decisions from right to wrong, against a limit of {limit:.2%}",
    "calibration": "its calibration error is {estimate:.3f}, against a limit of {limit:.3f}",
    "quality": "its Brier score is {size:.4f} {direction} than the {reference}'s",
    "ece": "its ECE is {estimate:.3f}, against a limit of {limit:.3f}",
    "auc": "its AUC is {estimate:.3f}, against a floor of {limit:.3f}",
    "error": "it is wrong on {estimate:.2%} of rows, against a limit of {limit:.2%}",
    "serving": "the logged model, loaded back, does not give the probabilities that the gate judged",
}


def judge(
    dataset: Dataset,
    splits: Splits,
    candidate: Candidate,
    assessment: Assessment,
    serving: Check,
    limits: Limits,
    name: str,
    champion: int | None,
) -> Verdict:
    """Return the verdict as it stands before the candidate is registered."""
    checks = (*assessment.checks, serving)
    outcome = outcome_of(checks)
    rows = {name: len(getattr(splits, name).labels) for name in SPLITS}
    over = [check.bound for check in checks if check.name in ("churn", "population_churn") and check.status != "pass"]
    smallest = math.ceil(max(over) * 1e4) / 1e4 if over else None
    notes = [
        *_budget_notes(candidate, assessment, smallest, limits),
        *_size_notes(checks, assessment, rows, limits),
        *_model_notes(dataset, candidate, assessment, limits),
        *dataset.notes,
    ]
    scorer = candidate.model.links[0].scorer
    return Verdict(
        outcome=outcome,
        name=name,
        reason=_reason(checks, assessment),
        stale_champion=serving.status == "pass" and _beats_a_stale_champion(assessment),
        champion=champion,
        judged_against=champion,
        method=candidate.method,
        model=scorer.kind,
        calibrator=scorer.calibration.kind,
        checks=checks,
        smallest_budget=smallest,
        rows=rows,
        metrics=assessment.metrics,
        churn=assessment.churn,
        profit=assessment.profit,
        segments=assessment.segments,
        notes=tuple(notes),
    )


def numbered(verdict: Verdict, version: int) -> Verdict:
    """Add the candidate's version, and the way to approve it where it beats a champion that has gone stale."""
    advice = (
        "the champion itself fails calibration on today's rows, and the candidate is better. To promote it: "
        f'churngate approve {version} --name {verdict.name} --reason "the champion is out of calibration"'
    )
    needed = verdict.stale_champion and verdict.outcome != "promoted"
    return replace(verdict, version=version, notes=(advice, *verdict.notes) if needed else verdict.notes)


def figure_style(kind: str, *, signed: bool) -> str:
    """Return the format in which a kind of check's figures are written. A share has no sign."""
    return ".2%" if kind in SHARES else f"{'+' * signed}.{4 if kind == 'quality' else 3}f"


def _reason(checks: tuple[Check, ...], assessment: Assessment) -> str:
    def say(chosen: list[Check]) -> str:
        more = f"; and {len(chosen) - 3} more" if len(chosen) > 3 else ""
        return "; ".join(_finding(check, has_champion=bool(assessment.churn)) for check in chosen[:3]) + more

    if failed := [check for check in checks if check.status == "fail"]:
        return f"The candidate fails the gate: {say(failed)}."
    if open_ := [check for check in checks if check.status == "inconclusive"]:
        return f"{len(assessment.gate.labels):,} gate rows cannot settle it: {say(open_)}."
    return (
        "The candidate passes every check: "
        f"{say([c for c in checks if c.name in ('churn', 'calibration', 'quality')])}."
    )


def _finding(check: Check, *, has_champion: bool) -> str:
    name, _, segment = check.name.partition("[")
    text = _FINDINGS[name].format(
        estimate=check.estimate,
        limit=check.limit,
        size=abs(check.estimate),
        direction="worse" if check.estimate > 0 else "better",
        reference="champion" if has_champion else "base rate",
    )
    if check.status == "inconclusive":
        style = figure_style(name, signed=name == "quality")
        text += f" (95% bound {check.bound:{style}})"
    return f"where {shorten(segment[:-1])}, {text}" if segment else text


def _budget_notes(
    candidate: Candidate, assessment: Assessment, smallest: float | None, limits: Limits
) -> Iterator[str]:
    if smallest is None or candidate.chosen is None:
        return
    size = assessment.gate.weights.effective_size
    if upper_share(0.0, size) > limits.max_churn:
        yield (
            f"a budget of {limits.max_churn:.2%} cannot be certified on {size:,.0f} gate rows, even with no flip at all"
        )
    elif len(candidate.trials) and candidate.method == "baseline" and not candidate.chosen.within_budget:
        yield "this is the plain retrain; --method auto trains a challenger under the budget"
    elif not candidate.chosen.within_budget and len(candidate.model.links) == 1:
        can_hold = any(trial.method == "hold" and trial.within_budget for trial in candidate.trials)
        yield (
            f"no standalone model meets the budget: the lowest churn reached is {candidate.chosen.churn:.2%} on the "
            "calibration split" + ("; --method hold would meet it" if can_hold else "")
        )
    yield f"the smallest budget that this candidate passes is --max-churn {smallest:g}"


def _size_notes(
    checks: tuple[Check, ...], assessment: Assessment, rows: dict[str, int], limits: Limits
) -> Iterator[str]:
    total, size = sum(rows.values()), assessment.gate.weights.effective_size

    def in_table(gate_rows: float) -> str:
        return f"{round_up(gate_rows * total / rows['gate']):,}"

    for check in [check for check in checks if check.rows_needed][:3]:
        if check.name == "population_churn":
            yield f"about {check.rows_needed:,} certifying rows of the population would settle population_churn"
        elif check.rows_needed:
            yield (
                f"about {check.rows_needed:,} gate rows, a table of {in_table(check.rows_needed)}, "
                f"would settle {shorten(check.name)}"
            )
    needed = rows_for_budget(limits.max_churn)
    said = any(check.name == "churn" and check.rows_needed for check in checks)
    if needed and not said and aim_for_gate(limits.max_churn, size, size) in (UNREACHABLE, 0):
        yield (
            f"the table is too small to certify churn: with {size:,.0f} gate rows, "
            f"a budget of {limits.max_churn:.2%} "
            f"leaves a challenger no decision to change. About {in_table(needed * rows['gate'] / size)} rows would do"
        )
    limit = next(check.limit for check in checks if check.name == "calibration")
    if limits.max_calibration_error is None and limit != CALIBRATION_LIMIT:
        cause = "there are few gate rows" if limit > CALIBRATION_LIMIT else "one class is rare"
        yield f"the calibration limit is {limit:.3f} instead of {CALIBRATION_LIMIT}, because {cause}"


def _model_notes(dataset: Dataset, candidate: Candidate, assessment: Assessment, limits: Limits) -> Iterator[str]:
    own = {normalize_name(column.name) for column in (*dataset.features, *dataset.policy.columns)}
    if older := [column.name for column in candidate.model.columns if normalize_name(column.name) not in own]:
        yield (
            f"the ancestors inside this model still read {listing(older)}; --method standalone gives one that does not"
        )
    if dataset.champion and _rule(dataset.champion.policy) != _rule(dataset.policy):
        yield (
            "the threshold is not the champion's, so its change counts as churn; "
            "--method baseline and approve let it through"
        )
    if dataset.policy.cost and (never := int((dataset.policy.thresholds(assessment.gate.rows) == math.inf).sum())):
        yield f"{never:,} gate rows get no offer, since their value or cost is missing or nothing is at stake"


def _rule(policy: Policy) -> Policy:
    """Return only what shapes a policy's decisions."""
    return policy.with_columns(lambda column: column.read_by(Dialect())) if policy.cost else Policy(policy.threshold)


def _beats_a_stale_champion(assessment: Assessment) -> bool:
    if assessment.champion_calibration is None or assessment.champion_calibration.status != "fail":
        return False
    return all(assessment.metrics["challenger"][key] < assessment.metrics["champion"][key] for key in ("brier", "k"))
