"""The rules for a table's column names, and for columns that have none."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DataError, listing
from ..reading.cells import normalize_name
from . import limits


def column_names(cells: Iterable[object], place: str = "the table", hint: str = "rename them") -> list[str]:
    """Return stripped, non-empty names, and refuse any that are repeated."""
    texts = ["" if cell is None else str(cell).strip() for cell in cells]
    limits.check_width(len(texts))
    names = [text or f"unnamed_{number}" for number, text in enumerate(texts, 1)]
    repeated = pd.Index([normalize_name(name) for name in names]).duplicated(keep=False)
    if repeated.any():
        numbers = ", ".join(str(position + 1) for position in np.flatnonzero(repeated)[:8])
        found = dict.fromkeys(name for name, again in zip(names, repeated, strict=True) if again)
        raise DataError(f"{place} has repeated column names: {listing(found)} (columns {numbers})", hint)
    return names


def without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a JSON object. Of two values for one key, Python's decoder would silently keep the last."""
    if len(record := dict(pairs)) < len(pairs):
        repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise ValueError(f"an object has more than one key named {listing(repeated)}")
    return record


def is_blank(column: pd.Series) -> np.ndarray:
    """Mark the cells that are null or hold only spaces."""
    if isinstance(column.dtype, pd.StringDtype):
        # pandas' own operators cost many times more on the few rows of a request.
        filled = pc.utf8_length(pc.utf8_trim_whitespace(pa.array(column.array, pa.large_string())))
        return np.asarray(pc.fill_null(filled, 0)) == 0
    if column.dtype == object:
        return column.isna().to_numpy() | np.array([isinstance(v, str) and not v.strip() for v in column], bool)
    return column.isna().to_numpy()


def without_empty_unnamed(frame: pd.DataFrame, expected: Sequence[str] = ()) -> pd.DataFrame:
    """Drop the columns that have neither a name nor a value, such as those after a trailing separator."""
    wanted = {normalize_name(name) for name in expected}
    unnamed = [name for number, name in enumerate(frame, 1) if name == f"unnamed_{number}"]
    return frame.drop(columns=[n for n in unnamed if n not in wanted and is_blank(frame[n]).all()])
