"""The calibrators as a scikit-learn estimator. Users' pickles name this module, so it stays where it is."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from churngate.metrics.weights import checked_weights
from churngate.model.calibration import FLOOR
from churngate.model.reading.cells import Floats
from churngate.training.calibration.fit import fit_calibration


class Calibrator(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier whose one feature is another model's score.

    Scores are 1-D or one column, and higher means more likely `classes_[1]`. If those given to `fit` all lie
    in [0, 1], they are read as probabilities. Otherwise they are margins, and pass through a sigmoid first.

    Parameters
    ----------
    method : "auto", "none", "logistic", "beta", "spline", "isotonic" or "bayes"
        `auto` chooses among the others by cross-validated log loss.
    prior : float or None
        The real rate of `classes_[1]`, where the rows were sampled by class.
    edges : int
        The number of histogram edges of `bayes`.

    Attributes
    ----------
    calibration_ : Calibration
        The fitted map; its `kind` names the calibrator.
    classes_ : ndarray
        The two labels, sorted.
    margin_ : (centre, scale) or None
        Margins reach `calibration_` as `expit((margin - centre) / scale)`. None for probabilities.

    Examples
    --------
    >>> margins = np.repeat([-3.0, 2.0], 1000)
    >>> labels = np.repeat(["no", "yes", "no", "yes"], [800, 200, 400, 600])
    >>> Calibrator().fit(margins, labels).predict_proba([2.0]).round(2)
    array([[0.4, 0.6]])
    """

    def __init__(self, method: str = "auto", prior: float | None = None, edges: int = 15) -> None:
        self.method = method
        self.prior = prior
        self.edges = edges

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit to scores `X` that their model did not learn from.

        Equal `groups` share a fold. A row counts as `sample_weight` rows.
        """
        scores, labels = _one_column(X), column_or_1d(y, warn=True)
        labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(scores, labels)
        if (weights := checked_weights(sample_weight, len(labels))) is not None:
            kept = weights > 0
            groups = None if groups is None else np.asarray(groups)[kept]
            scores, labels, weights = scores[kept], labels[kept], weights[kept]
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            check_classification_targets(labels)
            raise ValueError(f"Only binary classification is supported; y has {len(classes)} class(es)")
        self.margin_ = _margin(scores)
        self.calibration_ = fit_calibration(
            self._squash(scores), codes, self.method, prior=self.prior, edges=self.edges, groups=groups, weights=weights
        )
        self.classes_ = classes
        self.n_features_in_ = 1
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each of `classes_`, a row for each score."""
        check_is_fitted(self, "calibration_")
        positive = self.calibration_.apply(self._squash(_one_column(X)))
        return np.column_stack([1 - positive, positive])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return `classes_[1]` where its probability is at least a half, else `classes_[0]`."""
        decisions = self.predict_proba(X)[:, 1] >= 0.5
        return self.classes_[decisions.astype(int)]

    def _squash(self, scores: Floats) -> Floats:
        return scores if self.margin_ is None else expit((scores - self.margin_[0]) / self.margin_[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _one_column(X: ArrayLike) -> Floats:
    scores = check_array(X, ensure_2d=False, dtype=np.float64, input_name="X")
    if scores.ndim == 2 and scores.shape[1] != 1:
        raise ValueError(
            f"X has {scores.shape[1]} features, but Calibrator is expecting 1 features as input: "
            "one score a row, such as predict_proba(...)[:, 1]"
        )
    return scores.ravel()


def _margin(scores: Floats) -> tuple[float, float] | None:
    if scores.min() >= -FLOOR and scores.max() <= 1 + FLOOR:
        return None
    low, high = np.quantile(scores, [0.01, 0.99])
    # Margins that could be log odds are taken as such. Others would saturate the sigmoid and tie.
    if max(-low, high) <= 15:
        return 0.0, 1.0
    return float(low + high) / 2, float(high - low) / 10 or 1.0
