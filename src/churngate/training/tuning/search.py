"""Search with Optuna, and take the winner only if other rows confirm it.

The best of many trials owes some of its lead to luck on the rows that chose it. So it is compared with the first trial
once more, on other rows, and that one comparison decides.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.model.reading.cells import Floats, Indices
from churngate.progress import say
from churngate.training.examples import FitSpec
from churngate.training.fits import SubmitFit
from churngate.training.tuning.holdouts import Holdout, Holdouts
from churngate.training.tuning.outcome import Search, Trial, Tuning
from churngate.training.tuning.ranges import Range

# So many trials are drawn before any is scored, with or without a cluster, so that a cluster changes no result.
_AT_ONCE = 4
_RANDOM_TRIALS = 9
# On fewer independent rows, a standard error cannot be trusted.
_FEWEST_CONFIRMING = 100


def search(
    spec: FitSpec, ranges: Mapping[str, Range], count: int, train: Part, holdouts: Holdouts, submit: SubmitFit
) -> Search:
    """Make `count` trials, the first with the spec's own values. The outcome has only the values that change."""
    if not holdouts.choosing or train.weights.where(_rows_of(holdouts.confirming)).effective_size < _FEWEST_CONFIRMING:
        return Search(Tuning(spec.kind, "too_few_rows"))
    trials: list[Trial] = []
    with _study(spec.seed) as study:
        while len(trials) < count:
            size = min(_AT_ONCE, count - len(trials)) if trials else 1
            drawn = [_ask(study, ranges, None if trials else spec.hyperparameters) for _ in range(size)]
            trials += _score(study, drawn, spec, train, holdouts.choosing, submit)
            best = trials[study.best_trial.number]
            say(f"tuning {spec.kind}: trial {len(trials)} of {count}; the best Brier score is {best.brier:.5f}")
    tuning = Tuning(spec.kind, "kept", trials=count)
    if best is not trials[0]:
        tuning = _confirm(tuning, spec, best.hyperparameters, train, holdouts.confirming, submit)
    return Search(tuning, tuple(trials))


@contextmanager
def _study(seed: int) -> Iterator[Any]:
    """Yield a study that is kept in memory. Optuna's log is silent for so long, and then as the user had it."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        yield optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner(n_startup_trials=_AT_ONCE))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _ask(study: Any, ranges: Mapping[str, Range], start: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """Return a new trial and its values, which are those of `start` if that is given."""
    if start:
        # These may be out of range, or not set. They are fitted as they are, and Optuna learns of the nearest ones.
        study.enqueue_trial({key: one.nearest(start[key]) for key, one in ranges.items()})
    trial = study.ask()
    values = {key: one.draw(trial, key) for key, one in ranges.items()}
    return trial, {key: start[key] for key in ranges} if start else values


def _score(
    study: Any,
    drawn: Sequence[tuple[Any, dict[str, Any]]],
    spec: FitSpec,
    train: Part,
    holdouts: Sequence[Holdout],
    submit: SubmitFit,
) -> list[Trial]:
    """Score trials on one holdout after another. One that does worse than most before it is pruned on the way."""
    from optuna.trial import TrialState

    losses: dict[int, list[Floats]] = {at: [] for at in range(len(drawn))}
    scores: dict[int, float] = {}
    for step, holdout in enumerate(holdouts):
        begun = {at: holdout.begin(spec.hyperparameters | drawn[at][1], submit) for at in losses}
        weights = train.weights.where(_rows_of(holdouts[: step + 1]))
        for at, probabilities in begun.items():
            losses[at].append((train.labels[holdout.rows] - probabilities()) ** 2)
            trial, brier = drawn[at][0], weights.mean(np.concatenate(losses[at]))
            trial.report(brier, step)
            if holdout is holdouts[-1]:
                study.tell(trial, brier)
                scores[at] = brier
            elif trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                del losses[at]
    return [Trial(values, scores.get(at)) for at, (_, values) in enumerate(drawn)]


def _confirm(
    kept: Tuning, spec: FitSpec, winner: dict[str, Any], train: Part, holdouts: Sequence[Holdout], submit: SubmitFit
) -> Tuning:
    """Compare the winner with the spec's own values row by row, with an id's rows as one observation."""
    rows = _rows_of(holdouts)
    begun = [[one.begin(spec.hyperparameters | values, submit) for one in holdouts] for values in ({}, winner)]
    old, new = ((train.labels[rows] - np.concatenate([result() for result in own])) ** 2 for own in begun)
    weights = train.weights.where(rows)
    brier = max(weights.mean(old), np.finfo(float).eps)
    gain, error = weights.mean(old - new) / brier, weights.standard_error(old - new) / brier
    measured = replace(kept, gain=float(gain), standard_error=float(error), rows=len(rows))
    return replace(measured, outcome="changed", hyperparameters=winner) if gain > error else measured


def _rows_of(holdouts: Sequence[Holdout]) -> Indices:
    return np.concatenate([holdout.rows for holdout in holdouts])
