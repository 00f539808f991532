"""The notes under a verdict: what a reader should know besides its cause and its next step."""

import math
from collections.abc import Iterator, Sequence

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.splitting.splits import Splits
from churngate.gating.assessment import Assessment
from churngate.gating.checks import check_of
from churngate.gating.checks.turnover import turnover
from churngate.gating.result import CheckResult
from churngate.metrics.bounds import round_up, upper_share
from churngate.model.predictor import Predictor
from churngate.model.scoring import Model
from churngate.training.stability.budget import rows_for_budget
from churngate.training.stability.challenger import Candidate

# A budget above this share of the rows with a yes says little about that list.
_LARGE_BUDGET = 0.25


def on_budget(candidate: Candidate, splits: Splits, checks: Sequence[CheckResult], settings: Settings) -> Iterator[str]:
    """Explain a budget that was not met. What to do about it is the advice's to say."""
    if candidate.chosen is None or all(result.passed for result in checks if check_of(result).is_budget):
        return
    size = splits.gate.weights.effective_size
    if splits.churn_rows is splits.gate and upper_share(0.0, size) > settings.max_churn:
        yield (
            f"a budget of {settings.max_churn:.2%} cannot be certified on {size:,.0f} gate rows, even with no flip "
            "at all"
        )
    elif candidate.method == "baseline":
        is_foreign = candidate.model.scorer.columns[0].foreign
        yield "this is the challenger as it came" if is_foreign else "this is the plain retrain, not held to the budget"
    elif candidate.method == "standalone":
        yield f"no standalone model meets the budget: the lowest churn reached is {candidate.chosen.churn:.2%}"


def on_size(checks: Sequence[CheckResult], splits: Splits, settings: Settings) -> Iterator[str]:
    """Say how a small table has changed what the gate does."""
    size = splits.gate.weights.effective_size
    if size < (needed := rows_for_budget(settings.max_churn) or 0) and splits.churn_rows is splits.gate:
        # Where a check is left open, the advice has the one number of rows to wait for.
        rows = round_up((len(splits.train) + len(splits.gate)) * needed / size)
        table = f"{needed:,} gate" if splits.in_time else f"{rows:,}"
        enough = f"about {table} rows would do, and " if all(result.passed for result in checks) else ""
        yield (
            f"the table is too small to certify much churn: with {size:,.0f} gate rows, a budget of "
            f"{settings.max_churn:.2%} leaves a challenger few decisions to change, or none; "
            f"{enough}a --population helps"
        )


def on_time(dataset: Dataset, splits: Splits) -> Iterator[str]:
    """Say where time order cannot be kept."""
    if splits.gate.times is None or splits.train.times is None or dataset.cutoff is None:
        return
    start = splits.gate.times.min()
    if start <= dataset.cutoff:
        yield "no row is newer than those that the champion learnt from, so it is judged on rows that flatter it"
    elif start <= splits.train.times.max():
        yield (
            f"the new rows are too close in time to be split by it, so they were dealt "
            f"{'by id' if dataset.contract.id else 'at random'}: {(splits.train.times > dataset.cutoff).sum():,} to "
            f"learn from, and {len(splits.gate):,} to the gate"
        )


def on_model(dataset: Dataset, assessment: Assessment) -> Iterator[str]:
    """Say what is unusual about the model that would be served."""
    if pinned := assessment.backlog["pinned"]:
        rows = assessment.backlog["rows"]
        yield (
            f"it pins {round(pinned * rows):,} of {rows:,} probabilities to the threshold, which puts them "
            f"{assessment.backlog['pinned_gap']:.3f} off on average; --no-pin holds only the decisions"
        )
    if dataset.challenger and dataset.unseen is None:
        yield (
            "the challenger was trained elsewhere, and may have seen the gate rows. Then its calibration and quality "
            "are not what they seem: name the rows that it has not seen with --unseen COL"
        )
    if never := dataset.policy.undecidable(assessment.gate.rows):
        what = "a no" if dataset.policy.mistakes else "no offer"
        yield f"{never:,} gate rows get {what}, since their value or cost is missing or nothing is at stake"


def on_policy(
    dataset: Dataset, splits: Splits, candidate: Candidate, assessment: Assessment, settings: Settings
) -> Iterator[str]:
    """Say where the budget does not protect what it may seem to, and how a list is served."""
    policy, rows = candidate.model.policy, splits.churn_rows
    if assessment.policy_change and dataset.champion is dataset.served_champion:
        yield (
            f"the policy ({policy.flags}) is not the champion's, so that change counts against the budget; "
            "--change-policy lets it through, and holds only the model to the budget"
        )
    elif assessment.policy_change:
        yield f"the budget is counted against the champion as it would decide with {policy.flags}"
    flagged = rows.weights.mean((rows.champion or assessment.served).decision)
    is_unlimited = policy.has_turnover and policy.turnover_limit(settings.max_turnover) is None
    if is_unlimited and settings.max_churn > _LARGE_BUDGET * flagged > 0:
        yield (
            f"only {flagged:.1%} of rows get a yes, so a budget of {settings.max_churn:.2%} lets "
            f"{settings.max_churn / flagged:.0%} of that list change; --max-turnover limits that"
        )
    if candidate.model.band >= policy.widest:
        yield (
            "the rows are too few to prove that any change is within the budget, so every decision stays the "
            "champion's and only the probabilities are new; a --population or a larger budget would let some change"
        )
    if policy.ranks_rows:
        yield from _on_list(candidate.model, splits, dataset.served_champion or dataset.champion)


def _on_list(model: Model, splits: Splits, champion: Predictor | None) -> Iterator[str]:
    whole, sample = splits.gate.rows.whole or 1, splits.churn_rows.sample
    if (size := model.policy.size(whole)) is None:
        return
    if model.policy.places and not splits.population:
        yield (
            f"the list is taken to be {size:,} of {whole:,} rows, or {size / whole:.1%}; if you score another "
            "number of rows, give them as --population, or give --top as a share"
        )
    marked = model.for_server().score_rows(sample.rows).decision
    count = (share := sample.weights.mean(marked)) * whole
    # Both the cut-off and a new table's count above it vary as binomial counts do.
    spread = 1.96 * count * math.sqrt((1 - share) * (1 / count + 1 / marked.sum()))
    moved = ""
    if isinstance(champion, Model):
        before = sample.score(champion.for_server()).decision
        if before.any():
            moved = f", with a turnover of {turnover(before, marked, sample.weights):.1%} that is not gated"
    yield (
        f"`predict` marks exactly {size:,} of {whole:,} rows. A server uses a stored cut-off instead{moved}, and of "
        f"as many similar rows would mark {count:,.0f} give or take {spread:,.0f}"
    )
