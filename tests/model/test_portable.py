"""A built-in kind's file gives the scores that scikit-learn gives."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skops.io
from scipy import sparse
from sklearn._loss import HalfBinomialLoss
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from churngate.errors import ChurngateError
from churngate.model.old_formats.skops_file import attributes_in
from churngate.model.portable import portable
from churngate.model.probabilities import raw_scores
from churngate.training.estimators import for_storage
from churngate.training.examples import Examples, FitSpec

ESTIMATORS = {
    "trees": HistGradientBoostingClassifier(max_iter=15),
    "trees that are only leaves": HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=500),
    "trees on a soft target, as format 1 has them": HistGradientBoostingRegressor(HalfBinomialLoss(), max_iter=15),
    "forest": RandomForestClassifier(10, random_state=0),
    "forest of leaves": RandomForestClassifier(3, min_samples_leaf=500, random_state=0),
    "forest on a soft target": RandomForestRegressor(10, random_state=0),
    "linear": LogisticRegression(),
    "network": MLPClassifier((5,), solver="lbfgs", tol=0.01, random_state=0),
}


def rows(count, seed):
    """Return rows with ties, a column whose gaps tell the label, and one too fine for single precision."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(count, 4)).round(1) * [1, 1, 1, 1e-6] + [0, 0, 0, 1]
    labels = matrix[:, 0] + 1e6 * (matrix[:, 3] - 1) + rng.normal(size=count) > 0
    matrix[labels & (rng.random(count) < 0.5), 1] = np.nan
    return matrix, labels


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_file_scores_as_the_estimator_does_and_so_does_its_format_1_copy(name):
    kind, (matrix, labels), (fresh, _) = name.split()[0], rows(600, 0), rows(20_000, 1)
    # Gaps that it never saw, and values on its thresholds, which are halfway between those that it saw.
    fresh[::7, 2], fresh[::3, 0] = np.nan, (fresh[::3, 0] + (fresh[::3, 0] + 0.1).round(1)) / 2
    if kind in ("linear", "network"):
        matrix, fresh = (sparse.csr_matrix(np.nan_to_num(values)) for values in (matrix, fresh))
    fitted = ESTIMATORS[name].fit(matrix, 0.1 + 0.9 * labels if "soft" in name else labels)
    for source in (fitted, attributes_in(skops.io.dumps(fitted))):
        packed = portable(kind, source)
        np.testing.assert_allclose(scores := packed.predict(fresh), raw_scores(fitted, fresh), rtol=0, atol=1e-14)
        np.testing.assert_allclose(packed.predict(fresh[5:6]), scores[5:6], rtol=0, atol=1e-15)


def test_an_estimator_whose_attributes_have_another_meaning_is_not_stored():
    matrix, labels = rows(600, 0)
    fitted = HistGradientBoostingRegressor(max_iter=3).fit(matrix, labels)
    with pytest.raises(ChurngateError, match="cannot store --model trees"):
        for_storage(FitSpec("trees", {}), [fitted], Examples(matrix, labels))


def test_the_runtimes_telemetry_is_off_before_it_is_imported():
    script = """
import os, pathlib, sys
from churngate.model import store
assert "onnxruntime" not in sys.modules
class Watcher:
    def find_spec(name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Watcher)
store.load(pathlib.Path(sys.argv[1]))
"""
    folder = Path(__file__).parents[1] / "compat/stored/format-2/trees"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, env=environment)
    assert done.stdout == "1\n", done.stderr
