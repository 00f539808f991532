"""Find settings under which a challenger that its budget held back would pass, by trying them on the fits at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from churngate.config import Settings
from churngate.data.splitting.splits import Splits
from churngate.gating.assessment import Assessment, assess
from churngate.gating.checks import check_of
from churngate.gating.result import CheckResult
from churngate.gating.verdict import outcome_of
from churngate.pipeline import steps
from churngate.pipeline.validation import ValidTable
from churngate.progress import quiet
from churngate.training.fits import submit_locally
from churngate.training.learning_curve import Headroom
from churngate.training.own import takes_weights
from churngate.training.stability.challenger import Baseline, Candidate
from churngate.training.tuning.outcome import Search

Changes = dict[str, Any]
# Budgets that are tried, as shares of the way from today's to one that the plain retrain meets.
_STEPS, _STANDALONE_STEPS = (0.1, 0.25, 0.5, 1.0), (0.25, 0.5)
# The search for a challenger may hold itself to a stricter bound than the gate's.
_MARGIN = 1.25


@dataclass(frozen=True, repr=False)
class Fitted:
    """What a run has fitted. `judged` is made from the `baseline`, and `final` is itself or else its refit.

    `searches` are those of tuning. Where the table was sampled, `headroom` says what holds the baseline back.
    """

    baseline: Baseline
    half_life: int | None
    judged: Candidate
    final: Candidate
    searches: Sequence[Search]
    headroom: Headroom


def remedy(table: ValidTable, splits: Splits, fitted: Fitted, found: Assessment, settings: Settings) -> Changes:
    """Return the least change of method or budgets that passes every check, or nothing.

    The budget is only to blame where the plain retrain passes every check that is not a budget. Asking that first
    also keeps this from being a search for a budget at which luck carries the gate.
    """
    if splits.gate.champion is None or all(one.passed or check_of(one).is_essential for one in found.checks):
        return {}

    def checks_with(changes: Changes) -> tuple[CheckResult, ...]:
        with quiet():
            return _judge_again(table, splits, fitted, settings.model_copy(update=changes))

    plain = checks_with({"method": "baseline"})
    is_inherited = any(check_of(result).blames_ancestors(result) for result in found.checks)
    ladder: list[Changes] = []
    # A standalone model takes new fits, so it is tried only where the ancestors must go. It is another model than the
    # plain retrain, and may pass where that does not.
    if is_inherited and fitted.baseline.data and takes_weights(fitted.baseline.data.spec):
        ladder += _ladder(plain, {"method": "standalone"}, _STANDALONE_STEPS)
    if all(result.passed or check_of(result).is_budget for result in plain):
        can_hold = bool(table.dataset.ancestors) and not is_inherited
        method = {"method": "auto" if can_hold else "baseline"}
        if settings.method in (("auto", "hold") if can_hold else ("baseline",)):
            method = {}
        ladder += _ladder(plain, method, _STEPS if can_hold else _STEPS[-1:])
    return next((changes for changes in ladder if outcome_of(checks_with(changes)) == "promoted"), {})


def _ladder(plain: Sequence[CheckResult], method: Changes, shares: Sequence[float]) -> Iterator[Changes]:
    if method:
        yield method
    # Of the results that share a setting, the one with the highest bound comes last, and so is kept.
    near = [one for one in plain if check_of(one).is_budget and one.bound * _MARGIN > one.limit]
    needed = {check_of(one).setting_of(one): one for one in sorted(near, key=lambda one: one.bound)}
    for share in shares:
        budgets = {
            key: check_of(one).rounded_budget(one.limit + share * (one.bound * _MARGIN - one.limit))
            for key, one in needed.items()
        }
        if budgets:
            yield method | budgets


def _judge_again(table: ValidTable, splits: Splits, fitted: Fitted, settings: Settings) -> tuple[CheckResult, ...]:
    def challenger(earlier: Candidate, floor: float) -> Candidate:
        baseline = Baseline(earlier.baseline, splits.train, None)
        return steps.train_challenger(table, splits, baseline, settings, submit_locally, floor)

    if settings.method == "standalone":
        served = judged = steps.train_challenger(table, splits, fitted.baseline, settings, submit_locally)
        if splits.refit:
            served = steps.refit(table, splits, fitted.baseline, judged, fitted.half_life, settings, submit_locally)
    else:
        served = judged = challenger(fitted.judged, 0.0)
        if fitted.final is not fitted.judged:
            served = challenger(fitted.final, steps.floor_from(judged, settings))
    dataset, rehearsal = table.dataset, None if judged is served else judged.model
    monotone = dataset.contract.monotone
    return assess(splits, served.model, settings, dataset.segments, rehearsal, served.alpha, monotone=monotone).checks
