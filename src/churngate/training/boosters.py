"""LightGBM and XGBoost, through their own interfaces, which take categories and soft targets as they are."""

from importlib.util import find_spec
from typing import Any

from churngate.errors import SettingsError
from churngate.model.packed import Packed
from churngate.training.examples import Examples
from churngate.training.pickling import distributions_of

BOOSTERS = ("lightgbm", "xgboost")


def require_library(kind: str) -> None:
    """Stop where a booster's extra is not installed."""
    if kind in BOOSTERS and not find_spec(kind):
        raise SettingsError(f"--model {kind} needs the `{kind}` extra", f"install churngate with [{kind}]")


def fit_booster(kind: str, options: dict[str, Any], examples: Examples, unseen: Examples | None) -> Packed:
    """Fit a booster. It stops when it gains no more on the `unseen` rows, and keeps its best trees."""
    options = {key: value for key, value in options.items() if value is not None}
    if examples.directions:
        options["monotone_constraints"] = examples.directions
    rounds, patience = options.pop("n_estimators"), options.pop("early_stopping_rounds")
    fit = _fit_lightgbm if kind == "lightgbm" else _fit_xgboost
    content = fit(options, rounds, patience, examples, unseen if patience else None)
    return Packed(kind, content, distributions_of([kind]))  # type: ignore[arg-type]


def _fit_lightgbm(
    options: dict[str, Any], rounds: int, patience: int, examples: Examples, unseen: Examples | None
) -> bytes:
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
    return booster.model_to_string().encode()


def _fit_xgboost(
    options: dict[str, Any], rounds: int, patience: int, examples: Examples, unseen: Examples | None
) -> bytes:
    import xgboost

    types = ["c" if at in examples.categorical else "q" for at in range(examples.matrix.shape[1])]

    def matrix(rows: Examples) -> Any:
        return xgboost.DMatrix(
            rows.matrix, rows.target, weight=rows.weights, feature_types=types, enable_categorical=True
        )

    booster = xgboost.train(
        options | {"objective": "binary:logistic", "tree_method": "hist", "verbosity": 0},
        matrix(examples),
        rounds,
        evals=[(matrix(unseen), "unseen")] if unseen else None,
        callbacks=[xgboost.callback.EarlyStopping(rounds=patience, save_best=True)] if unseen else None,
        verbose_eval=False,
    )
    return bytes(booster.save_raw("ubj"))
