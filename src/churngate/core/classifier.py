"""The `standalone` method as a scikit-learn estimator. Users' pickles name this module, so it stays where it is."""

import warnings
from dataclasses import replace
from inspect import signature
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, column_or_1d, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from churngate.metrics.weights import RowWeights, checked_weights
from churngate.model.decisions import decide
from churngate.model.policies.policy import Policy
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import Predictions
from churngate.model.probabilities import calibrated, raw_scores
from churngate.model.reading.cells import Floats, Indices
from churngate.training.calibration.fit import fit_calibration
from churngate.training.examples import Examples, take_rows
from churngate.training.fits import Distillation, Target
from churngate.training.logistic import LogisticFits
from churngate.training.stability.budget import aim_for_gate
from churngate.training.stability.search import Trial, best, least_lean, search
from churngate.training.weighting import fit_weighted, gives_probabilities, require_weights


class ChurnConstrainedClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """A binary classifier whose calibrated decisions differ from a champion's on at most a share of new rows.

    Parameters
    ----------
    estimator : a classifier with `predict_proba` that takes sample weights, or a pipeline, a search or a vote of such
        classifiers. Default: logistic regression.
    champion : a fitted classifier. Wrap it in `FrozenEstimator` if this one will be cloned, or leave it out
        and give its scores to `fit`. With neither, the fit is plain.
    max_churn : the budget. The search aims far enough below it for a new sample to certify it.
    threshold : both models decide by `probability >= threshold`, except a champion whose `predict` has a rule of
        its own.
    target : "hard" pulls towards the champion's decisions, "soft" towards its probabilities, and "auto" is
        hard for logistic regression and soft otherwise.
    calibration : a method of `Calibrator`.
    validation_fraction : the share of rows held out to calibrate and to measure churn. None uses the training
        rows for both, which is sound only for a model that cannot overfit them.
    random_state : the seed of that split.

    Attributes
    ----------
    estimator_, calibration_, lean_ : the chosen fit.
    multiplier_, churn_, within_budget_ : its multiplier, its measured churn, and whether that met the aim.
    trials_ : every fit of the search, as dictionaries.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        champion: Any = None,
        max_churn: float = 0.025,
        threshold: float = 0.5,
        target: str = "auto",
        calibration: Any = "auto",
        validation_fraction: float | None = 0.25,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.champion = champion
        self.max_churn = max_churn
        self.threshold = threshold
        self.target = target
        self.calibration = calibration
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(
        self, X: Any, y: ArrayLike, champion_scores: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit. `champion_scores` are the champion's probabilities of the greater label, or its 0/1 decisions.

        A row counts as `sample_weight` rows in the fit, the calibrator and the churn.
        """
        self._check_parameters()
        X, labels = self._validated(X, y)
        champion = self._champion(X, champion_scores)
        weights = checked_weights(sample_weight, len(labels))
        train, validation = self._split(labels, weights)
        is_whole = len(train) == len(labels)
        X_train, X_validation = (X, X) if is_whole else (take_rows(X, train), take_rows(X, validation))
        train_weights, held_weights = (None, None) if weights is None else (weights[train], weights[validation])
        held = RowWeights.of(labels[validation], counts=held_weights)
        aim = aim_for_gate(self.max_churn, size := round(held.effective_size), size)
        linear = isinstance(self._base(), LogisticRegression)
        target: Target = "hard" if self.target == "hard" or (self.target == "auto" and linear) else "soft"
        is_searched = champion is not None and type(self._base()) is LogisticRegression
        logistic = LogisticFits(self._base(), X_train, train_weights) if is_searched else None
        policy = self._policy()

        def trial(multiplier: float) -> Trial:
            goal = Distillation.towards(champion, multiplier, target).blend(labels) if champion else labels
            examples = Examples(X_train, goal[train], train_weights, labels[train])
            estimator = logistic.fit(examples.target) if logistic else fit_weighted(clone(self._base()), examples)
            scores = raw_scores(estimator, X_validation)
            calibration = fit_calibration(scores, labels[validation], self.calibration, weights=held_weights)
            own = calibrated(calibration, scores)

            def leaning(lean: float) -> Trial:
                served = decide(policy, own, lean=lean)
                flips = served.decision != (champion.decision[validation] if champion else served.decision)
                churn, error, brier = (
                    float(np.average(values, weights=held_weights))
                    for values in (
                        flips,
                        served.decision != labels[validation],
                        (served.probability - labels[validation]) ** 2,
                    )
                )
                within = champion is None or churn <= aim
                return Trial(target, multiplier, churn, error, brier, within, (estimator, calibration, lean), brier)

            if not (champion and multiplier):
                return leaning(0.0)
            return least_lean(
                leaning, lambda: policy.matching_lean(own, None, champion.decision[validation], held_weights)
            )

        trials = [trial(0.0)]
        if not trials[0].within_budget:
            trials += search(trial, trials[0].churn, aim)
        self._keep(best(trials), trials, len(validation))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the calibrated probability of each class."""
        check_is_fitted(self)
        positive = calibrated(self.calibration_, raw_scores(self.estimator_, X))
        positive = decide(self._policy(), positive, lean=self.lean_).probability
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the greater label where its probability reaches the threshold, else the other."""
        decision = decide(ThresholdPolicy(self.threshold), self.predict_proba(X)[:, 1]).decision
        return self.classes_[decision.astype(int)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give the estimators in an old pickle the parameters that their classes have gained since, at the defaults."""
        for inner in state.values():
            for name, parameter in (
                signature(type(inner)).parameters.items() if isinstance(inner, BaseEstimator) else ()
            ):
                if not hasattr(inner, name) and parameter.default is not parameter.empty:
                    setattr(inner, name, parameter.default)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._base()).input_tags
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _policy(self) -> Policy:
        """scikit-learn requires `predict` to agree with `predict_proba`, so a leaning row's probability is pinned."""
        return ThresholdPolicy(self.threshold, pin=True)

    def _base(self) -> Any:
        return LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _check_parameters(self) -> None:
        def is_fraction(value: Any) -> bool:
            return isinstance(value, Real) and 0 < float(value) < 1

        champion, fraction = self.champion, self.validation_fraction
        for name, is_valid, needed in [
            ("estimator", gives_probabilities(self._base()), "a classifier with predict_proba"),
            (
                "champion",
                champion is None or hasattr(champion, "predict") or hasattr(champion, "predict_proba"),
                "a classifier",
            ),
            ("max_churn", is_fraction(self.max_churn) or self.max_churn in (0, 1), "from 0 to 1"),
            ("threshold", is_fraction(self.threshold), "between 0 and 1"),
            ("target", self.target in ("auto", "hard", "soft"), "auto, hard or soft"),
            ("validation_fraction", fraction is None or is_fraction(fraction), "between 0 and 1, or None"),
        ]:
            if not is_valid:
                raise ValueError(f"{name} must be {needed}; got {getattr(self, name)!r}")

    def _validated(self, X: Any, y: Any) -> tuple[Any, Floats]:
        require_weights(self._base())
        X, y = validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        X, y = indexable(X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(f"Only binary classification is supported. y has {len(self.classes_)} class(es).")
        return X, labels.astype(np.float64)

    def _champion(self, X: Any, given: ArrayLike | None) -> Predictions | None:
        if given is not None:
            scores = column_or_1d(given, dtype=np.float64)
        elif self.champion is None:
            return None
        elif not np.array_equal(getattr(self.champion, "classes_", self.classes_), self.classes_):
            raise ValueError(f"the champion's classes {self.champion.classes_} are not those of y, {self.classes_}")
        elif hasattr(self.champion, "predict_proba"):
            scores = raw_scores(self.champion, X)
        else:
            scores = (self.champion.predict(X) == self.classes_[1]).astype(np.float64)
        check_consistent_length(X, scores)
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(f"the champion's scores must lie in [0, 1]; they span {scores.min()} to {scores.max()}")
        by_threshold = decide(ThresholdPolicy(self.threshold), scores)
        if given is not None or not hasattr(self.champion, "predict"):
            return by_threshold
        own = np.asarray(self.champion.predict(X)).ravel() == self.classes_[1]
        # A plain classifier says yes above a half, which is no rule of its own. At a half, libraries differ.
        is_plain = ((own == ThresholdPolicy().decide(scores)) | np.isclose(scores, 0.5)).all()
        return by_threshold if is_plain else replace(by_threshold, decision=own)

    def _split(self, labels: Floats, weights: Floats | None) -> tuple[Indices, Indices]:
        rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        if self.validation_fraction is None:
            return rows, rows
        return train_test_split(
            rows, test_size=self.validation_fraction, stratify=labels[rows], random_state=self.random_state
        )

    def _keep(self, chosen: Trial, trials: list[Trial], rows: int) -> None:
        self.estimator_, self.calibration_, self.lean_ = chosen.model
        self.multiplier_, self.churn_, self.within_budget_ = (
            chosen.strength,
            chosen.churn,
            chosen.within_budget,
        )
        self.trials_ = [
            {"multiplier": t.strength, "churn": t.churn, "error": t.error, "brier": t.brier} for t in trials
        ]
        if not chosen.within_budget:
            warnings.warn(
                f"max_churn={self.max_churn} cannot be assured on {rows:,} rows: "
                f"the lowest churn reached is {chosen.churn:.4f}",
                stacklevel=3,
            )
