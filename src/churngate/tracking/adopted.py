"""Run a scikit-learn or pyfunc classifier that churngate did not train."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
from mlflow.models import Model as MlflowModel

from churngate.core.data.labels import choose_positive
from churngate.errors import DataError, SettingsError, listing, shorten
from churngate.model.cells import MISSING_MARKS, Dialect, Floats, canonical_text, match_key
from churngate.model.columns import Column, Kind, find, read_rows
from churngate.model.dates import as_times
from churngate.model.numbers import read_numbers

_PANDAS_MARKS = [*(MISSING_MARKS - {"?"}), "None"]
_WHOLE_TYPES = {None: np.int64, "long": np.int64, "integer": np.int32, "boolean": np.bool_}
_WAY_OUT = "put its logged scores in a column and run with --champion-scores COL"


@dataclass(frozen=True)
class Foreign:
    """A loaded model. `inputs` maps each column that it takes to its type in the signature, if it has one."""

    predict: Callable[[pd.DataFrame], Any]
    inputs: dict[str, str | None]
    positive: str
    classes: list[str] | None

    def scores(self, frame: pd.DataFrame, dialect: Dialect) -> Floats:
        """Return the probability of the positive label, or 0 and 1 from a model that gives only labels."""
        labels = find(frame, self.inputs, f"the adopted champion needs it; if it is gone for good, {_WAY_OUT}")
        typed = {
            name: _typed(frame[label], kind, dialect)
            for (name, kind), label in zip(self.inputs.items(), labels, strict=True)
        }
        try:
            output = self.predict(pd.DataFrame(typed).reset_index(drop=True))
        except Exception as error:
            cause = str(error).strip().rpartition("Error: ")[2]
            raise DataError(f"the adopted champion cannot score these rows: {shorten(cause, 300)}", _WAY_OUT) from error
        scores = self._from_output(output)
        if scores.shape != (len(frame),) or not ((scores >= 0) & (scores <= 1)).all():
            raise SettingsError("the adopted champion does not give one probability or label for each row", _WAY_OUT)
        return scores

    def _from_output(self, output: Any) -> Floats:
        values = np.asarray(
            output["probability"] if isinstance(output, pd.DataFrame) and "probability" in output else output
        )
        if values.ndim == 2 and values.shape[1] == 2 and values.dtype.kind == "f":
            return values[
                :, self.classes.index(self.positive) if self.classes else int(match_key(self.positive) != "0")
            ]
        values = values.ravel()
        if values.dtype.kind == "f" and (values != np.round(values)).any():
            return values.astype(np.float64)
        codes, names = pd.factorize(values)
        keys = [match_key(canonical_text(name)) for name in names]
        if len(set(keys) - {match_key(self.positive)}) > 1:
            raise SettingsError(
                f'the adopted champion gives the labels {listing(names)}, and "{self.positive}" is not one of two',
                "adopt it again with --positive",
            )
        return np.array([key == match_key(self.positive) for key in keys] + [np.nan])[codes]


def open_foreign(folder: Path, positive: str | None) -> Foreign:
    """Load an MLflow model; through scikit-learn where possible, since its pyfunc gives labels only."""
    meta = MlflowModel.load(folder)
    schema = meta.get_input_schema()
    named = schema and schema.has_input_names() and not schema.is_tensor_spec()
    inputs = {str(spec.name): getattr(spec.type, "name", None) for spec in schema.inputs} if schema and named else {}
    if "sklearn" in meta.flavors:
        estimator = mlflow.sklearn.load_model(str(folder))
        classes = [canonical_text(label) for label in getattr(estimator, "classes_", ())]
        if len(classes) != 2:
            raise SettingsError(
                f"only a binary classifier can be adopted; this {type(estimator).__name__} has {len(classes)} classes"
            )
        names = getattr(estimator, "feature_names_in_", inputs)
        predict = getattr(estimator, "predict_proba", estimator.predict)
        foreign = Foreign(
            predict, {name: inputs.get(name) for name in names}, choose_positive(classes, positive), classes
        )
    else:
        foreign = Foreign(mlflow.pyfunc.load_model(str(folder)).predict, inputs, canonical_text(positive or "1"), None)
    if not foreign.inputs:
        raise SettingsError("the model does not name its input columns", f"log it with a signature, or {_WAY_OUT}")
    return foreign


def _typed(cells: pd.Series, kind: str | None, dialect: Dialect) -> Any:
    """Give a column the type in the signature, or else the one that pandas would have read it as."""
    if kind == "datetime":
        return as_times(_strictly(cells, "date", dialect))
    if kind in (None, "boolean") and set(words := cells.astype(str).str.strip().str.lower()) <= {"true", "false"}:
        return (words == "true").to_numpy()
    if kind == "string" or (kind is None and read_numbers(cells, dialect)[1].any()):
        return cells.astype(object).where(cells.notna() & ~cells.isin(_PANDAS_MARKS), np.nan).to_numpy()
    numbers = _strictly(cells, "number", dialect)
    if kind in _WHOLE_TYPES and (numbers == np.round(numbers)).all():
        return numbers.astype(_WHOLE_TYPES[kind])
    return numbers.astype(np.float32) if kind == "float" else numbers


def _strictly(cells: pd.Series, kind: Kind, dialect: Dialect) -> Floats:
    column = Column(str(cells.name), kind).read_by(dialect)
    return read_rows(cells.to_frame(), [column]).numbers(column)
