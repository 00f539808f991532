"""An estimator, kept as the bytes of its file: a built-in kind, a booster, a user's classifier or an MLflow model."""

import json
import os
import re
import sys
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import ChurngateError, DataError, SettingsError, StoredModelError, cause_of, listing
from .opening import OPENERS, Opened
from .reading.cells import Flags, Floats, canonical_text, match_key

Storage = Literal["onnx", "npz", "lightgbm", "xgboost", "pickle", "mlflow", "column"]

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
WAY_OUT = "if a champion can no longer be run, put its logged scores in a column and add --champion-scores COL"
_SIGNS = {"positive": "1", "pos": "1", "negative": "0", "neg": "0"}
_OUTPUT_HINT = "of several output columns, name the positive label's `probability`, and any yes or no `decision`"


class ScoringError(DataError):
    """A model's own code fails on some rows."""


class UnfitModelError(SettingsError):
    """A model from elsewhere would give wrong results, whichever rows it scored."""


@dataclass(frozen=True, repr=False)
class Packed:
    """`requirements` are the packages that opening it needs. `python` is set where the file holds compiled code.

    `positive` is the label whose probability it gives; a model that does not know that label gives that of 1.
    Its columns are matched `by_name`, unless it was stored in format 2, which took outputs in their order.
    """

    storage: Storage
    content: bytes
    requirements: tuple[str, ...] = ()
    python: str | None = None
    positive: str = "1"
    by_name: bool = True

    def __getstate__(self) -> dict[str, Any]:
        """Leave the opened model behind, so that a worker opens the bytes for itself."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def opened(self) -> Opened:
        """The model. Opening a pickle or an MLflow model runs the code in it."""
        if self.python not in (None, PYTHON):
            raise StoredModelError(
                f"the model holds code that was compiled by Python {self.python}, and this is {PYTHON}",
                f"use Python {self.python}; {WAY_OUT}",
            )
        # ONNX Runtime, which any kind of model may start, reports to its makers unless this is set before its import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            return OPENERS[self.storage](self.content)
        except ChurngateError:
            raise
        except Exception as error:
            needs = f"it needs {', '.join(self.requirements)}; " if self.requirements else ""
            raise StoredModelError(f"the model cannot be loaded: {cause_of(error)}", needs + WAY_OUT) from error

    @property
    def classes(self) -> list[str]:
        """A classifier's labels, in the order of its probabilities."""
        return [canonical_text(label) for label in getattr(self.opened.model, "classes_", ())]

    def predict(self, matrix: Any) -> Floats:
        """Return the probability of the positive label, or 0 and 1 from a model that gives only labels."""
        output = self._call("predict_proba" if hasattr(self.opened.model, "predict_proba") else "predict", matrix)
        values = np.asarray(output := _without_decision(output))
        if values.ndim == 2 and values.shape[1] == 2 and values.dtype.kind == "f":
            if not np.allclose(values.sum(axis=1), 1, atol=1e-3):
                raise SettingsError("the model's two columns are not the probabilities of two classes", _OUTPUT_HINT)
            is_named = self.by_name and isinstance(output, pd.DataFrame) and not self.classes
            values = values[:, self._positive_column(output.columns) if is_named else self.positive_position()]
        elif values.dtype.kind != "f" or (self.storage == "mlflow" and (values == np.round(values)).all()):
            values = self._is_positive(values)
        scores = values.ravel().astype(np.float64)
        if scores.shape != matrix.shape[:1] or not ((scores >= 0) & (scores <= 1)).all():
            raise SettingsError(
                "the model does not give one probability from 0 to 1, or one label, for each row", _OUTPUT_HINT
            )
        return scores

    def decide(self, matrix: Any) -> Flags | None:
        """Return the decisions that the model itself makes, or None where it gives only a score."""
        if self.classes:
            return self._is_positive(self._call("predict", matrix)) == 1
        output = self._call("predict", matrix)
        return self._is_positive(output[name]) == 1 if (name := _decision_column(output)) else None

    def _call(self, method: str, matrix: Any) -> Any:
        opened = self.opened
        try:
            with opened.own_code():
                # A transformer may change its input in place.
                return getattr(opened.model, method)(matrix.copy() if isinstance(matrix, pd.DataFrame) else matrix)
        except Exception as error:
            raise ScoringError(f"the model cannot score these rows: {cause_of(error)}", WAY_OUT) from error

    def positive_position(self) -> int:
        """Return which of two columns of probabilities is the positive label's."""
        keys = [match_key(name) for name in self.classes]
        if not keys:
            return int(match_key(self.positive) != "0")
        if (key := next((key for key in (match_key(self.positive), "1") if key in keys), None)) is None:
            raise self._wrong_labels(self.classes)
        return keys.index(key)

    def _positive_column(self, names: pd.Index) -> int:
        """Find the positive label's among two output columns, such as `stayed` and `left`, or `p_0` and `p_1`."""
        texts, positive = [canonical_text(name) for name in names], match_key(self.positive)
        for keys in ([match_key(text) for text in texts], _class_keys(texts)):
            if keys.count(positive) == 1:
                return keys.index(positive)
        if sorted(keys) == ["0", "1"]:
            return keys.index("1")
        raise UnfitModelError(
            f'the model gives the columns {listing(names)}, and neither is that of the label "{self.positive}"',
            "name the positive one with --positive, or have the model call it `probability`",
        )

    def _is_positive(self, labels: Any) -> Floats:
        codes, names = pd.factorize(np.asarray(labels).ravel())
        keys = [match_key(canonical_text(name)) for name in names]
        positive = match_key(self.classes[self.positive_position()] if self.classes else self.positive)
        if positive not in ("0", "1") and set(keys) <= {"0", "1"}:
            positive = "1"
        if len(set(keys) - {positive}) > 1:
            raise self._wrong_labels(names)
        return np.array([key == positive for key in keys] + [np.nan])[codes]

    def _wrong_labels(self, names: Any) -> SettingsError:
        return SettingsError(
            f'the model gives the labels {listing(names)}, and "{self.positive}" is not one of two',
            "name its positive label with --positive; for an adopted model, adopt it again",
        )


def score_column(name: str) -> Packed:
    """Return a model whose score is a column of the table."""
    return Packed("column", json.dumps(name).encode())


def _class_keys(names: list[str]) -> list[str]:
    """Return the labels in two columns' names, without the words that both begin with."""
    words = [re.findall(r"[^\W\d_]+|\d+", name) for name in names]
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*words, strict=False))))
    own = [" ".join(one[shared:]) for one in words]
    return [_SIGNS.get(key, key) for key in map(match_key, own)]


def _decision_column(output: Any) -> str | None:
    """Name the column in which a pyfunc gives its decisions beside its scores. A column of fractions is not one."""
    names = ("decision", "prediction") if isinstance(output, pd.DataFrame) and output.shape[1] > 1 else ()
    found = (name for name in names if name in output)
    return next((name for name in found if output[name].dtype.kind != "f" or output[name].isin([0, 1]).all()), None)


def _without_decision(output: Any) -> Any:
    if isinstance(output, pd.DataFrame) and "probability" in output:
        return output["probability"]
    return output.drop(columns=name) if (name := _decision_column(output)) else output
