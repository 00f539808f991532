"""A table as it was read."""

from dataclasses import dataclass

import pandas as pd

from churngate.config import Reading
from churngate.model.tabular.header import TableOptions


@dataclass(frozen=True)
class Table:
    """Rows indexed by their `line` or `row` in the source, and what to tell the user about the reading."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()


def row_numbers(first: int, count: int) -> pd.RangeIndex:
    return pd.RangeIndex(first, first + count, name="row")


def table_options(reading: Reading) -> TableOptions:
    return TableOptions(reading.separator, reading.columns, reading.skip_rows, reading.skip_footer)
