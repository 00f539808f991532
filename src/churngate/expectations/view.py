"""The table as a suite sees it: numbers, dates and categories as churngate read them."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import pandas as pd

from churngate.core.data.dataset import Dataset
from churngate.core.data.inference import category_column, infer_column
from churngate.errors import DataError
from churngate.expectations.suite import positive_column
from churngate.model.reading.cells import Categories, canonical_text, locate, normalize_name, read_ids
from churngate.model.reading.columns import Column, read_column
from churngate.model.reading.dates import as_times


def suite_view(dataset: Dataset, used: Container[str], spellings: Sequence[tuple[str, list[Any]]]) -> pd.DataFrame:
    """Return the table with the `used` columns typed, and categories spelt as the suite's value sets spell them."""
    typed = {normalize_name(column.name): column for column in (*dataset.policy.columns, *dataset.features)}
    columns: dict[str, Any] = {}
    for name in dataset.frame:
        cells = dataset.frame[name]
        listed = list(dict.fromkeys(value for column, values in spellings if column == name for value in values))
        if column := typed.get(normalize_name(name)):
            columns[name] = _as_pandas(column, dataset.rows.values[column], listed)
        elif name not in used:
            columns[name] = cells.array
        elif name == dataset.contract.id:
            columns[name] = read_ids(cells).array
        else:
            columns[name] = _as_pandas(*_read_leniently(name, cells, dataset), listed)
    if positive_column(dataset) in used:
        columns[positive_column(dataset)] = dataset.labels
    return pd.DataFrame(columns, copy=False)


def _read_leniently(name: str, cells: pd.Series, dataset: Dataset) -> tuple[Column, Any]:
    """Read a column that only the suite asks for; what to make of stray text is for the suite to say."""
    try:
        column = infer_column(name, cells, dataset.contract.dialect)
        return column, read_column(cells, column)
    except DataError:
        column = category_column(name, cells, dataset.contract.dialect)
        return column, read_column(cells, column)


def _as_pandas(column: Column, values: Any, listed: list[Any]) -> Any:
    if not isinstance(values, Categories):
        return as_times(values) if column.kind == "date" else values
    found = locate(values.names, list(map(canonical_text, listed)))
    respelt = [listed[at] if at >= 0 else name for at, name in zip(found, values.names, strict=True)]
    codes, names = pd.factorize(np.array(respelt, dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], names)
