"""Describe the columns of a model that was adopted in format 2, which stored no types, so that it scores as it did.

Its cells are read as churngate's own numbers, dates and text, and are then given the types that a signature can name.
"""

from dataclasses import replace

import pandas as pd

from .declared import recorded_types
from .encoder import Feature
from .opening import Opened
from .packed import WAY_OUT
from .reading.cells import Dialect, distinct
from .reading.columns import Column, Kind, find
from .reading.conversion import CODES, NUMBER, PANDAS_MARKS
from .reading.input_types import InputType
from .reading.numbers import read_numbers

_KINDS: dict[str, Kind] = {
    "double": "number", "float": "number", "long": "number", "integer": "number", "datetime": "date",
}  # fmt: skip
_OF_TYPED = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime"}
_OF_TEXT = {"bool": "boolean", "int64": "long", "uint64": "long", "float64": "double", "str": "string"}


def features_as_adopted(opened: Opened, frame: pd.DataFrame, dialect: Dialect) -> tuple[Feature, ...]:
    """Return how each column of a table reaches the model."""
    recorded = dict(zip(opened.inputs, recorded_types(opened), strict=True))
    # Where the model spells its columns otherwise than its signature, they go in the signature's order.
    known = set(getattr(opened.model, "feature_names_in_", getattr(opened.model, "feature_names_", ())))
    is_respelt = opened.signature and not (known and known <= set(opened.signature))
    names = list(opened.signature if is_respelt else opened.inputs)
    labels = find(frame, names, f"a model that was trained elsewhere needs it; {WAY_OUT}")
    dialect = replace(dialect, missing=dialect.missing_words)
    return tuple(
        _feature(name, frame[label], opened.signature.get(name), recorded.get(name), dialect)
        for name, label in zip(names, labels, strict=True)
    )


def _feature(name: str, cells: pd.Series, dtype: str | None, recorded: InputType | None, dialect: Dialect) -> Feature:
    marks, takes = PANDAS_MARKS, recorded.dtype if recorded else None
    # In a DataFrame, a Parquet file or a database, "NA" is text like any other.
    if cells.index.name != "line" and cells.dtype.kind == "O" and dtype not in _KINDS:
        marks = marks.difference(distinct(cells)[1])
    if (dtype := dtype or _OF_TYPED.get(cells.dtype.kind)) is None:
        told = replace(dialect, missing=()) if recorded else dialect
        dtype = _OF_TEXT[InputType.of_text(cells, told).dtype] if marks == PANDAS_MARKS else "string"
        if dtype == "string" and takes == NUMBER and not read_numbers(cells, dialect)[1].any():
            dtype = "double"
    if dtype in _KINDS:
        return Feature(Column(name, _KINDS[dtype], foreign=True).read_by(dialect), dtype=dtype)
    if dtype != "boolean":
        dtype = "category" if takes == CODES or (recorded and recorded.categories is not None) else "string"
    return Feature(Column(name, "category", dialect=Dialect(missing=tuple(marks)), foreign=True), dtype=dtype)
