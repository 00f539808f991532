import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from churngate import Calibrator, ChurnConstrainedClassifier, churn_rate
from churngate.training.examples import Examples
from churngate.training.logistic import LogisticFits
from churngate.training.weighting import fit_weighted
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
    dealt = "repeated rows are dealt into other validation rows; the equivalence is tested below, with no such split"
    always = {f"check_sample_weight_equivalence_on_{kind}_data": dealt for kind in ("dense", "sparse")}
    unvalidated = "the champion sees X before the estimator validates it, so the error is the champion's own"
    failures = {
        "check_fit1d": unvalidated,
        "check_estimators_empty_data_messages": unvalidated,
        "check_classifiers_train": "it asks for high accuracy, which agreeing with an arbitrary champion rules out",
    }
    return always | failures if estimator.champion else always


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(), CalibratedClassifierCV(make_pipeline(LogisticRegression()))]
)
def test_an_estimator_without_sample_weights_is_refused(data, estimator):
    with pytest.raises(ValueError, match="takes no sample_weight"):
        ChurnConstrainedClassifier(estimator).fit(*data)


def noisy(rows=4000):
    return make_classification(rows, n_features=8, n_informative=5, flip_y=0.1, random_state=0)


def routed():
    scaler, model = StandardScaler().set_fit_request(sample_weight=False), LogisticRegression()
    return make_pipeline(scaler, model.set_fit_request(sample_weight=True))


TWO = [("a", LogisticRegression()), ("b", make_pipeline(StandardScaler(), LogisticRegression(C=0.01)))]
WRAPPERS = {
    "LogisticRegressionCV": lambda: LogisticRegressionCV(Cs=2, cv=2),
    "vote of pipelines": lambda: VotingClassifier(TWO, voting="soft"),
    "stack": lambda: StackingClassifier(TWO[:1], cv=2),
    "search of a pipeline": lambda: GridSearchCV(TWO[1][1], {"logisticregression__C": [0.1, 1]}, cv=2),
    "nested pipeline": lambda: make_pipeline(StandardScaler(), clone(TWO[1][1])),
    "routing": routed,
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapped_classifier_is_constrained_like_a_plain_one(name):
    X, y = noisy(6000)
    champion = LogisticRegression().fit(X[:60], y[:60])
    with config_context(enable_metadata_routing=name == "routing"):
        model = ChurnConstrainedClassifier(WRAPPERS[name](), champion=champion, max_churn=0.06).fit(X[:4000], y[:4000])
    churn = churn_rate(champion=champion.predict(X[4000:]), challenger=model.predict(X[4000:]))
    assert churn <= 0.06 < model.trials_[0]["churn"]


@pytest.mark.filterwarnings("ignore:max_churn")
def test_a_target_encoder_sees_each_row_once():
    rng = np.random.default_rng(0)
    codes, truth = rng.integers(0, 300, 6000), rng.uniform(0.05, 0.95, 300)
    X, y = codes[:, None], (rng.random(6000) < truth[codes]).astype(int)
    estimator = make_pipeline(TargetEncoder(), LogisticRegression())
    champion = clone(estimator).fit(X[:2000], y[:2000])
    trials = ChurnConstrainedClassifier(estimator, champion=champion, max_churn=0.1, target="soft").fit(X, y).trials_
    assert len(trials) > 1
    assert max(trial["brier"] for trial in trials) < trials[0]["brier"] + 0.015 < 0.22


def test_a_champions_own_threshold_is_what_churn_is_counted_against():
    X, y = noisy(9000)
    champion = FixedThresholdClassifier(LogisticRegression(), threshold=0.25).fit(X[:2000], y[:2000])
    model = ChurnConstrainedClassifier(champion=champion, max_churn=0.04).fit(X[:6000], y[:6000])
    assert churn_rate(champion=champion.predict(X[6000:]), challenger=model.predict(X[6000:])) <= 0.04
    assert model.trials_[0]["churn"] > 0.1


def test_whole_weights_give_what_repeated_rows_would():
    X, y = noisy()
    counts, scores = np.random.default_rng(0).integers(0, 3, len(y)) + 2 * y, expit(X[:, 1])
    rows = np.repeat(np.arange(len(y)), counts)
    for method in ("logistic", "spline", "isotonic", "bayes"):
        weighted = Calibrator(method).fit(scores, y, sample_weight=counts)
        repeated = Calibrator(method).fit(scores[rows], y[rows])
        np.testing.assert_allclose(weighted.predict_proba(scores), repeated.predict_proba(scores), atol=1e-9)
    options = {"validation_fraction": None, "calibration": "logistic", "max_churn": 1}
    weighted = ChurnConstrainedClassifier(**options).fit(X, y, scores, sample_weight=counts)
    repeated = ChurnConstrainedClassifier(**options).fit(X[rows], y[rows], scores[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)
    assert weighted.churn_ == pytest.approx(repeated.churn_)


@pytest.mark.slow
def test_the_estimators_and_metrics_import_no_orchestrator():
    code = (
        "import sys; from churngate import ChurnConstrainedClassifier, Calibrator, churn_rate, calibration_error;"
        "print({'prefect', 'mlflow', 'great_expectations'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def one_hot(X):
    return sparse.csr_matrix(pd.get_dummies(pd.DataFrame(X.round().clip(-2, 2)).astype(str), dtype=float).to_numpy())


FORMS = {
    "dense": (lambda X: X, {}),
    "a frame of float32": (lambda X: pd.DataFrame(X.astype(np.float32)).add_prefix("x"), {"C": 0.01}),
    "one-hot, with no penalty": (one_hot, {"C": np.inf}),
    "far apart in scale, and an empty column": (lambda X: X * [1e5, 1e3, 1, 1, 1, 1, 1e-3, 0], {}),
    "another loss": (lambda X: X, {"class_weight": {0: 1, 1: 2}, "fit_intercept": False}),
}


@pytest.mark.filterwarnings(
    "ignore::scipy.linalg.LinAlgWarning", "ignore:Line search of Newton", "ignore:Setting penalty"
)
@pytest.mark.parametrize("form", FORMS)
def test_a_searchs_logistic_fits_are_those_of_another_solver(form):
    (X, y), (transform, options) = noisy(), FORMS[form]
    champion, weights, matrix = X[:, 1] > 0, np.random.default_rng(0).uniform(0.5, 2, len(y)), transform(X)
    estimator = LogisticRegression(tol=1e-7, max_iter=1000, **options)
    fits = LogisticFits(estimator, matrix, weights)
    for share in (0, 0.3, 0.9):
        target = (1 - share) * y + share * champion
        newton = LogisticRegression(solver="newton-cholesky", tol=1e-9, **options)
        expected, found = fit_weighted(newton, Examples(matrix, target, weights)), fits.fit(target)
        np.testing.assert_allclose(found.predict_proba(matrix), expected.predict_proba(matrix), atol=1e-3)
        assert found.get_params() == estimator.get_params()


@pytest.mark.parametrize("wrong", [{"C": 0}, {"C": -1}, {"C": "high"}, {"tol": -1}, {"max_iter": None}])
def test_a_wrong_parameter_gets_scikit_learns_own_error(wrong):
    X, y = noisy()
    with pytest.raises(ValueError, match=f"The '{next(iter(wrong))}' parameter of LogisticRegression"):
        LogisticFits(LogisticRegression(**wrong), X, None).fit(y * 1.0)


def test_with_no_champion_the_fit_is_scikit_learns_own():
    X, y = noisy()
    fitted = ChurnConstrainedClassifier(LogisticRegression(), validation_fraction=None).fit(X, y).estimator_
    np.testing.assert_array_equal(fitted.coef_, LogisticRegression().fit(X, y).coef_)
