"""Describe the columns of a model that was adopted in format 2, so that it scores as it did.

That format stored no types. It defines them as the first, of up to four, that the model takes for a table's first rows:
text as strings or as `category`, and marks such as "?" among numbers as text or as missing.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ...errors import DataError
from ..calibration import Calibration
from ..encoder import Encoder, Feature
from ..packed import WAY_OUT, Packed
from ..probabilities import AS_IT_IS, Scorer
from ..reading.cells import Dialect, Flags, Indices, distinct
from ..reading.columns import Column, Kind, find, read_rows
from ..reading.conversion import PANDAS_MARKS, is_boolean
from ..reading.numbers import read_numbers

_KINDS: dict[str, Kind] = {
    "double": "number", "float": "number", "long": "number", "integer": "number", "datetime": "date",
}  # fmt: skip
_DTYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime"}
_TRIAL_ROWS = 20


def scorer_as_adopted(estimator: Packed, frame: pd.DataFrame, dialect: Dialect) -> Scorer:
    """Return the model with the way in which each column of a table reaches it."""
    signature, model = estimator.opened.signature, estimator.opened.model
    known = set(getattr(model, "feature_names_in_", getattr(model, "feature_names_", ())))
    # Where the model spells its columns otherwise than its signature, they go in the signature's order.
    names = list(signature if signature and not (known and known <= set(signature)) else estimator.opened.inputs)
    labels = find(frame, names, f"a model that was trained elsewhere needs it; {WAY_OUT}")
    dialect = replace(dialect, missing=dialect.missing_words)
    typed = [_feature(name, frame[at], signature.get(name), dialect) for name, at in zip(names, labels, strict=True)]
    trial = frame.iloc[np.concatenate([np.arange(min(len(frame), _TRIAL_ROWS)), *(odd for _, odd in typed)])]

    def variant(text: str, as_numbers: bool) -> Encoder:
        features = (_as_number(one, dialect) if as_numbers and len(odd) else one for one, odd in typed)
        return Encoder(tuple(replace(one, dtype=text) if one.dtype == "string" else one for one in features), "frame")

    refusals = []
    for encoder in dict.fromkeys(variant(*way) for way in product(("string", "category"), (False, True))):
        scorer = Scorer(AS_IT_IS, encoder, estimator, Calibration())
        try:
            scorer.scores(read_rows(trial, scorer.columns))
        except DataError as error:
            refusals.append(error)
        else:
            return scorer
    raise refusals[0]


def _feature(name: str, cells: pd.Series, dtype: str | None, dialect: Dialect) -> tuple[Feature, Indices]:
    """Return how a column is passed on, and a row that makes it text to pandas if it is numbers to churngate."""
    marks, odd = PANDAS_MARKS, np.empty(0, dtype=np.int64)
    # In a DataFrame, a Parquet file or a database, "NA" is text like any other.
    if cells.index.name != "line" and cells.dtype.kind == "O" and dtype not in _KINDS:
        marks = marks.difference(distinct(cells)[1])
    if dtype is None:
        dtype, is_text = _pandas_dtype(cells, marks)
        if dtype == "string" and not read_numbers(cells, dialect)[1].any():
            odd = np.flatnonzero(is_text)[:1]
        if dialect.has_notation and (len(odd) or dtype == "double"):
            dtype, odd = "double", odd[:0]
    if dtype in _KINDS:
        return Feature(Column(name, _KINDS[dtype], foreign=True).read_by(dialect), dtype=dtype), odd
    column = Column(name, "category", dialect=Dialect(missing=tuple(marks)), foreign=True)
    return Feature(column, dtype="boolean" if dtype == "boolean" else "string"), odd


def _pandas_dtype(cells: pd.Series, marks: frozenset[str]) -> tuple[str, Flags]:
    """Return the type that pandas gives a column, and which of its cells are text."""
    if cells.dtype.kind in _DTYPES:
        return _DTYPES[cells.dtype.kind], np.zeros(len(cells), dtype=bool)
    present = cells.mask(cells.isin(list(marks)))
    numbers = pd.to_numeric(present, errors="coerce")
    is_text = (numbers.isna() & present.notna()).to_numpy()
    if not is_text.any():
        return _DTYPES.get(numbers.dtype.kind, "double"), is_text
    return "boolean" if is_boolean(present) else "string", is_text


def _as_number(feature: Feature, dialect: Dialect) -> Feature:
    return Feature(Column(feature.column.name, "number", foreign=True).read_by(dialect), dtype="double")
