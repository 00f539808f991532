"""How much each column raises or lowers a row's score, against a typical row's: its Shapley value."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from churngate.explaining.attribution import shapley_of_score
from churngate.explaining.background import followed_by, typical_rows
from churngate.explaining.tree_shap import tree_shap
from churngate.model.calibration import Calibration
from churngate.model.chain import Link
from churngate.model.encoder import Encoder, Feature
from churngate.model.layers import Layers
from churngate.model.opening import XGBoostBooster, library_of
from churngate.model.packed import Packed
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Rows

# The sampler walks one order of the columns from each typical row. A linear model needs only their mean.
SAMPLED_ROWS, _AVERAGED_ROWS = 32, 1_000


def contributions(link: Link, rows: Rows) -> Floats:
    """Return a value for each row and each of the scorer's columns, which depends on no other row.

    They are of the score before calibration, unless a higher score can get a lower probability.
    """
    scorer, is_rising = link.scorer, _is_rising(link.scorer.calibration)
    if is_rising and (exact := _exact(link, rows)) is not None:
        return exact
    together = followed_by(rows, typical_rows(link, SAMPLED_ROWS))
    own, typical = np.split(np.arange(len(together)), [len(rows)])
    return shapley_of_score(scorer.scores if is_rising else scorer.probability, scorer.columns, together, own, typical)


def _is_rising(calibration: Calibration) -> bool:
    """Tell whether a curve rises somewhere and falls nowhere. Only `bayes` is fitted with no such constraint."""
    corners = [*calibration.parameters.get("edges", ()), *calibration.parameters.get("scores", ())]
    steps = np.diff(calibration.apply(np.sort([*corners, *expit(np.linspace(-12, 12, 49))])))
    return bool(steps.min() > -1e-12 and steps.max() > 0)


def _exact(link: Link, rows: Rows) -> Floats | None:
    encoder, packed = link.scorer.encoder, link.scorer.estimator
    model = packed.opened.model
    if isinstance(model, Layers):
        return _of_linear(link, model.layers[0][0][:, 0], rows) if len(model.layers) == 1 else None
    if packed.storage == "onnx":
        values = tree_shap(packed.content, encoder.matrix(rows))
    else:
        values = _of_booster(packed, encoder, rows)
    return None if values is None else values @ _inputs_of_columns(encoder)


def _of_linear(link: Link, weights: Floats, rows: Rows) -> Floats:
    """Return each weight times its input's distance from the mean, summed for each column."""
    encoder = link.scorer.encoder
    mean = np.asarray(encoder.matrix(typical_rows(link, _AVERAGED_ROWS)).mean(axis=0)).ravel()
    # A number is followed by its mark for a missing cell. It was standardised, so its own mean is known to be 0.
    is_number = [not one.is_one_hot and at % 2 == 0 for one in encoder.features for at in range(_width(encoder, one))]
    by_column = sparse.diags_array(weights) @ _inputs_of_columns(encoder)
    return (encoder.matrix(rows) @ by_column).toarray() - np.where(is_number, 0.0, mean) @ by_column


def _of_booster(packed: Packed, encoder: Encoder, rows: Rows) -> Floats | None:
    """Ask LightGBM or XGBoost, where the whole model is theirs: a built-in kind, or a user's with no steps before."""
    model, library = packed.opened.model, library_of(packed.opened.model)
    if library == "lightgbm" and not getattr(model, "booster_", model).params.get("linear_tree"):
        values = model.predict(encoder.matrix(rows), pred_contrib=True)
    elif packed.storage == "xgboost":
        values = _of_xgboost(model.booster, encoder.matrix(rows), feature_types=model.booster.feature_types)
    elif isinstance(model, XGBoostBooster):
        values = _of_xgboost(model.booster, encoder.matrix(rows))
    elif library == "xgboost":
        # A classifier that stopped early keeps its later trees, and does not use them.
        trees = getattr(model, "best_iteration", -1) + 1
        values = _of_xgboost(model.get_booster(), encoder.matrix(rows), trees, missing=model.missing)
    else:
        return None
    # The last value is the typical score. A model that scores each class apart has twice as many.
    if values.shape[1:] != (_inputs_of_columns(encoder).shape[0] + 1,):
        return None
    return values[:, :-1].astype(np.float64) * (-1 if packed.classes and packed.positive_position() == 0 else 1)


def _of_xgboost(booster: Any, matrix: Any, trees: int = 0, **options: Any) -> Any:
    data = import_module("xgboost").DMatrix(matrix, enable_categorical=True, **options)
    return booster.predict(data, pred_contribs=True, iteration_range=(0, trees))


def _inputs_of_columns(encoder: Encoder) -> Any:
    """Return a matrix with a 1 where one of the estimator's inputs comes from one of the table's columns."""
    column = np.arange(len(encoder.features)).repeat([_width(encoder, feature) for feature in encoder.features])
    return sparse.csr_array((np.ones(len(column)), (np.arange(len(column)), column)))


def _width(encoder: Encoder, feature: Feature) -> int:
    """Count the inputs that `Encoder.matrix` makes of a feature."""
    if encoder.layout == "scaled":
        return len(feature.names) + 2 if feature.is_one_hot else 2 * len(feature.center)
    return 1 if encoder.layout == "frame" else len(feature.center) or 1
