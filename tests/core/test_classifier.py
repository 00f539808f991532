import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from churngate import ChurnConstrainedClassifier, churn_rate
from tests.support.project import table


class FirstColumn:
    """A champion for any matrix that the checks come up with."""

    def __repr__(self):
        # It is in the tests' names, which must be the same in every process.
        return "FirstColumn()"

    def predict_proba(self, X):
        first = X.tocsr()[:, [0]].toarray() if sparse.issparse(X) else np.asarray(X)[:, :1]
        positive = np.where(first.astype(float) > 0, 0.7, 0.3)
        return np.hstack([1 - positive, positive])


def expected_failures(estimator):
    """With no champion there is none."""
    unvalidated = "the champion sees X before the estimator validates it, so the error is the champion's own"
    failures = {
        "check_fit1d": unvalidated,
        "check_estimators_empty_data_messages": unvalidated,
        "check_classifiers_train": "it asks for high accuracy, which agreeing with an arbitrary champion rules out",
    }
    return failures if estimator.champion else {}


@pytest.mark.filterwarnings("ignore:max_churn")
@parametrize_with_checks(
    [ChurnConstrainedClassifier(), ChurnConstrainedClassifier(champion=FirstColumn(), max_churn=0.6)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def data():
    frame = table(30_000).drop(columns="subscriber").fillna(7)
    labels = frame.pop("left")
    return pd.get_dummies(frame, dtype=float), labels


@pytest.mark.parametrize(
    ("estimator", "budget"),
    [
        (LGBMClassifier(n_estimators=60, num_leaves=8, verbose=-1, n_jobs=1), 0.065),
        (make_pipeline(StandardScaler(), LogisticRegression()), 0.025),
    ],
    ids=["LightGBM", "pipeline"],
)
def test_it_meets_the_budget_on_new_rows(data, estimator, budget):
    X, y = data
    champion = clone(estimator).fit(X[:1000], y[:1000])
    constrained = clone(ChurnConstrainedClassifier(estimator, champion=FrozenEstimator(champion), max_churn=budget))
    models = constrained.fit(X[:15_000], y[:15_000]), clone(estimator).fit(X[:15_000], y[:15_000])
    ours, plain = (churn_rate(champion=champion.predict(X[15_000:]), challenger=m.predict(X[15_000:])) for m in models)
    assert ours <= budget < plain
    assert constrained.within_budget_
    assert constrained.multiplier_ > 0


def test_a_budget_that_cannot_be_met_is_said_so(data):
    X, y = (part[:2000] for part in data)
    with pytest.warns(UserWarning, match="lowest churn reached"):
        model = ChurnConstrainedClassifier().fit(X / X.std(), y, champion_scores=np.arange(2000) % 2)
    assert not model.within_budget_
    assert model.churn_ == min(trial["churn"] for trial in model.trials_)


def test_an_estimator_without_sample_weights_is_refused(data):
    with pytest.raises(ValueError, match="takes no sample_weight"):
        ChurnConstrainedClassifier(KNeighborsClassifier()).fit(*data)


def test_the_estimators_and_metrics_import_no_orchestrator():
    code = (
        "import sys; from churngate import ChurnConstrainedClassifier, Calibrator, churn_rate, calibration_error;"
        "print({'prefect', 'mlflow', 'great_expectations'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
