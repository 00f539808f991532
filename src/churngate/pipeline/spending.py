"""Spend the rest of a retrain's budget, by setting its band again on the rows that have been scored since.

A retrain that does not know its population holds more than it must. Scored rows show how much more, and need no label.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.dataset import as_request
from churngate.data.splitting.splits import SMALLEST_POPULATION, Part, Splits
from churngate.gating.advice import Advice
from churngate.gating.assessment import assess, flip_rates, verdict_on
from churngate.gating.budget import GateBudget, has_budget_with_labels
from churngate.gating.next_step import advise
from churngate.gating.verdict import Verdict
from churngate.metrics.weights import RowWeights
from churngate.model.chain import score_chain
from churngate.model.predictor import Predictor
from churngate.model.scoring import Model
from churngate.pipeline.runtime import Runtime
from churngate.training.stability.hold import Bands

# The `method` of such a version, in its verdict and in the registry.
METHOD = "rest"
# The scored rows are the best guide to the next ones, and are looked at again as more come. So a bound at 90% will do.
_ALPHA = 0.1
# A new version is worth releasing for this share of the budget.
_SMALLEST_STEP = 0.1


@dataclass(frozen=True, repr=False)
class Spent:
    """The champion with a narrower band. Its flips count on the `rows`, whose champion is the one before the retrain.

    `step` has its flips from today's champion.
    """

    model: Model
    rows: Part
    step: dict[str, float]


def can_spend(champion: Predictor, settings: Settings) -> bool:
    """Tell whether a champion holds decisions, and only by limits that rows with no label or segment can judge."""
    needs_segments = settings.gate_segments or settings.min_segment_ratio is not None
    is_proved_otherwise = has_budget_with_labels(settings) or settings.max_error is not None or needs_segments
    return isinstance(champion, Model) and champion.holds and not is_proved_otherwise


def spend_rest(
    champion: Model, earlier: Predictor, scored: pd.DataFrame, settings: Settings, whole: int | None = None
) -> Spent | None:
    """Narrow the champion's band as far as its flips from the `earlier` champion stay within the budget.

    Return None where that gains too little. A list of so many names is taken from `whole` rows at a time.
    """
    if len(scored) < SMALLEST_POPULATION:
        return None
    link, policy, count = champion.links[0], champion.policy, len(scored)
    # A change of policy that was let through outside the budget has also changed the ancestors' policy.
    if earlier.policy.rule != champion.links[1].policy.rule:
        earlier = earlier.with_policy(policy)
    frame = scored.iloc[policy.tie_order(scored, champion.contract.id, champion.contract.target)]
    cells = replace(champion.read(frame), whole=whole)
    rows = Part(frame, np.arange(count), cells, np.full(count, np.nan), RowWeights.uniform(count), earlier)
    own = [link.scorer.probability(cells)]
    budget = GateBudget(Splits(rows, rows), _ALPHA, plain=own, settings=settings, policy=policy, next_alpha=_ALPHA)
    band = Bands(budget, policy, own, [score_chain(champion.links[1:], cells).action]).narrowest()
    if band >= champion.band:
        return None
    model = replace(champion, links=(replace(link, band=band), *champion.links[1:]))
    step = flip_rates(replace(rows, champion_predictor=champion), model.score_rows(cells))
    limits = {"churn": settings.max_churn, "turnover": policy.turnover_limit(settings.max_turnover)}
    if not any(limit is not None and step[name] > _SMALLEST_STEP * limit for name, limit in limits.items()):
        return None
    return Spent(model.with_cutoffs(cells), rows, step)


def spent_verdict(
    spent: Spent, settings: Settings, runtime: Runtime, champion: int | None, earlier: int | None
) -> Verdict:
    """Check the budgets and the stored model. The probabilities are the champion's, so they need no new proof."""
    model, rows = spent.model, spent.rows
    found = assess(
        Splits(rows, rows, population=rows),
        model,
        settings,
        serve=lambda frame: runtime.serve(model, as_request(frame, model.columns)),
    )
    verdict = replace(
        verdict_on(found, settings.model_name),
        champion=champion,
        judged_against=champion,
        method=METHOD,
        model=model.scorer.kind,
        calibrator=model.scorer.calibration.kind,
        churn=spent.step,
        effect=None,
        notes=(f"the checks count flips from version {earlier}, which was the champion before the retrain",),
    )
    if verdict.unmet:
        return replace(verdict, advice=advise(verdict, {}, lambda wanted: wanted - len(rows)))
    cause = (
        f"The {len(rows):,} rows scored since the retrain show that part of its budget is unspent. The new version "
        f"has the same probabilities, and stops holding {spent.step['churn']:.2%} of decisions. Since version "
        f"{earlier}, that makes {found.churn['churn']:.2%} flipped, against a budget of {settings.max_churn:.2%}."
    )
    return replace(verdict, reason=cause, advice=Advice("nothing", cause, "Nothing to do."))
