import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from churngate.core.calibrators import Calibrator
from churngate.model.calibration import Calibration
from churngate.training.calibration.fit import fit_calibration

pytestmark = pytest.mark.filterwarnings("error")

SMOOTH = ("logistic", "beta", "spline")
KINDS = ("none", *SMOOTH, "isotonic", "bayes")
METHODS = ("auto", *KINDS)
GRID = np.concatenate([[-1e300, -1, 0, 1e-300], np.linspace(1e-9, 1 - 1e-9, 501), [1, 2, 1e300]])


def draw(rows, seed=0, mean=-0.5):
    """Return true probabilities, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    truth = expit(rng.normal(mean, 1.5, rows))
    return truth, (rng.random(rows) < truth).astype(int)


def timid(truth):
    return expit(logit(truth) / 2 + 0.3)


def mean_gap(calibration, scores, truth):
    return np.abs(calibration.apply(scores) - truth).mean()


@pytest.mark.parametrize(
    ("kind", "parameters", "expected"),
    [
        ("none", {}, [1e-6, 0.2, 0.5, 0.9]),
        ("logistic", {"clip": 0.1, "slope": 2, "intercept": 0}, [1 / 82, 1 / 17, 1 / 2, 81 / 82]),
        ("beta", {"clip": 0.1, "a": 2, "b": 1, "intercept": 0}, [1 / 91, 1 / 21, 1 / 3, 81 / 91]),
        ("isotonic", {"scores": [0.1, 0.6], "probabilities": [0.2, 0.7]}, [0.2, 0.3, 0.6, 0.7]),
        ("bayes", {"edges": [0.1, 0.5, 0.8], "probabilities": [0.3, 0.6]}, [0.3, 0.3, 0.6, 0.6]),
    ],
)
def test_stored_parameters_keep_their_meaning(kind, parameters, expected):
    calibration = Calibration.from_dict({"kind": kind, "parameters": parameters, "shift": 0})
    assert calibration.apply(np.array([0, 0.2, 0.5, 0.9])) == pytest.approx(expected)


def test_a_stored_spline_is_the_integral_of_its_slopes():
    knots, slopes = [-1, 0.5, 2], [0.5, 2, 0.1]
    parameters = {"clip": 1e-9, "knots": knots, "slopes": slopes, "intercept": -1}
    calibration = Calibration.from_dict({"kind": "spline", "parameters": parameters, "shift": 0.25})
    ends = np.linspace(-4, 4, 17)
    areas = np.array([quad(np.interp, -1, end, args=(knots, slopes), points=knots)[0] for end in ends])
    assert logit(calibration.apply(expit(ends))) == pytest.approx(areas - 0.75)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_scores_the_same_alone_in_a_batch_and_after_json(kind):
    truth, labels = draw(40_000)
    calibration = fit_calibration(timid(truth), labels, kind, prior=0.1)
    restored = Calibration.from_dict(json.loads(json.dumps(calibration.to_dict(), allow_nan=False)))
    assert restored == calibration
    assert restored.kind == kind
    alone = [restored.apply(truth[row : row + 1])[0] for row in range(0, len(truth), 400)]
    assert alone == calibration.apply(truth)[::400].tolist()
    assert calibration.apply(np.array([])).shape == (0,)
    assert np.isnan(calibration.apply(np.array([np.nan]))).all()


def test_logistic_matches_scikit_learns_sigmoid_on_the_logit():
    truth, labels = draw(3000)
    margins = logit(timid(truth))[:, None]
    model = FrozenEstimator(LogisticRegression().fit(margins, labels))
    expected = CalibratedClassifierCV(model, method="sigmoid").fit(margins, labels).predict_proba(margins)
    fitted = fit_calibration(timid(truth), labels, "logistic")
    assert fitted.apply(timid(truth)) == pytest.approx(expected[:, 1], abs=1e-4)


def test_beta_recovers_the_parameters_of_two_beta_densities():
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.beta(2, 5, 50_000), rng.beta(4, 4, 50_000)])
    fitted = fit_calibration(scores, np.repeat([0, 1], 50_000), "beta").parameters
    assert (fitted["a"], fitted["b"]) == pytest.approx((4 - 2, 5 - 4), abs=0.1)


def test_isotonic_matches_scikit_learn_but_for_its_pure_ends():
    truth, labels = draw(300)
    fitted = fit_calibration(truth, labels, "isotonic").apply(truth)
    expected = IsotonicRegression().fit_transform(truth, labels)
    inner = (expected > 0.15) & (expected < 0.85)
    assert fitted[inner] == pytest.approx(expected[inner])
    assert expected.min() == 0 < 0.005 < fitted.min() < fitted.max() < 0.995 < expected.max() == 1


@pytest.mark.parametrize("prior", [None, 0.05])
def test_bayes_is_bayes_rule_on_two_histograms(prior):
    truth, labels = draw(100_000)
    edges = np.linspace(truth.min(), truth.max(), 15)
    negative, positive = (np.histogram(truth[labels == label], edges, density=True)[0] for label in (0, 1))
    rate = prior or labels.mean()
    expected = positive * rate / (positive * rate + negative * (1 - rate))
    fitted = fit_calibration(truth, labels, "bayes", prior=prior)
    assert fitted.apply((edges[1:] + edges[:-1]) / 2) == pytest.approx(expected, abs=0.005)


def test_bayes_fills_empty_bins_from_their_neighbours():
    scores, labels = np.repeat([0.2, 0.8], 1000), np.repeat([0, 1, 0, 1], [900, 100, 300, 700])
    fitted = fit_calibration(scores, labels, "bayes", edges=4)
    assert fitted.apply(np.array([0, 0.5, 1])) == pytest.approx([0.1, 0.4, 0.7], abs=0.001)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "none"])
def test_the_true_probability_is_recovered(method):
    truth, labels = draw(20_000)
    # Steps cannot follow a smooth truth: a step of 0.1 is 0.025 off on average.
    limit = {"isotonic": 0.02, "bayes": 0.035}.get(method, 0.01)
    assert mean_gap(fit_calibration(timid(truth), labels, method), timid(truth), truth) < limit


@pytest.mark.parametrize("weight", [0.2, 1, 20])
def test_auto_undoes_a_blend_with_hard_decisions(weight):
    truth, labels = draw(6500)
    scores = (truth + weight * expit(8 * logit(truth))) / (1 + weight)
    assert mean_gap(fit_calibration(scores, labels), scores, truth) < 0.02


def test_auto_takes_the_simplest_of_calibrators_that_tie():
    scores, labels = np.repeat([0.2, 0.7], 10_000), np.repeat([0, 1, 0, 1], [8000, 2000, 3000, 7000])
    assert fit_calibration(scores, labels).kind == "none"
    assert fit_calibration(timid(scores), labels).kind == "logistic"


def test_auto_leaves_the_smooth_curves_when_the_truth_is_not_one():
    rng = np.random.default_rng(0)
    scores, chance = rng.random((2, 5000))
    assert fit_calibration(scores, chance < np.where(scores > 0.37, 0.95, 0.05)).kind == "isotonic"
    assert fit_calibration(scores, chance < 0.1 + 3 * (scores - 0.5) ** 2).kind == "bayes"


def test_groups_stop_repeated_rows_from_rewarding_memory():
    truth, labels = (np.repeat(column, 30) for column in draw(150))
    assert fit_calibration(truth, labels).kind in ("isotonic", "bayes")
    assert fit_calibration(truth, labels, groups=np.repeat(np.arange(150) * -7, 30)).kind in ("none", *SMOOTH)
    assert fit_calibration(truth, labels, groups=np.zeros(len(truth), int)).kind in SMOOTH


@pytest.mark.parametrize("method", METHODS)
def test_a_prior_undoes_sampling_by_class(method):
    truth, labels = draw(100_000, mean=-3)
    kept = (labels == 1) | (np.arange(len(labels)) % 8 == 0)
    scores = expit(logit(truth) + np.log(8))
    fitted = fit_calibration(scores[kept], labels[kept], method, prior=labels.mean())
    assert mean_gap(fitted, scores, truth) < 0.012


AWKWARD = {
    "two rows": ([0.2, 0.6], [0, 1]),
    "one positive": (np.linspace(0.1, 0.9, 10), np.arange(10) == 6),
    "two positives in many": (np.linspace(0, 0.01, 5000), np.arange(5000) % 2500 == 2499),
    "constant": (np.full(50, 0.3), np.arange(50) < 10),
    "all zero": (np.zeros(10), np.arange(10) < 2),
    "all one": (np.ones(10), np.arange(10) < 2),
    "one bit apart": (np.repeat([0.5, np.nextafter(0.5, 1)], 10), np.arange(20) % 3 == 0),
    "separated": (np.linspace(0.01, 0.99, 2000), np.arange(2000) >= 1000),
    "reversed": (np.linspace(0.01, 0.99, 200), np.arange(200) < 100),
    "decisions": (np.arange(100) >= 50, np.arange(100) >= 45),
    "saturated": (expit(np.linspace(-800, 800, 300)), np.arange(300) % 7 < np.linspace(0, 7, 300)),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_samples_give_sane_probabilities(case, method):
    calibration = fit_calibration(*AWKWARD[case], method)
    json.dumps(calibration.to_dict(), allow_nan=False)
    probabilities = calibration.apply(GRID)
    assert ((probabilities >= 1e-6) & (probabilities <= 1 - 1e-6)).all()
    assert calibration.kind == "bayes" or (np.diff(probabilities) >= -1e-12).all()
    assert calibration == fit_calibration(*AWKWARD[case], method)


@pytest.mark.parametrize("method", SMOOTH)
def test_ten_separated_rows_do_not_give_certainty(method):
    scores = np.linspace(0.3, 0.7, 10)
    probabilities = fit_calibration(scores, scores > 0.5, method).apply(scores)
    assert 0.02 < probabilities[0] < 0.2 < 0.8 < probabilities[-1] < 0.98


@pytest.mark.parametrize("method", SMOOTH)
def test_a_forests_exact_zeros_do_not_steer_the_fit(method):
    truth, labels = draw(20_000, mean=-2.5)
    scores = np.random.default_rng(1).binomial(200, truth) / 200
    assert mean_gap(fit_calibration(scores, labels, method), scores, scores) < 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "platt"}, "platt"),
        ({"prior": 1.0}, "prior"),
        ({"edges": 2}, "edges"),
        ({"scores": [0.1, np.nan]}, "got nan"),
        ({"scores": [0.1, 3]}, "got 3"),
        ({"labels": [0, 2]}, "got 2"),
        ({"labels": [1, 1]}, "both classes"),
        ({"scores": [], "labels": []}, "both classes"),
        ({"groups": [1]}, "one length"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fit_calibration(**{"scores": [0.1, 0.9], "labels": [0, 1], **change})


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.01, -3), (1e4, 0), (50, 600), (1e-3, 1e3)])
def test_the_estimator_takes_margins_on_any_scale(scale, offset):
    truth, labels = draw(10_000)
    margins = logit(truth) * scale + offset
    fitted = Calibrator().fit(margins, np.where(labels, "yes", "no"))
    assert np.abs(fitted.predict_proba(margins)[:, 1] - truth).mean() < 0.015
    assert fitted.predict([-1e9, 1e9]).tolist() == ["no", "yes"]


def test_the_estimator_clones_pickles_and_ends_a_pipeline():
    truth, labels = draw(1000)
    column = pd.DataFrame({"score": truth})
    pipeline = make_pipeline(FunctionTransformer(timid), Calibrator("beta", prior=0.3))
    restored = pickle.loads(pickle.dumps(clone(pipeline).fit(column, labels)))
    expected = fit_calibration(timid(truth), labels, "beta", prior=0.3).apply(timid(truth))
    assert restored.predict_proba(column)[:, 1] == pytest.approx(expected)
    assert cross_val_score(pipeline, column, labels, scoring="roc_auc").min() > 0.7
    with pytest.raises(ValueError, match="one score a row"):
        Calibrator().fit(np.column_stack([1 - truth, truth]), labels)


class FirstColumn(Calibrator):
    """scikit-learn's checks feed several features, which `Calibrator` refuses. This passes it the first."""

    def fit(self, X, y):
        return super().fit(self.first(X), y)

    def predict_proba(self, X):
        return super().predict_proba(self.first(X))

    @staticmethod
    def first(X):
        array = np.asarray(X)
        return array[:, :1] if array.ndim == 2 else X


NOT_APPLICABLE = {
    "check_fit1d": "wants 1-D input refused, but that is the natural shape of scores",
    "check_fit2d_predict1d": "wants 1-D input refused",
    "check_n_features_in": "wants several features counted",
    "check_n_features_in_after_fitting": "wants several features counted",
    "check_classifiers_train": "wants an accuracy that takes both features, and their number checked",
}


def test_scikit_learns_estimator_checks():
    results = check_estimator(FirstColumn("logistic"), on_fail=None, on_skip=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert failed.keys() == NOT_APPLICABLE.keys(), failed
