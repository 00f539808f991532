"""A forest that an ONNX file cannot hold is refused before it is trained, and no other is."""

import re

import numpy as np
import pytest

from churngate.errors import SettingsError
from churngate.model import trees
from churngate.training import forest_size
from churngate.training.estimators import fit_estimator, for_storage
from churngate.training.examples import Examples, FitSpec
from churngate.training.forest_size import check_forest_size

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.random((2_000, 2))
NOISE, EASY = Examples(MATRIX, RANDOM.random(2_000).round()), Examples(MATRIX, MATRIX[:, 0].round())


def forest(**options):
    return FitSpec("forest", {"n_estimators": 10, "min_samples_leaf": 2, "max_depth": None} | options)


def stored(spec, examples):
    return for_storage(spec, [fit_estimator(spec, examples)], examples)


@pytest.mark.parametrize("limit", [300, 3_000], ids=["by small trees", "by whole trees"])
def test_each_way_in_the_hint_gives_a_forest_that_fits(monkeypatch, limit):
    monkeypatch.setattr(trees, "MAX_LEAVES", limit)
    monkeypatch.setattr(forest_size, "_TRIAL_ROWS", (200, 800))
    with pytest.raises(SettingsError, match="the model has"):
        stored(forest(), NOISE)
    with pytest.raises(SettingsError, match="a forest of 10 trees on 2,000 rows") as refusal:
        check_forest_size(forest(), NOISE)
    ways = re.findall(r"--set forest\.(\w+)=(\d+)", refusal.value.hint)
    assert ways
    for key, value in ways:
        check_forest_size(spec := forest(**{key: int(value)}), NOISE)
        assert len(trees.splits_in(stored(spec, NOISE).content).leaf_values) <= limit


@pytest.mark.parametrize(("examples", "options"), [(NOISE, {}), (NOISE, {"max_depth": 9}), (EASY, {})])
def test_a_forest_that_fits_is_not_refused(monkeypatch, examples, options):
    leaves = len(trees.splits_in(stored(forest(**options), examples).content).leaf_values)
    monkeypatch.setattr(trees, "MAX_LEAVES", 2 * leaves if options or examples is EASY else int(1.05 * leaves))
    monkeypatch.setattr(forest_size, "_TRIAL_ROWS", (200, 800))
    check_forest_size(forest(**options), examples)


def test_the_most_leaves_fit_a_file():
    content = stored(forest(), NOISE).content
    # In a full file, two numbers of nodes take 2 bytes more each, and that of a column may take 1 more.
    assert (len(content) / len(trees.splits_in(content).leaf_values) + 5) * trees.MAX_LEAVES < 2**31
