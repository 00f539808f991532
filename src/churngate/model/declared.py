"""What a model that was trained elsewhere says of its columns: in its signature, and in what it kept from its fit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .opening import Opened, XGBoostBooster, first_step, library_of
from .reading.conversion import CODES, NUMBER, OPAQUE
from .reading.input_types import InputType

Types = Sequence[InputType | None]

_SIGNATURE_DTYPES = {
    "double": "float64", "float": "float32", "long": "int64", "integer": "int32", "boolean": "bool", "string": "str",
    "datetime": "datetime64[us]",
}  # fmt: skip
_NUMBER = InputType(NUMBER, "model")
# The parts of scikit-learn whose estimators take only numbers.
_NUMERIC = re.compile(
    r"sklearn\.(linear_model|svm|tree|neighbors|neural_network|naive_bayes|discriminant_analysis|decomposition|cluster"
    r"|impute\._(knn|iterative)|preprocessing\._(data|polynomial|discretization)|ensemble\._(forest|gb|hist))"
)


def declared_types(opened: Opened) -> dict[str, InputType | None]:
    """Return each column's type, where the model says it. A record of its fit says more than a signature can."""
    types, record = {}, _recorded([opened.model], list(opened.inputs.values()))
    for (name, signed), recorded in zip(opened.inputs.items(), record, strict=True):
        dtype = _SIGNATURE_DTYPES.get(signed or "")
        if dtype and (recorded is None or recorded.dtype == NUMBER):
            recorded = InputType(dtype, "enforced" if library_of(opened.model) == "mlflow" else "model")
        types[name] = recorded
    return types


def _recorded(steps: list[Any], signed: list[str | None]) -> Types:
    """Return the types that some steps were fitted on, as far as the first to change the columns remembers them.

    `signed` has the signature's word on each column.
    """
    step, *rest = steps or [None]
    step, *inner = first_step(step)
    rest, name, library = inner + rest, type(step).__name__, library_of(step)
    found: Types = []
    if isinstance(step, str) or (library == "sklearn" and name == "FunctionTransformer" and step.func is None):
        found = _recorded(rest, signed) if step != "drop" else []
    elif library == "lightgbm":
        found = _of_lightgbm(getattr(step, "booster_", step), signed)
    elif library == "xgboost" or isinstance(step, XGBoostBooster):
        found = _of_xgboost(step.get_booster() if library == "xgboost" else step.booster)
    elif library == "catboost":
        others = {*step.get_cat_feature_indices(), *step.get_text_feature_indices()}
        found = [None if at in others else _NUMBER for at in range(len(step.feature_names_))]
    elif library == "sklearn":
        found = _of_scikit_learn(step, rest, signed)
    return found if len(found) == len(signed) else [None] * len(signed)


def _of_scikit_learn(step: Any, rest: list[Any], signed: list[str | None]) -> Types:
    if hasattr(step, "transformers_"):
        return _of_branches(step, rest, len(signed))
    if hasattr(step, "categories_"):
        return [
            replace(InputType.of(pd.Series(known, dtype=known.dtype)), origin="model") for known in step.categories_
        ]
    if type(step).__name__ == "SimpleImputer":
        return [_NUMBER] * len(signed) if step.statistics_.dtype.kind in "iuf" else _recorded(rest, signed)
    # Boosting encodes its own categories.
    if (encoder := getattr(step, "_preprocessor", None)) is not None:
        return [found or _NUMBER for found in _recorded([encoder], signed)]
    return [_NUMBER] * len(signed) if _NUMERIC.match(type(step).__module__) else []


def _of_branches(split: Any, rest: list[Any], count: int) -> Types:
    """A ColumnTransformer. A column that it passes through has the type that the next step takes."""
    later = _recorded(rest, [None] * max(place.stop for place in split.output_indices_.values()))
    found: list[InputType | None] = [None] * count
    for name, branch, _ in split.transformers_:
        places = split._transformer_to_input_indices[name]
        is_passed = type(branch).__name__ == "FunctionTransformer" and branch.func is None
        if len(places):
            types = later[split.output_indices_[name]] if is_passed else _recorded([branch], [None] * len(places))
            for at, one in zip(places, types, strict=True):
                found[at] = found[at] or one
    return found


def _of_lightgbm(booster: Any, signed: list[str | None]) -> Types:
    """It keeps the levels of every `category`, but the places only of those that are not ordered."""
    levels = booster.pandas_categorical or []
    unordered = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or []
    unordered = unordered if isinstance(unordered, list) else []
    places = [at for at, word in enumerate(signed) if levels and (at in unordered or word == "string")]
    if len(places) != len(levels):
        return []
    known = {at: _category(pd.Index(one)) for at, one in zip(places, levels, strict=True)}
    return [known.get(at, _NUMBER) for at in range(booster.num_feature())]


def _of_xgboost(booster: Any) -> Types:
    """Before version 3.1 it kept no levels, and went by pandas' codes."""
    kinds = booster.feature_types or ["float"] * booster.num_features()
    record = booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    levels = [] if record is None or record.empty() else [one for _, one in record.to_arrow()]
    known = {at: _category(pd.Index(one.to_pandas())) for at, one in enumerate(levels) if one is not None}
    return [known.get(at, InputType(CODES, "model")) if kind == "c" else _NUMBER for at, kind in enumerate(kinds)]


def _category(levels: pd.Index) -> InputType | None:
    found = InputType.of(pd.Series(pd.Categorical.from_codes(np.empty(0, dtype=int), levels)))
    return None if found.dtype == OPAQUE else replace(found, origin="model")
