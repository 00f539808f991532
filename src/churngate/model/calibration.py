"""A fitted calibrator as plain data, and the arithmetic that applies it.

This is a stored format: what a kind does with its parameters must never change.

    none
    logistic   clip, slope, intercept          log odds = slope logit(s) + intercept
    beta       clip, a, b, intercept           log odds = a log(s) - b log(1 - s) + intercept
    spline     clip, knots, slopes, intercept  log odds = intercept + the integral, from the first knot to
                                               logit(s), of a slope that is linear between knots, level beyond
    isotonic   scores, probabilities           straight lines between these points, level beyond
    bayes      edges, probabilities            one probability a bin; the outer bins have no end

Scores are kept `clip` away from 0 and 1 before a logarithm is taken. `shift` is then added to the log odds.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from .reading.cells import Floats

# No probability is nearer than this to 0 or 1.
FLOOR = 1e-6
# Temporaries of this length stay in the processor's cache.
_BLOCK = 16_384


@dataclass(frozen=True)
class Calibration:
    """A map from scores in [0, 1] to probabilities."""

    kind: str = "none"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    shift: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in _CURVES:
            raise ValueError(f'unknown calibrator "{self.kind}"; the kinds are {", ".join(_CURVES)}')
        plain = {name: np.asarray(value, dtype=float).tolist() for name, value in self.parameters.items()}
        object.__setattr__(self, "parameters", plain)
        object.__setattr__(self, "shift", float(self.shift))

    def apply(self, scores: NDArray[Any]) -> Floats:
        """Return each score's probability, in [FLOOR, 1 - FLOOR]. A NaN stays NaN."""
        scores = np.asarray(scores, dtype=np.float64)
        flat = scores.ravel()
        result = np.empty(flat.size)
        for start in range(0, flat.size, _BLOCK):
            block = _CURVES[self.kind](_within(flat[start : start + _BLOCK], 0.0), **self._arrays)
            if self.shift:
                block = expit(logit(block) + self.shift)
            result[start : start + _BLOCK] = _within(block, FLOOR)
        return result.reshape(scores.shape)

    def to_dict(self) -> dict[str, Any]:
        """Return the calibration as JSON values."""
        parameters = {name: value.tolist() for name, value in self._arrays.items()}
        return {"kind": self.kind, "parameters": parameters, "shift": self.shift}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild what `to_dict` returned."""
        return cls(stored["kind"], stored["parameters"], stored["shift"])

    @cached_property
    def _arrays(self) -> dict[str, Floats]:
        return {name: np.array(value) for name, value in self.parameters.items()}


def _within(values: Floats, gap: float) -> Floats:
    # np.clip costs several times as much on one row.
    return np.minimum(np.maximum(values, gap), 1 - gap)


def _none(scores: Floats) -> Floats:
    return scores


def _logistic(scores: Floats, clip: float, slope: float, intercept: float) -> Floats:
    return expit(slope * logit(_within(scores, clip)) + intercept)


def _beta(scores: Floats, clip: float, a: float, b: float, intercept: float) -> Floats:
    scores = _within(scores, clip)
    return expit(a * np.log(scores) - b * np.log1p(-scores) + intercept)


def _spline(scores: Floats, clip: float, knots: Floats, slopes: Floats, intercept: float) -> Floats:
    return expit(integrate_slopes(logit(_within(scores, clip)), knots, slopes) + intercept)


def _isotonic(values: Floats, scores: Floats, probabilities: Floats) -> Floats:
    return np.interp(values, scores, probabilities)


def _bayes(scores: Floats, edges: Floats, probabilities: Floats) -> Floats:
    return np.where(np.isnan(scores), np.nan, probabilities[edges[1:-1].searchsorted(scores, side="right")])


def integrate_slopes(x: Floats, knots: Floats, slopes: Floats) -> Floats:
    """Return the quadratic spline that is 0 at the first knot and has these slopes at the knots."""
    heights = np.zeros(len(knots))
    heights[1:] = ((knots[1:] - knots[:-1]) * (slopes[1:] + slopes[:-1]) / 2).cumsum()
    left = knots[1:].searchsorted(x, side="right")
    # The trapezium rule is exact for a slope that is linear.
    return heights[left] + (x - knots[left]) * (slopes[left] + np.interp(x, knots, slopes)) / 2


_CURVES: dict[str, Callable[..., Floats]] = {
    "none": _none,
    "logistic": _logistic,
    "beta": _beta,
    "spline": _spline,
    "isotonic": _isotonic,
    "bayes": _bayes,
}
