"""Retrain a binary classifier, and release it only when it is calibrated and flips few decisions.

Each name is imported when it is first used, so the estimators and metrics load neither Prefect nor MLflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from churngate.api import (
        adopt,
        approve,
        audit,
        backtest,
        erase,
        flips,
        gate,
        history,
        monitor,
        predict,
        rollback,
        run,
    )
    from churngate.core.calibrators import Calibrator
    from churngate.core.classifier import ChurnConstrainedClassifier
    from churngate.errors import ChurngateError, DataError, SettingsError
    from churngate.gating.verdict import Verdict
    from churngate.metrics.churn import churn_breakdown, churn_rate, negative_flip_rate
    from churngate.metrics.probabilities import calibration_error

__all__ = [
    "Calibrator", "ChurnConstrainedClassifier", "ChurngateError", "DataError", "SettingsError", "Verdict", "adopt",
    "approve", "audit", "backtest", "calibration_error", "churn_breakdown", "churn_rate", "erase", "flips", "gate",
    "history", "monitor", "negative_flip_rate", "predict", "rollback", "run",
]  # fmt: skip

_MODULES = {
    "api": (
        "adopt",
        "approve",
        "audit",
        "backtest",
        "erase",
        "flips",
        "gate",
        "history",
        "monitor",
        "predict",
        "rollback",
        "run",
    ),
    "core.calibrators": ("Calibrator",),
    "metrics.churn": ("churn_breakdown", "churn_rate", "negative_flip_rate"),
    "core.classifier": ("ChurnConstrainedClassifier",),
    "metrics.probabilities": ("calibration_error",),
    "gating.verdict": ("Verdict",),
    "errors": ("ChurngateError", "DataError", "SettingsError"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"churngate.{module}"), name)
    raise AttributeError(f"module 'churngate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
