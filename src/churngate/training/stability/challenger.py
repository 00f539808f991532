"""Make the one candidate that the gate will see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.errors import SettingsError
from churngate.metrics.bounds import ALPHA
from churngate.metrics.probabilities import brier
from churngate.model.chain import Link
from churngate.model.policies.policy import Actions
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Floats
from churngate.model.scoring import Model
from churngate.training.fits import Distillation, Fit, SubmitFit, Target, TrainingData, calibrate
from churngate.training.mixing import PENALTIES, Mixer
from churngate.training.stability.budget import Budget
from churngate.training.stability.hold import Bands, holding, prune
from churngate.training.stability.search import MULTIPLIERS, Trial, best, least_lean, search

_CURVE_POINTS = 12
# The models that `standalone` may choose among: the baseline, and each multiplier, for two targets, leaning or not.
_STANDALONE_CHOICES = 1 + 4 * len(MULTIPLIERS)


@dataclass(frozen=True, repr=False)
class Baseline:
    """The plain retrain, and the rows that it was fitted to. One that was not trained here has no `data` or `fit`."""

    model: Model
    train: Part
    data: TrainingData | None
    fit: Fit | None = None


@dataclass(frozen=True, repr=False)
class Candidate:
    """The model to be gated, how it came about, and every trial made on the way. The first trial is the baseline.

    So many rows `taught` it, which is 0 where this run fitted nothing.
    """

    model: Model
    baseline: Model
    method: str = "baseline"
    alpha: float = ALPHA
    trials: tuple[Trial, ...] = ()
    chosen: Trial | None = None
    taught: int = 0


def choose_candidate(
    baseline: Baseline, ancestors: Sequence[Link], method: str, budget: Budget, submit: SubmitFit
) -> Candidate:
    """Meet the budget by `method`. `ancestors` is the champion's chain, where it can be held.

    `auto` holds where it can. Holding loses the least for any number of flips, so no fit could do better.
    """
    taught = baseline.fit.taught if baseline.fit else 0
    if budget.splits.gate.champion is None:
        return Candidate(baseline.model, baseline.model, taught=taught)
    if method == "hold" and not ancestors:
        raise SettingsError("a champion that cannot be run cannot be held inside another model", "use --method auto")
    way = method if method != "auto" else "hold" if ancestors else "standalone" if baseline.data else "baseline"
    if way == "standalone":
        # Unlike bands, these fits are not nested, so each gets only its share of the chance of a wrong pass.
        budget = replace(budget, alpha=ALPHA / _STANDALONE_CHOICES)
    link = baseline.model.links[0]
    own = [part.probability(link.scorer) for part in budget.parts]
    budget = replace(budget, plain=own)
    decisions = [link.policy.decide(p, part.rows) for p, part in zip(own, budget.parts, strict=True)]
    chosen = unconstrained = _trial("baseline", 0.0, (link,), own[0], decisions, budget)
    trials = _hold_trials(link, own, ancestors, budget) if ancestors and way != "baseline" else []
    if way != "baseline" and not unconstrained.within_budget:
        searched = (
            trials[:1] if way == "hold" else _standalone_trials(baseline, ancestors, budget, unconstrained, submit)
        )
        chosen, trials = best(searched), trials if way == "hold" else [*searched, *trials]
    model = baseline.model if chosen is unconstrained else replace(baseline.model, links=chosen.model)
    return Candidate(
        model,
        baseline.model,
        chosen.method.split()[0] if method == "auto" else method,
        budget.alpha,
        tuple(replace(trial, model=None) for trial in (unconstrained, *trials)),
        replace(chosen, model=None),
        chosen.taught or taught,
    )


def _trial(
    method: str, strength: float, links: tuple[Link, ...], own: Floats, decisions: Sequence[Actions], budget: Budget
) -> Trial:
    """Measure some decisions. The error and the Brier score are for the report: no choice depends on them."""
    gate, rows = budget.splits.gate, budget.splits.churn_rows
    assert rows.champion is not None
    served = Predictions.of(links[0].policy, own, gate.rows, decisions[0])
    return Trial(
        method,
        strength,
        churn=rows.weights.mean(decisions[0 if rows is gate else 1] != rows.champion.action),
        error=gate.label_weights.mean(served.decision != gate.labels),
        brier=brier(gate.labels, served.probability, gate.label_weights),
        within_budget=strength >= budget.floor and budget.is_met(decisions),
        model=links,
    )


def _hold_trials(link: Link, own: Sequence[Floats], ancestors: Sequence[Link], budget: Budget) -> list[Trial]:
    """Return the trial of the narrowest band that will do, and then others that draw the trade-off."""
    # The champion's own scorer takes the place of the champion's link, so the chain grows no longer.
    is_own = link.scorer is ancestors[0].scorer
    kept = tuple(ancestors) if is_own else prune(ancestors, [part.sample.rows for part in budget.parts])
    bands = Bands.of(budget, link.policy, own, kept, pruned=len(kept) < len(ancestors))

    def trial(band: float) -> Trial:
        return _trial("hold", band, holding(link, band, kept), own[0], bands.decisions(band), budget)

    narrowest = bands.narrowest()
    others = np.unique(np.quantile(bands.candidates(), np.linspace(0, 1, _CURVE_POINTS), method="nearest"))
    return [trial(narrowest), *(trial(float(band)) for band in others if band != narrowest)]


def _pulled_fits(
    baseline: Baseline, ancestors: Sequence[Link], target: Target, submit: SubmitFit
) -> Callable[[float], Fit]:
    """Return a function that gives the calibrated fit for a multiplier."""
    data, champion = baseline.data, baseline.train.champion
    assert data is not None and baseline.fit is not None and champion is not None
    # Decisions have no log odds to mix, and logged scores may be decisions too.
    if data.spec.kind in PENALTIES and target == "soft" and not np.isin(champion.probability, (0, 1)).all():
        teacher = next((link for link in ancestors[:1] if link.scorer.estimator.storage != "column"), None)
        return Mixer.of(data, baseline.fit, baseline.train, teacher, submit).fit
    return lambda multiplier: calibrate(data, submit(data, Distillation.towards(champion, multiplier, target))())


def _standalone_trials(
    baseline: Baseline, ancestors: Sequence[Link], budget: Budget, unconstrained: Trial, submit: SubmitFit
) -> list[Trial]:
    """Search soft targets; then hard ones, for a linear model or where nothing else meets the budget."""
    data, link, sample = baseline.data, baseline.model.links[0], baseline.train.sample
    champion, policy = baseline.train.champion, link.policy
    assert data is not None and champion is not None

    def searched(target: Target, rivals: Sequence[Trial]) -> list[Trial]:
        pulled = _pulled_fits(baseline, ancestors, target, submit)

        def trial(multiplier: float) -> Trial:
            fit = pulled(multiplier)
            own = [part.probability(fit.scorer) for part in budget.parts]

            def leaning(lean: float) -> Trial:
                decisions = [policy.lean(p, part.rows, lean) for p, part in zip(own, budget.parts, strict=True)]
                links = (replace(link, scorer=fit.scorer, lean=lean),)
                found = _trial(f"standalone ({target})", multiplier, links, own[0], decisions, budget)
                return replace(found, loss=fit.brier, taught=fit.taught)

            def matching() -> float:
                sampled, decided = fit.scorer.probability(sample.rows), champion.decision[: len(sample)]
                return policy.matching_lean(sampled, sample.rows, decided, sample.counts)

            return least_lean(leaning, matching)

        return search(trial, unconstrained.churn, budget.max_churn / 2, rivals)

    trials = searched("soft", [])
    if policy.levels == 2 and (data.spec.kind == "linear" or not best(trials).within_budget):
        trials += searched("hard", trials)
    return trials
