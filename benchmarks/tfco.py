"""A. TFCO's churn notebook: a linear challenger to a network on Adult, by TFCO and by churngate."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.common import adult, parser, show
from churngate import ChurnConstrainedClassifier

BUDGET = 0.025
CATEGORIES = ["workclass", "education", "marital-status", "occupation", "relationship", "race", "sex", "native-country"]
EDGES = {
    "capital-gain": [-1, 1, 4000, 10000, 100000],
    "capital-loss": [-1, 1, 1800, 1950, 4500],
    "hours-per-week": [0, 39, 41, 50, 100],
    "education-num": [0, 8, 9, 11, 16],
}


def matrices():
    train, test = adult(), adult("adult.test")
    both = pd.concat([train, test])
    edges = EDGES | {"age": [-np.inf, *train["age"].quantile([0.25, 0.5, 0.75]), np.inf]}
    coded = both[CATEGORIES].assign(**{name: pd.cut(both[name], cuts) for name, cuts in edges.items()})
    matrix = pd.get_dummies(coded).to_numpy(np.float32)
    assert matrix.shape[1] == 122
    return matrix[: len(train)], train["y"].to_numpy(), matrix[len(train) :], test["y"].to_numpy()


def fit_churngate(matrix, labels, champion):
    """Time all of it: making the matrix sparse, the plain fit, and the search."""
    started = time.perf_counter()
    model = ChurnConstrainedClassifier(
        LogisticRegression(max_iter=1000), max_churn=BUDGET, calibration="none", validation_fraction=None
    )
    model.fit(sparse.csr_matrix(matrix, dtype=np.float64), labels, champion_scores=champion)
    return model, time.perf_counter() - started


def compare(python, folder):
    train, labels, test, test_labels = matrices()
    np.savez(folder / "adult.npz", train=train, labels=labels, test=test)
    rows = []
    for seed in range(5):
        print(f"seed {seed}", file=sys.stderr)
        side = Path(__file__).with_name("tfco_side.py")
        subprocess.run([python, "-P", side, folder, str(seed)], check=True, stderr=subprocess.DEVNULL)
        theirs = np.load(folder / f"{seed}.npz")
        old = theirs["network_train"] > 0, theirs["network_test"] > 0
        ours, seconds = fit_churngate(train, labels, expit(theirs["network_train"]))
        for method, decided, took in [
            ("network", old, np.nan),
            ("TFCO", (theirs["linear_train"] > 0, theirs["linear_test"] > 0), float(theirs["seconds"])),
            ("churngate", (ours.predict(train), ours.predict(test)), seconds),
        ]:
            rows.append(
                {
                    "seed": seed,
                    "method": method,
                    "train error": np.mean(decided[0] != labels),
                    "test error": np.mean(decided[1] != test_labels),
                    "train churn": np.mean(decided[0] != old[0]),
                    "test churn": np.mean(decided[1] != old[1]),
                    "seconds": took,
                }
            )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--python", required=True, help="the Python of an environment that has TFCO")
    options = arguments.parse_args()
    with TemporaryDirectory() as scratch:
        runs = compare(options.python, Path(scratch))
    means = runs.drop(columns="seed").groupby("method", sort=False).mean()
    means["worst test churn"] = runs.groupby("method")["test churn"].max()
    means["times faster than TFCO"] = means.loc["TFCO", "seconds"] / means["seconds"]
    show({"each seed": runs, "means": means.reset_index()}, options.json)
