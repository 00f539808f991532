"""LightGBM and XGBoost, through their own interfaces, which take categories and soft targets as they are."""

from importlib.util import find_spec
from typing import Any

from churngate.errors import SettingsError
from churngate.model.packed import Packed
from churngate.training.examples import Examples
from churngate.training.pickling import distributions_of

BOOSTERS = ("lightgbm", "xgboost")
XGBOOST_OPTIONS = {"objective": "binary:logistic", "tree_method": "hist", "verbosity": 0}


def require_library(kind: str) -> None:
    """Stop where a booster's extra is not installed."""
    if kind in BOOSTERS and not find_spec(kind):
        raise SettingsError(f"--model {kind} needs the `{kind}` extra", f"install churngate with [{kind}]")


def fit_booster(kind: str, options: dict[str, Any], examples: Examples, unseen: Examples | None) -> Packed:
    """Fit a booster. It stops when it gains no more on the `unseen` rows, and keeps its best trees."""
    options, rounds, patience = booster_settings(options, examples)
    fit = _fit_lightgbm if kind == "lightgbm" else _fit_xgboost
    return fit(options, rounds, patience, examples, unseen if patience else None)


def booster_settings(options: dict[str, Any], examples: Examples) -> tuple[dict[str, Any], int, int]:
    """Return the library's parameters, the most rounds, and after how many without a gain to stop."""
    options = {key: value for key, value in options.items() if value is not None}
    if examples.directions:
        options["monotone_constraints"] = examples.directions
    rounds, patience = options.pop("n_estimators"), options.pop("early_stopping_rounds")
    return options, rounds, patience


def feature_types(examples: Examples) -> list[str]:
    """Tell XGBoost which columns are categories, and which quantities."""
    return ["c" if at in examples.categorical else "q" for at in range(examples.matrix.shape[1])]


def packed_xgboost(booster: Any) -> Packed:
    """Return a fitted booster of XGBoost as its file."""
    return Packed("xgboost", bytes(booster.save_raw("ubj")), distributions_of(["xgboost"]))


def trees_in(booster: Packed) -> int:
    """Return how many trees a booster has."""
    model = booster.opened.model
    return model.num_trees() if booster.storage == "lightgbm" else model.booster.num_boosted_rounds()


def _fit_lightgbm(
    options: dict[str, Any], rounds: int, patience: int, examples: Examples, unseen: Examples | None
) -> Packed:
    import lightgbm

    # The library takes a seed of 31 bits, and ignores `subsample` unless it is told how often to draw.
    options |= {"random_state": options["random_state"] % 2**31, "subsample_freq": 1}
    fixed = {"objective": "cross_entropy", "verbose": -1, "deterministic": True, "force_col_wise": True}
    categorical = list(examples.categorical)
    rows = lightgbm.Dataset(examples.matrix, examples.target, weight=examples.weights, categorical_feature=categorical)
    booster = lightgbm.train(
        options | fixed,
        rows,
        rounds,
        valid_sets=[rows.create_valid(unseen.matrix, unseen.target, unseen.weights)] if unseen else None,
        callbacks=[lightgbm.early_stopping(patience, verbose=False)] if unseen else None,
    )
    return Packed("lightgbm", booster.model_to_string().encode(), distributions_of(["lightgbm"]))


def _fit_xgboost(
    options: dict[str, Any], rounds: int, patience: int, examples: Examples, unseen: Examples | None
) -> Packed:
    import xgboost

    def matrix(rows: Examples) -> Any:
        return xgboost.DMatrix(
            rows.matrix, rows.target, weight=rows.weights, feature_types=feature_types(rows), enable_categorical=True
        )

    booster = xgboost.train(
        options | XGBOOST_OPTIONS,
        matrix(examples),
        rounds,
        evals=[(matrix(unseen), "unseen")] if unseen else None,
        callbacks=[xgboost.callback.EarlyStopping(rounds=patience, save_best=True)] if unseen else None,
        verbose_eval=False,
    )
    return packed_xgboost(booster)
