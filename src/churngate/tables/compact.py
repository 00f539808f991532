"""Hold a large table in little memory, since a retrain keeps both its raw cells and its typed rows to the end.

A number takes eight bytes, and text takes eight besides its characters. Where a column's cells repeat, each different
one is kept once, and a row has only its code, of a byte or two. Arrow calls that a dictionary.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from churngate.model.reading.cells import Categories, Floats, Indices
from churngate.model.reading.columns import Given, Rows
from churngate.model.reading.selected import Selected
from churngate.model.tabular.delimited import TEXT

# A smaller table is left as it is.
FEWEST_ROWS = 100_000
# A column repeats where at most this share of its first cells are different.
_FIRST_CELLS, _MOST_DIFFERENT = 100_000, 0.9


class CompactFrame(pd.DataFrame):
    """A DataFrame with some text kept in dictionaries. A column that is taken out of it is plain text again.

    pandas calls these two properties to make a selection of rows, and a column.
    """

    @property
    def _constructor(self) -> type["CompactFrame"]:
        return CompactFrame

    @property
    def _constructor_sliced(self) -> Callable[..., pd.Series]:
        return _plain_column


@dataclass(frozen=True, repr=False)
class _Coded:
    """A typed column as its `different` values, and each row's place among them."""

    different: Floats | Categories
    codes: Indices

    def __getitem__(self, rows: Indices | slice) -> Floats | Categories:
        return self.different[self.codes[rows].astype(np.intp)]


def compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame that gives the same columns."""
    if len(frame) < FEWEST_ROWS:
        return frame
    columns = {name: _as_dictionary(cells) for name, cells in frame.items()}
    compacted = CompactFrame(columns, copy=False)
    compacted.attrs = frame.attrs
    return compacted


def compact_rows(rows: Rows) -> Rows:
    """Return rows that give the same columns."""
    if len(rows) < FEWEST_ROWS:
        return rows
    return replace(rows, values=Selected({column: _coded(values) for column, values in rows.values.items()}))


def _repeats(cells: Any) -> bool:
    return len(pd.unique(first := cells[:_FIRST_CELLS])) <= _MOST_DIFFERENT * len(first)


def _coded(values: Floats | Categories | Given) -> Any:
    if isinstance(values, Categories):
        codes, different = pd.factorize(values.codes)
        return _Coded(Categories(different, values.names), codes.astype(np.min_scalar_type(len(different))))
    # By their bits, so that NaN is a value like any other and -0.0 keeps its sign.
    if isinstance(values, Given) or not _repeats(bits := values.view(np.int64)):
        return values
    codes, different = pd.factorize(bits)
    return _Coded(different.view(np.float64), codes.astype(np.min_scalar_type(len(different))))


def _as_dictionary(cells: pd.Series) -> pd.Series:
    if cells.dtype != TEXT or not _repeats(cells.array):
        return cells
    coded = pa.chunked_array(cells).dictionary_encode().combine_chunks()
    narrowest = pa.from_numpy_dtype(np.min_scalar_type(len(coded.dictionary)))
    coded = pa.DictionaryArray.from_arrays(coded.indices.cast(narrowest), coded.dictionary)
    return pd.Series(pd.arrays.ArrowExtensionArray(coded), cells.index, copy=False)


def _plain_column(*args: Any, **kwargs: Any) -> pd.Series:
    cells = pd.Series(*args, **kwargs)
    if not (isinstance(cells.dtype, pd.ArrowDtype) and pa.types.is_dictionary(cells.dtype.pyarrow_dtype)):
        return cells
    return pd.Series(pa.array(cells).cast(pa.large_string()), cells.index, TEXT, cells.name, copy=False)
