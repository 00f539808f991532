"""Which hyperparameters a search varies, and how far."""

from typing import Any, NamedTuple


class Range(NamedTuple):
    """The values to try, both ends included. They are whole numbers where the ends are."""

    low: float
    high: float
    log: bool = True

    def nearest(self, value: float | None) -> float:
        """Return the value in the range that is most like another. One that is not set is like the lowest."""
        return self.low if value is None else min(max(value, self.low), self.high)

    def draw(self, trial: Any, key: str) -> float:
        """Ask an Optuna trial for a value. It is cut to two digits, so that the verdict can give it exactly."""
        if isinstance(self.low, int):
            return trial.suggest_int(key, self.low, self.high, log=self.log)
        return float(f"{trial.suggest_float(key, self.low, self.high, log=self.log):.2g}")


_COLUMNS = Range(0.2, 1.0, log=False)
_PENALTY = Range(0.1, 100.0)
_BOOSTER = {
    "learning_rate": Range(0.02, 0.15),
    "subsample": Range(0.5, 1.0, log=False),
    "colsample_bytree": _COLUMNS,
    "reg_lambda": _PENALTY,
}

# The number of trees is not searched: boosting stops early, and a forest only gains from more.
RANGES: dict[str, dict[str, Range]] = {
    "trees": {
        "learning_rate": Range(0.04, 0.2),
        "max_leaf_nodes": Range(3, 64),
        "min_samples_leaf": Range(5, 200),
        "l2_regularization": _PENALTY,
        "max_features": _COLUMNS,
    },
    "linear": {"C": Range(0.001, 100.0)},
    "forest": {"min_samples_leaf": Range(2, 100), "max_features": Range(0.1, 0.8, log=False)},
    "network": {"hidden_units": Range(4, 64), "alpha": _PENALTY},
    "lightgbm": _BOOSTER | {"num_leaves": Range(3, 128), "min_child_samples": Range(5, 200)},
    "xgboost": _BOOSTER | {"max_depth": Range(2, 10), "min_child_weight": Range(1.0, 50.0)},
}
