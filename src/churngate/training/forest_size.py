"""Refuse a forest that will be too large to store, before it is trained."""

import math
from dataclasses import replace

import numpy as np

from churngate.errors import SettingsError
from churngate.model import trees
from churngate.training.estimators import fit_estimator
from churngate.training.examples import Examples, FitSpec

# A tree's bootstrap sample holds this share of the rows, and a leaf counts each of them once.
_DRAWN = 1 - 1 / math.e
_TRIAL_ROWS = (5_000, 20_000)
_TRIAL_TREES = 3
# An estimate from small trees is trusted only where it is this many times the limit.
_FAR_OVER = 3


def check_forest_size(spec: FitSpec, examples: Examples) -> None:
    """Rows and settings bound a forest's leaves, but easy labels need far fewer, so past that bound try some trees."""
    options, rows = spec.hyperparameters, len(examples.target)
    count, depth = options["n_estimators"], options.get("max_depth")
    most = min(max(_DRAWN * rows / options["min_samples_leaf"], 1), 2 ** min(depth or 64, 64))
    if count * most <= trees.MAX_LEAVES:
        return
    # A tree of limited depth grows ever more slowly with its rows, so small ones say too little of it.
    leaves = _extrapolated(spec, examples) if depth is None and rows > _TRIAL_ROWS[-1] else 0.0
    if count * leaves <= _FAR_OVER * trees.MAX_LEAVES:
        leaves = _leaves(spec, examples)
    if count * leaves <= trees.MAX_LEAVES:
        return
    # These fit whatever the labels, and leave room for a later fit to half as many rows again.
    ways = (
        [f"--set forest.min_samples_leaf={math.ceil(count * rows / trees.MAX_LEAVES)}"]
        if count < trees.MAX_LEAVES
        else []
    )
    if fewer := int(trees.MAX_LEAVES * _DRAWN / most):
        ways.append(f"--set forest.n_estimators={fewer}")
    raise SettingsError(
        f"a forest of {count:,} trees on {rows:,} rows would have about {float(f'{count * leaves:.2g}'):,.0f} leaves; "
        f"the limit is {trees.MAX_LEAVES:,}, which fill an ONNX file",
        f"use {', or '.join([*ways, '--model trees'])}",
    )


def _leaves(spec: FitSpec, examples: Examples) -> float:
    """Return the mean number of leaves of the forest's first trees."""
    count = min(_TRIAL_TREES, spec.hyperparameters["n_estimators"])
    forest = fit_estimator(replace(spec, hyperparameters=spec.hyperparameters | {"n_estimators": count}), examples)
    return float(np.mean([tree.get_n_leaves() for tree in forest.estimators_]))


def _extrapolated(spec: FitSpec, examples: Examples) -> float:
    """Return a tree's leaves on all the rows, if they go on growing as a power of the rows."""
    rows, (few, more) = len(examples.target), _TRIAL_ROWS
    order = np.random.default_rng(spec.seed).choice(rows, more, replace=False)
    small, large = (_leaves(spec, examples.take(order[:size])) for size in _TRIAL_ROWS)
    return large * (rows / more) ** min(math.log(large / small, more / few), 1.0)
