"""Find settings under which a challenger that its budget held back would pass, by trying them on the fits at hand."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from churngate.config import Settings
from churngate.data.splitting.splits import Splits
from churngate.gating.assessment import Assessment, assess
from churngate.gating.checks import Check
from churngate.gating.limits import Limits, budget_key, rounded_budget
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
    if splits.gate.champion is None or all(c.status == "pass" for c in found.checks if c.name != "serving"):
        return {}

    def checks_with(changes: Changes) -> tuple[Check, ...]:
        with quiet():
            return _judge_again(table, splits, final, judged, settings.model_copy(update=changes))

    plain = checks_with({"method": "baseline"})
    if any(check.status != "pass" for check in plain if not budget_key(check.name)):
        return {}
    # Anything but holding, or taking the plain retrain as it is, would need new fits.
    dataset = table.dataset
    can_hold = bool(dataset.champion and dataset.champion.chain() and dataset.champion_links)
    method = {"method": "auto" if can_hold else "baseline"}
    if settings.method in (("auto", "hold") if can_hold else ("baseline",)):
        method = {}
    for changes in _ladder(plain, method, _STEPS if can_hold else _STEPS[-1:]):
        if outcome_of(checks_with(changes)) == "promoted":
            return changes
    return {}


def _ladder(plain: Sequence[Check], method: Changes, shares: Sequence[float]) -> Iterator[Changes]:
    if method:
        yield method
    needed: dict[str, tuple[float, float]] = {}
    for check in plain:
        if (key := budget_key(check.name)) and not math.isnan(check.bound) and check.bound * _MARGIN > check.limit:
            needed[key] = check.limit, max(check.bound * _MARGIN, needed.get(key, (0, 0))[1])
    for share in shares:
        budgets = {key: rounded_budget(key, low + share * (high - low)) for key, (low, high) in needed.items()}
        if budgets:
            yield method | budgets


def _judge_again(
    table: ValidTable, splits: Splits, final: Candidate, judged: Candidate, settings: Settings
) -> tuple[Check, ...]:
    def challenger(earlier: Candidate, floor: float) -> Candidate:
        baseline = Baseline(earlier.baseline, splits.train, None)
        return steps.train_challenger(table, splits, baseline, settings, submit_locally, floor)

    rehearsal = None if judged is final else challenger(judged, 0.0)
    served = challenger(final, steps.floor_from(rehearsal, settings) if rehearsal else 0.0)
    limits, segments = settings.select(Limits), table.dataset.segments
    return assess(splits, served.contender, rehearsal.contender if rehearsal else None, limits, segments).checks
