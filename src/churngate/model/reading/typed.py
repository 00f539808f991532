"""The columns of a DataFrame, a Parquet file or a query, with the types that they have in pandas.

Reading gives every source the same few types. A model that was trained elsewhere needs the ones that it loses, such
as `category`, so those columns travel with the rows in `attrs`, which pandas hands on to any selection from a frame.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

EXACT_IN_FLOAT = 2**53
_KEY = "churngate.typed"


class _Originals(dict[str, pd.Series]):
    """Columns by name, indexed by row. pandas copies and compares `attrs` at each step, which must cost nothing."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return self is other


def mark_typed(frame: pd.DataFrame, originals: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Say that rows are from a source with types. `originals` are the columns whose type reading may have changed."""
    frame.attrs[_KEY] = _Originals({name: cells.set_axis(frame.index) for name, cells in originals.items()})
    return frame


def with_originals_of(frame: pd.DataFrame, source: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Give rows the originals that some of their columns have in the `source` that they were made from."""
    if _KEY not in source.attrs:
        return frame
    return mark_typed(frame, {name: cells for name, cells in source.attrs[_KEY].items() if name in names})


def mark_stacked(stacked: pd.DataFrame, batches: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Give rows the originals of the batches that they were stacked from."""
    if not all(_KEY in batch.attrs for batch in batches):
        return stacked
    names = dict.fromkeys(name for batch in batches for name in batch.attrs[_KEY])
    return mark_typed(stacked, {name: _stack([typed_cells(batch[name]) for batch in batches]) for name in names})


def _stack(parts: list[Any]) -> pd.Series:
    if len({part.dtype for part in parts}) > 1 and all(part.dtype == "category" for part in parts):
        with suppress(TypeError):
            return pd.Series(union_categoricals(parts))
    return pd.concat(parts)


def typed_cells(cells: pd.Series) -> pd.Series | None:
    """Return some of a column's rows as their source has them, or None where it is text, which has no types."""
    if _KEY not in cells.attrs or cells.index.name != "row":
        return None
    original = cells.attrs[_KEY].get(cells.name)
    return without_mask(cells) if original is None else original.loc[cells.index]


def without_mask(cells: pd.Series) -> pd.Series:
    """Return nullable integers or booleans as pandas reads them by default, unless that would round one."""
    if not isinstance(cells.array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return cells
    if not cells.hasnans:
        return cells.astype(cells.array.dtype.numpy_dtype)
    if cells.dtype.kind == "b":
        return cells.astype(object).where(cells.notna(), np.nan)
    floats = cells.astype(np.float64)
    return cells if (floats.abs() >= EXACT_IN_FLOAT).any() else floats
