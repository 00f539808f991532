"""The table as a user's expectation sees it: every row, with the types that pandas gives."""

import csv
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from churngate.data.dataset import Dataset
from churngate.expectations.as_read import column_of
from churngate.expectations.rule import Rule
from churngate.expectations.suite import positive_column
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import parse_column
from churngate.model.reading.dates import as_times

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class PandasView:
    """Makes the frames that a user's rules run on. A column is typed only once a rule names it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._typed: dict[str, pd.Series] = {}
        self._parsed: dict[str, Any] = {}

    def changes_for(self, rule: Rule) -> frozenset[str]:
        """Return the columns that a rule needs and pandas does not give.

        They are the positive label's, and those that it compares by size: as text, $9 is more than $10.
        """
        table = self.dataset.table
        bounded = [name for name in table if rule.orders_rows_by(name) and not _compares_with_dates(self._type(name))]
        parsed = [name for name in (*rule.measured, *bounded) if name in table and self._parse(name) is not None]
        return frozenset([*parsed, *filter(rule.mentions, [positive_column(self.dataset)])])

    def frame(self, rules: Collection[Rule], changes: Collection[str], names: Collection[str] | None) -> pd.DataFrame:
        """Return the table for some rules that need the same changes: the columns with these `names`, or else all."""
        table = self.dataset.table
        columns = {name: table[name].array for name in table if names is None or name in names}
        columns |= {name: self._type(name) for name in columns if any(rule.mentions(name) for rule in rules)}
        columns |= {name: self._parse(name) if name in table else self._positive for name in changes}
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _positive(self) -> Any:
        labels = np.full(len(self.dataset.table), np.nan)
        labels[self.dataset.table.index.isin(self.dataset.frame.index)] = self.dataset.labels
        return labels

    def _type(self, name: str) -> pd.Series:
        if name not in self._typed:
            cells = self.dataset.table[name]
            if cells.index.name == "line" and isinstance(cells.dtype, pd.StringDtype):
                cells = _as_read_csv(cells, self.dataset.contract.dialect)
            elif name in self.dataset.dtypes:
                # Nested values have become text, which does not go back into their type.
                with suppress(TypeError, ValueError, NotImplementedError):
                    cells = cells.astype(self.dataset.dtypes[name])
            elif cells.dtype.kind in "biu":
                # The readers keep whole numbers with gaps whole, where pandas makes floats of them.
                cells = pa.array(cells).to_pandas()
            self._typed[name] = cells.reset_index(drop=True)
        return self._typed[name]

    def _parse(self, name: str) -> Any:
        """Return a column's dates, or the numbers in its text; None where it has neither, or a cell is unreadable."""
        if name not in self._parsed:
            self._parsed[name], cells = None, self.dataset.table[name]
            if (
                self._type(name).dtype.kind not in "biuf"
                and (column := column_of(name, self.dataset)).kind != "category"
            ):
                values, unreadable = parse_column(cells, column)
                if not unreadable.any():
                    self._parsed[name] = as_times(values) if column.kind == "date" else values
        return self._parsed[name]


def _as_read_csv(cells: pd.Series, dialect: Dialect) -> pd.Series:
    """Let pandas type a column of a text file, with the user's notation. Its distinct cells settle the type."""
    codes, texts = pd.factorize(cells.fillna(""))
    typed = pd.read_csv(
        StringIO(pd.Series(texts).to_csv(index=False, header=False, quoting=csv.QUOTE_ALL)),
        header=None,
        decimal=dialect.decimal or ("," if dialect.thousands == "." else "."),
        thousands=dialect.thousands,
        na_values=list(dialect.missing),
        skip_blank_lines=False,
        low_memory=False,
    )
    return typed[0].take(codes)


def _compares_with_dates(cells: pd.Series) -> bool:
    """Tell whether pandas compares a column rightly with a date in quotes."""
    return cells.dtype.kind == "M" or all(_ISO_DATE.match(str(cell)) for cell in cells.dropna().head(100))
