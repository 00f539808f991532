"""Hold a large table's text in little memory, for as long as a retrain needs its raw cells.

Text takes eight bytes a cell besides its characters. Where cells repeat, each different one is kept once, and a row
has only its number among them, which Arrow calls a dictionary.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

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


def compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame that gives the same columns."""
    if len(frame) < FEWEST_ROWS:
        return frame
    columns = {name: _as_dictionary(cells) if _repeats(cells) else cells for name, cells in frame.items()}
    compacted = CompactFrame(columns, copy=False)
    compacted.attrs = frame.attrs
    return compacted


def _repeats(cells: pd.Series) -> bool:
    return cells.dtype == TEXT and (first := cells.iloc[:_FIRST_CELLS]).nunique() <= _MOST_DIFFERENT * len(first)


def _as_dictionary(cells: pd.Series) -> pd.Series:
    coded = pa.chunked_array(cells).dictionary_encode().combine_chunks()
    narrowest = pa.from_numpy_dtype(np.min_scalar_type(len(coded.dictionary)))
    coded = pa.DictionaryArray.from_arrays(coded.indices.cast(narrowest), coded.dictionary)
    return pd.Series(pd.arrays.ArrowExtensionArray(coded), cells.index, copy=False)


def _plain_column(*args: Any, **kwargs: Any) -> pd.Series:
    cells = pd.Series(*args, **kwargs)
    if not (isinstance(cells.dtype, pd.ArrowDtype) and pa.types.is_dictionary(cells.dtype.pyarrow_dtype)):
        return cells
    return pd.Series(pa.array(cells).cast(pa.large_string()), cells.index, TEXT, cells.name, copy=False)
