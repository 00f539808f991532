"""Find settings under which a challenger that its budget held back would pass, by trying them on the fits at hand."""

from collections.abc import Iterator, Sequence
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
from churngate.training.stability.challenger import Baseline, Candidate

Changes = dict[str, Any]
# Budgets that are tried, as shares of the way from today's to one that the plain retrain meets.
_STEPS = (0.1, 0.25, 0.5, 1.0)
# The search for a challenger may hold itself to a stricter bound than the gate's.
_MARGIN = 1.25


def remedy(
    table: ValidTable, splits: Splits, final: Candidate, judged: Candidate, found: Assessment, settings: Settings
) -> Changes:
    """Return the least change of method or budgets that passes every check, or nothing.

    The budget is only to blame where the plain retrain passes every check that is not a budget. Asking that first
    also keeps this from being a search for a budget at which luck carries the gate.
    """
    if splits.gate.champion is None or all(one.passed or check_of(one).is_essential for one in found.checks):
        return {}

    def checks_with(changes: Changes) -> tuple[CheckResult, ...]:
        with quiet():
            return _judge_again(table, splits, final, judged, settings.model_copy(update=changes))

    plain = checks_with({"method": "baseline"})
    if not all(result.passed or check_of(result).is_budget for result in plain):
        return {}
    # Anything but holding, or taking the plain retrain as it is, would need new fits.
    dataset = table.dataset
    can_hold = bool(dataset.ancestors)
    method = {"method": "auto" if can_hold else "baseline"}
    if settings.method in (("auto", "hold") if can_hold else ("baseline",)):
        method = {}
    for changes in _ladder(plain, method, _STEPS if can_hold else _STEPS[-1:]):
        if outcome_of(checks_with(changes)) == "promoted":
            return changes
    return {}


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


def _judge_again(
    table: ValidTable, splits: Splits, final: Candidate, judged: Candidate, settings: Settings
) -> tuple[CheckResult, ...]:
    def challenger(earlier: Candidate, floor: float) -> Candidate:
        baseline = Baseline(earlier.baseline, splits.train, None)
        return steps.train_challenger(table, splits, baseline, settings, submit_locally, floor)

    rehearsal = None if judged is final else challenger(judged, 0.0)
    served = challenger(final, steps.floor_from(rehearsal, settings) if rehearsal else 0.0)
    rehearsed = rehearsal.model if rehearsal else None
    return assess(splits, served.model, settings, table.dataset.segments, rehearsed, served.alpha).checks
