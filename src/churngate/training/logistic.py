"""Logistic regression for a search, which fits it to the same rows with one target after another.

L-BFGS learns the loss's curvature step by step, in dozens of passes over the rows. With few columns it is quicker to
compute the curvature on a sample, and to run BFGS from that. The loss and the test of convergence are scikit-learn's.
"""

import copy
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit
from sklearn import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_array

from churngate.model.reading.cells import Floats
from churngate.training.examples import Examples
from churngate.training.threads import one_blas_thread
from churngate.training.weighting import fit_weighted

# The curvature costs the square of the columns for each sampled row, and each step their cube.
_MOST_COLUMNS = 300
_SAMPLED_PER_COLUMN = 40
# The curvature is computed again after so many steps, at most so many times.
_STEPS, _ROUNDS = 6, 5
# Keeps the curvature invertible where columns repeat each other, as one-hot ones do, and the penalty is weak.
_DAMPING = 1e-8
# Any other parameter may change the loss or the solver.
_FREE_PARAMETERS = {"C", "alpha", "tol", "max_iter", "random_state", "warm_start"}


class LogisticFits:
    """Fits a `LogisticRegression` to some rows, each time from the coefficients of the time before."""

    def __init__(self, estimator: LogisticRegression, matrix: Any, weights: Floats | None) -> None:
        self._last, self._matrix, self._weights = clone(estimator), matrix, weights
        self._loss = _Loss.of(estimator, matrix, weights)

    def fit(self, target: Floats) -> LogisticRegression:
        """Return a new estimator, fitted to a target between 0 and 1."""
        estimator = copy.deepcopy(self._last)
        is_fitted, is_solved = hasattr(estimator, "coef_"), False
        if self._loss:
            start = np.append(estimator.coef_, estimator.intercept_) if is_fitted else np.zeros_like(self._loss.penalty)
            with one_blas_thread():
                found, steps, is_solved = self._loss.minimise(start, target, estimator.tol)
            estimator.coef_, estimator.intercept_, estimator.n_iter_ = found[None, :-1], found[-1:], np.array([steps])
        # scikit-learn finishes what has not converged. It also ends the first fit, which sets the other attributes.
        if not (is_fitted and is_solved):
            given = estimator.warm_start
            fit_weighted(estimator.set_params(warm_start=True), Examples(self._matrix, target, self._weights))
            estimator.set_params(warm_start=given)
        self._last = estimator
        return estimator


class _Loss:
    """The mean log loss plus the L2 penalty. The intercept is the last coefficient, and has no penalty."""

    def __init__(self, matrix: Any, weights: Floats, penalty: float) -> None:
        self.matrix, self.transposed, self.shares = matrix, matrix.T, weights / weights.sum()
        self.penalty = np.append(np.full(matrix.shape[1], penalty / weights.sum()), 0.0)
        # Even steps through the weights give the same sample as repeated rows would.
        size = _SAMPLED_PER_COLUMN * len(self.penalty)
        self.sample = matrix[weights.cumsum().searchsorted((np.arange(size) + 0.5) / size * weights.sum())]

    @classmethod
    def of(cls, estimator: LogisticRegression, matrix: Any, weights: Floats | None) -> "_Loss | None":
        """Return the estimator's loss; None where it may be another, or where L-BFGS alone is as quick."""
        given, defaults = estimator.get_params(), LogisticRegression().get_params()
        if any(given[name] != defaults[name] for name in given.keys() - _FREE_PARAMETERS):
            return None
        # From scikit-learn 1.10 on, `alpha` sets the penalty unless a number is given for `C`.
        is_inverse = isinstance(given.get("C"), Real) or "alpha" not in given
        strength, steps = given["C" if is_inverse else "alpha"], estimator.max_iter
        # A value that is no positive number is left to scikit-learn, which has the error for it.
        if not all(isinstance(value, Real) and float(value) > 0 for value in (strength, steps, estimator.tol)):
            return None
        # Fewer steps than the default may be meant to stop the fit early.
        if steps < defaults["max_iter"]:
            return None
        matrix = check_array(matrix, accept_sparse="csr", dtype=np.float64, estimator=estimator, input_name="X")
        weights = np.ones(matrix.shape[0]) if weights is None else weights
        is_tall = matrix.shape[1] <= min(_MOST_COLUMNS, weights.sum() / _SAMPLED_PER_COLUMN)
        return cls(matrix, weights, 1 / strength if is_inverse else strength) if is_tall else None

    def minimise(self, start: Floats, target: Floats, tolerance: float) -> tuple[Floats, int, bool]:
        """Return the coefficients, the steps taken, and whether the gradient is within the tolerance."""
        steps = 0
        for _ in range(_ROUNDS):
            options = {"hess_inv0": self._inverse_curvature(start), "gtol": tolerance, "maxiter": _STEPS}
            found = optimize.minimize(self._with_gradient, start, (target,), "BFGS", jac=True, options=options)
            start, steps = found.x, steps + found.nit
            if np.abs(found.jac).max() <= tolerance:
                return start, steps, True
        return start, steps, False

    def _with_gradient(self, coefficients: Floats, target: Floats) -> tuple[float, Floats]:
        logits = self.matrix @ coefficients[:-1] + coefficients[-1]
        # The log of 1 + exp(logits), in a form that cannot overflow.
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        residuals = self.shares * (np.exp(logits - softplus) - target)
        pull = self.penalty * coefficients
        loss = (self.shares * (softplus - target * logits)).sum() + pull @ coefficients / 2
        return loss, np.append(self.transposed @ residuals, residuals.sum()) + pull

    def _inverse_curvature(self, coefficients: Floats) -> Floats:
        probability = expit(self.sample @ coefficients[:-1] + coefficients[-1])
        variances = probability * (1 - probability) / len(probability)
        inner, edge = self.sample.T @ (sparse.diags_array(variances) @ self.sample), self.sample.T @ variances
        inner = inner.toarray() if sparse.issparse(inner) else inner
        curvature = np.block([[inner, edge[:, None]], [edge, variances.sum()]]) + np.diag(self.penalty)
        # On a unit diagonal, the columns' own scales cost no precision.
        roots = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
        scales = np.outer(roots, roots)
        inverse = linalg.inv(curvature / scales + _DAMPING * np.eye(len(roots))) / scales
        return (inverse + inverse.T) / 2
