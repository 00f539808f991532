"""Early stopping for a user's booster, which needs an `eval_set` that nobody is there to pass it."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from churngate.training.examples import Examples
from churngate.training.folds import FOLDS, assign_folds

# Each library's names for the rounds without a gain after which it stops, and for its number of trees.
_PATIENCE = {
    "lightgbm": ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change"),
    "xgboost": ("early_stopping_rounds",),
    "catboost": ("early_stopping_rounds", "od_wait", "use_best_model"),
}
_TREES = ("n_estimators", "iterations", "num_iterations", "num_boost_round", "num_trees", "num_round", "max_iter")


def set_tree_counts(estimator: Any, examples: Examples) -> None:
    """Give each booster that would stop early its best number of trees, so that it can then learn from every row.

    The number is found on a fifth of the rows: the newest, where they have times.
    """
    if not _stops_early(estimator):
        return
    examples = replace(examples, target=examples.true_labels.astype(np.float64))
    watched = assign_folds(examples.target, examples.groups) == 0
    if examples.times is not None:
        newest = examples.times >= np.quantile(examples.times, 1 - 1 / FOLDS)
        watched = newest if len(np.unique(examples.target[~newest])) == 2 else watched
    _set_counts(estimator, examples.take(np.flatnonzero(~watched)), examples.take(np.flatnonzero(watched)))


def _set_counts(estimator: Any, learn: Examples, watched: Examples) -> None:
    if isinstance(estimator, Pipeline):
        for _, step in deepcopy(estimator.steps[:-1]):
            # A step that resamples rows has no transform.
            if hasattr(step, "transform"):
                matrix = Pipeline([("step", step)]).fit_transform(learn.matrix.copy(), learn.true_labels)
                learn = replace(learn, matrix=matrix)
                watched = replace(watched, matrix=step.transform(watched.matrix.copy()))
    elif library := _booster_library(estimator):
        _set_count(estimator, library, learn, watched)
    for member in filter(_stops_early, _members(estimator)):
        _set_counts(member, learn, watched)


def _set_count(booster: Any, library: str, learn: Examples, watched: Examples) -> None:
    trial, given, rows = deepcopy(booster), booster.get_params(), (watched.matrix, watched.true_labels)
    weights = None if watched.weights is None else [watched.weights]
    changes: dict[str, Any] = {key: None for key in _PATIENCE[library] if given.get(key)}
    if library == "lightgbm":
        trial.fit(*learn.as_labels(), eval_X=rows[0], eval_y=rows[1], eval_sample_weight=weights)
        count = trial.best_iteration_ or trial.n_iter_
    elif library == "xgboost":
        watch = {"eval_set": [rows], "sample_weight_eval_set": weights, "verbose": False}
        count = trial.fit(learn.matrix, learn.true_labels, sample_weight=learn.weights, **watch).best_iteration + 1
    else:
        count = trial.fit(learn.matrix, learn.true_labels, sample_weight=learn.weights, eval_set=rows).tree_count_
        # CatBoost ignores its patience with no rows to watch, and would choose a new rate for the new count.
        changes = {"use_best_model": False, "learning_rate": trial.learning_rate_}
    keys = [key for key in _TREES if given.get(key) is not None] or _TREES[:1]
    booster.set_params(**changes, **dict.fromkeys(keys, count))


def _stops_early(estimator: Any) -> bool:
    if library := _booster_library(estimator):
        return any(map(estimator.get_params().get, _PATIENCE[library]))
    return any(map(_stops_early, _members(estimator)))


def _booster_library(estimator: Any) -> str | None:
    libraries = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((library for library in libraries if library in _PATIENCE), None)


def _members(estimator: Any) -> Iterator[Any]:
    """Yield the classifiers in a pipeline, a search, a wrapper, a vote or a stack."""
    if isinstance(estimator, Pipeline):
        yield estimator.steps[-1][1]
    elif type(estimator).__module__.startswith("sklearn"):
        yield getattr(estimator, "estimator", None)
        yield from (member for _, member in getattr(estimator, "estimators", ()))
