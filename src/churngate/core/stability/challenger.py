"""Choose the one candidate that the gate will see, without the gate's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from churngate.core.data.dataset import Dataset
from churngate.core.gate.checks import ALPHA
from churngate.core.metrics.probabilities import brier
from churngate.core.splitting.splits import Splits
from churngate.core.stability.budget import Budget, build_budget
from churngate.core.stability.hold import Bands, prune
from churngate.core.stability.search import MULTIPLIERS, Trial, best, least_lean, matching_lean, search
from churngate.core.training.fits import Fit, Pull, SubmitFit, Target, TrainingData, submit_locally
from churngate.errors import SettingsError
from churngate.model.cells import Floats
from churngate.model.scoring import Link, Model, leaned

_PRUNING_ROWS = 50_000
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
    ancestors: Sequence[Link] = (),
    start: SubmitFit = submit_locally,
) -> Candidate:
    """Meet the budget by the settings' method. `ancestors` is the champion's chain, where it can be held."""
    settings, plain = data.settings, Link(baseline.scorer, dataset.policy)
    if splits.calibration.champion is None:
        return Candidate(Model((plain,), dataset.contract), "baseline")
    if settings.method == "hold" and not ancestors:
        raise SettingsError("an adopted champion cannot be held inside another model", "use --method standalone")
    budget = build_budget(splits, dataset.segments, settings)
    own = _probabilities(baseline, budget)
    unconstrained = _trial("baseline", 0.0, own, budget, (plain,))
    held, curve = _hold_trials(plain, own, budget, ancestors, splits) if ancestors else ([], [])

    trials: list[Trial] = []
    if settings.method == "baseline" or unconstrained.within_budget:
        chosen = unconstrained
    elif settings.method == "hold" or (held and settings.method == "auto" and not budget.is_reachable):
        chosen = held[0]
    else:
        rivals = held if settings.method == "auto" else []
        trials = _standalone_trials(data, baseline, plain, budget, unconstrained, rivals, start)
        chosen = _better(best(trials), rivals[0], budget) if rivals else best(trials)
    method = chosen.method.split()[0] if settings.method == "auto" else settings.method
    everything = [replace(trial, model=None, losses=None) for trial in (unconstrained, *trials, *held, *curve)]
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
    decisions = [probability >= part.thresholds for probability, part in zip(served, budget.parts, strict=True)]
    part = budget.parts[0]
    churn, error = part.weights.mean(budget.flips(decisions)[0]), part.weights.mean(decisions[0] != part.labels)
    losses = (part.labels - served[0]) ** 2
    return Trial(method, strength, churn, error, part.weights.mean(losses), budget.is_met(decisions), links, losses)


def _better(standalone: Trial, held: Trial, budget: Budget) -> Trial:
    """Prefer the self-contained model where it is shown to be as good.

    The two Brier scores usually differ by less than their noise, so the lower one would often be the luckier one.
    """
    if not (standalone.within_budget and held.within_budget):
        return best([standalone, held])
    assert standalone.losses is not None and held.losses is not None
    part = budget.parts[0]
    gain = max(0.0, brier(part.labels, budget.champion.probability, part.weights) - held.brier)
    bound = (
        standalone.brier - held.brier + ndtri(1 - ALPHA) * part.weights.standard_error(standalone.losses - held.losses)
    )
    return standalone if bound <= _TIE * gain else held


def _hold_trials(
    plain: Link, own: Sequence[Floats], budget: Budget, ancestors: Sequence[Link], splits: Splits
) -> tuple[list[Trial], list[Trial]]:
    """Return the trial of the narrowest band that will do, and others that draw the trade-off."""
    samples = [part.head(_PRUNING_ROWS).rows for part in (*budget.parts, splits.train)]
    kept = prune(ancestors, samples)
    bands = Bands.of(budget, own, kept, pruned=len(kept) < len(ancestors))

    def trial(band: float) -> Trial:
        return _trial("hold", band, bands.probabilities(band), budget, (replace(plain, band=band), *kept))

    narrowest = bands.narrowest()
    others = np.unique(np.quantile(bands.candidates(), np.linspace(0, 1, _CURVE_POINTS), method="nearest"))
    return [trial(narrowest)], [trial(float(band)) for band in others if band != narrowest]


def _standalone_trials(
    data: TrainingData,
    baseline: Fit,
    plain: Link,
    budget: Budget,
    unconstrained: Trial,
    rivals: Sequence[Trial],
    start: SubmitFit,
) -> list[Trial]:
    """Search soft targets; then hard ones, for a linear model or where nothing else meets the budget."""
    linear = data.kind == "linear"
    warm = baseline.scorer.estimator if linear else None

    def searched(target: Target, rivals: Sequence[Trial]) -> list[Trial]:
        pending = {multiplier: start(data, Pull(multiplier, target, warm)) for multiplier in MULTIPLIERS}

        def trial(multiplier: float) -> Trial:
            fit = pending[multiplier]()
            own = _probabilities(fit, budget)

            def leaning(lean: float) -> Trial:
                served = [leaned(p, part.thresholds, lean) for p, part in zip(own, budget.parts, strict=True)]
                links = (replace(plain, scorer=fit.scorer, lean=lean),)
                return _trial(f"standalone ({target})", multiplier, served, budget, links)

            return least_lean(leaning, matching_lean(own[0], budget.parts[0].thresholds, budget.champion.decision))

        return search(trial, unconstrained.churn, budget.aims[0].share, rivals)

    trials = searched("soft", rivals)
    if linear or not best([*trials, *rivals]).within_budget:
        trials += searched("hard", [*trials, *rivals])
    return trials
