"""Choose the one candidate that the gate will see, without the gate's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from churngate.core.data.dataset import Dataset
from churngate.core.gate.checks import ALPHA
from churngate.core.gate.limits import Limits
from churngate.core.metrics.probabilities import brier
from churngate.core.splitting.splits import Part, Splits
from churngate.core.stability.budget import Budget, build_budget
from churngate.core.stability.hold import Bands, prune
from churngate.core.stability.search import MULTIPLIERS, Trial, best, least_lean, matching_lean, search
from churngate.core.training.fits import Distillation, Fit, SubmitFit, Target, TrainingData
from churngate.errors import SettingsError
from churngate.model.cells import Floats
from churngate.model.chain import Link
from churngate.model.scoring import Model

_CURVE_POINTS = 12
# Giving up this share of the gain over the champion counts as a tie.
_TIE = 0.1


@dataclass(frozen=True, repr=False)
class Candidate:
    """The model to be gated, how it came about, and every trial made on the way."""

    model: Model
    method: str
    trials: tuple[Trial, ...] = ()
    chosen: Trial | None = None
    aim: float | None = None
    champion: Trial | None = None


def choose_candidate(
    dataset: Dataset,
    splits: Splits,
    data: TrainingData,
    baseline: Fit,
    single: Link,
    method: str,
    limits: Limits,
    submit: SubmitFit,
) -> Candidate:
    """Meet the budget by `method`. `single` is the baseline as a link."""
    if dataset.champion is None:
        return Candidate(Model((single,), dataset.contract), "baseline")
    ancestors = dataset.champion_links if isinstance(dataset.champion, Model) else ()
    if method == "hold" and not ancestors:
        raise SettingsError("an adopted champion cannot be held inside another model", "use --method standalone")
    budget = build_budget(splits, dataset.segments, dataset.policy, limits)
    own = _probabilities(baseline, budget)
    unconstrained = _trial("baseline", 0.0, own, budget, (single,))
    holding, curve = _hold_trials(single, own, budget, ancestors, splits) if ancestors else ([], [])

    trials: list[Trial] = []
    if method == "baseline" or unconstrained.within_budget:
        chosen = unconstrained
    elif method == "hold" or (holding and method == "auto" and not budget.is_reachable):
        chosen = holding[0]
    else:
        rivals = holding if method == "auto" else []
        trials = _standalone_trials(data, baseline, single, budget, unconstrained, rivals, splits.train, submit)
        chosen = _better(best(trials), rivals[0], budget) if rivals else best(trials)
    method = chosen.method.split()[0] if method == "auto" else method
    everything = [replace(trial, model=None, losses=None) for trial in (unconstrained, *trials, *holding, *curve)]
    kept = budget.champion
    part = budget.parts[0]
    champion = Trial(
        "champion",
        0.0,
        0.0,
        part.weights.mean(kept.decision != part.labels),
        brier(part.labels, kept.probability, part.weights),
        True,
    )
    model = Model(chosen.model, dataset.contract)
    return Candidate(
        model, method, tuple(everything), replace(chosen, model=None, losses=None), budget.aims[0].share, champion
    )


def _probabilities(fit: Fit, budget: Budget) -> list[Floats]:
    return [fit.probability, *(fit.scorer.probability(part.rows) for part in budget.parts[1:])]


def _trial(method: str, strength: float, served: Sequence[Floats], budget: Budget, links: tuple[Link, ...]) -> Trial:
    decisions = budget.decide(served)
    part = budget.parts[0]
    churn, error = part.weights.mean(budget.flips(decisions)[0]), part.weights.mean(decisions[0] != part.labels)
    losses = (part.labels - served[0]) ** 2
    return Trial(method, strength, churn, error, part.weights.mean(losses), budget.is_met(decisions), links, losses)


def _better(standalone: Trial, holding: Trial, budget: Budget) -> Trial:
    """Prefer the self-contained model where it is shown to be as good.

    The two Brier scores usually differ by less than their noise, so the lower one would often be the luckier one.
    """
    if not (standalone.within_budget and holding.within_budget):
        return best([standalone, holding])
    assert standalone.losses is not None and holding.losses is not None
    part = budget.parts[0]
    gain = max(0.0, brier(part.labels, budget.champion.probability, part.weights) - holding.brier)
    bound = (
        standalone.brier
        - holding.brier
        + ndtri(1 - ALPHA) * part.weights.standard_error(standalone.losses - holding.losses)
    )
    return standalone if bound <= _TIE * gain else holding


def _hold_trials(
    single: Link, own: Sequence[Floats], budget: Budget, ancestors: Sequence[Link], splits: Splits
) -> tuple[list[Trial], list[Trial]]:
    """Return the trial of the narrowest band that will do, and others that draw the trade-off."""
    samples = [part.sample.rows for part in (*budget.parts, splits.train)]
    kept = prune(ancestors, samples)
    bands = Bands.of(budget, own, kept, pruned=len(kept) < len(ancestors))

    def trial(band: float) -> Trial:
        return _trial("hold", band, bands.probabilities(band), budget, (replace(single, band=band), *kept))

    narrowest = bands.narrowest()
    others = np.unique(np.quantile(bands.candidates(), np.linspace(0, 1, _CURVE_POINTS), method="nearest"))
    return [trial(narrowest)], [trial(float(band)) for band in others if band != narrowest]


def _standalone_trials(
    data: TrainingData,
    baseline: Fit,
    single: Link,
    budget: Budget,
    unconstrained: Trial,
    rivals: Sequence[Trial],
    train: Part,
    submit: SubmitFit,
) -> list[Trial]:
    """Search soft targets; then hard ones, for a linear model or where nothing else meets the budget."""
    linear = data.spec.kind == "linear"
    champion, policy = train.champion, budget.policy
    assert champion is not None
    warm = baseline.scorer.estimator if linear else None

    def searched(target: Target, rivals: Sequence[Trial]) -> list[Trial]:
        pending = {
            multiplier: submit(data, Distillation(champion, multiplier, target, warm)) for multiplier in MULTIPLIERS
        }

        def trial(multiplier: float) -> Trial:
            fit = pending[multiplier]()
            own = _probabilities(fit, budget)

            def leaning(lean: float) -> Trial:
                served = [policy.lean(p, part.rows, lean) for p, part in zip(own, budget.parts, strict=True)]
                links = (replace(single, scorer=fit.scorer, lean=lean),)
                return _trial(f"standalone ({target})", multiplier, served, budget, links)

            return least_lean(
                leaning, matching_lean(policy.margin(own[0], budget.parts[0].rows), budget.champion.decision)
            )

        return search(trial, unconstrained.churn, budget.aims[0].share, rivals)

    trials = searched("soft", rivals)
    if linear or not best([*trials, *rivals]).within_budget:
        trials += searched("hard", [*trials, *rivals])
    return trials
