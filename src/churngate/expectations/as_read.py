"""The table as a drafted expectation sees it: numbers, dates and categories as churngate read them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.inference import category_column, infer_column
from churngate.errors import DataError
from churngate.expectations.rule import Rule
from churngate.expectations.suite import positive_column
from churngate.model.reading.cells import Categories, canonical_text, locate, normalize_name, read_ids
from churngate.model.reading.columns import Column, read_column
from churngate.model.reading.dates import as_times


def as_read_view(dataset: Dataset, rules: Sequence[Rule], names: Collection[str] | None = None) -> pd.DataFrame:
    """Return the labelled rows with the rules' columns typed, and categories spelt as their value sets spell them.

    It has the columns with these `names`, or else all.
    """
    typed = _model_columns(dataset)
    listed: dict[str, list[Any]] = {name: [] for rule in rules for name in rule.columns}
    for rule in rules:
        if isinstance(values := getattr(rule.expectation, "value_set", None), list):
            listed[rule.columns[0]] += values
    columns: dict[str, Any] = {}
    for name in (name for name in dataset.frame if names is None or name in names):
        spellings = list(dict.fromkeys(listed.get(name, ())))
        if column := typed.get(normalize_name(name)):
            columns[name] = _as_pandas(column, dataset.rows.values[column], spellings)
        elif name not in listed:
            columns[name] = dataset.frame[name].array
        elif name == dataset.contract.id:
            columns[name] = read_ids(dataset.frame[name]).array
        else:
            column = column_of(name, dataset)
            columns[name] = _as_pandas(column, read_column(dataset.frame[name], column), spellings)
    return pd.DataFrame(columns | {positive_column(dataset): dataset.labels}, copy=False)


def column_of(name: str, dataset: Dataset) -> Column:
    """Return how a column is read. Where only the suite asks for it, stray text is for the suite to judge."""
    if column := _model_columns(dataset).get(normalize_name(name)):
        return column
    cells = dataset.frame[name]
    try:
        column = infer_column(name, cells, dataset.contract.dialect)
        read_column(cells, column)
    except DataError:
        return category_column(name, cells, dataset.contract.dialect)
    return column


def _model_columns(dataset: Dataset) -> dict[str, Column]:
    return {normalize_name(column.name): column for column in (*dataset.policy.columns, *dataset.features)}


def _as_pandas(column: Column, values: Any, listed: list[Any]) -> Any:
    if not isinstance(values, Categories):
        return as_times(values) if column.kind == "date" else values
    found = locate(values.names, list(map(canonical_text, listed)))
    respelt = [listed[at] if at >= 0 else name for at, name in zip(found, values.names, strict=True)]
    codes, names = pd.factorize(np.array(respelt, dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], names)
