"""Columns from Python values and from Arrow, with no integer passed through a float."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from churngate.tables import limits

# Rows can be very long, so a batch is bounded by what was read as well.
MOST_FRAMES = 32
EXACT_IN_FLOAT = 2**53
TEXT = pd.StringDtype("pyarrow", np.nan)
PLAIN = {str, int, float, bool, datetime, Decimal, type(None)}
NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{pa.type_for_alias(f"int{bits}"): pd.api.types.pandas_dtype(f"Int{bits}") for bits in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{bits}"): pd.api.types.pandas_dtype(f"UInt{bits}") for bits in (8, 16, 32, 64)},
}


def _plain(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return None
    if type(value) in PLAIN or isinstance(value, datetime):
        return value
    if isinstance(value, np.datetime64):
        return _plain(pd.Timestamp(value))
    if isinstance(value, np.floating):
        return _plain(float(value))
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).hex()
    if isinstance(value, list | tuple | dict):
        with suppress(TypeError, ValueError):
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def column_of(values: Sequence[Any]) -> pd.Series:
    """Return a column of the values' one type, or else an `object` one. Nested values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= PLAIN or (float in kinds and not kinds <= {int, float}):
        values = [_plain(value) for value in values]
        kinds = {datetime if isinstance(v, datetime) else type(v) for v in values if v is not None}
    if kinds == {int, float} and all(abs(v) <= EXACT_IN_FLOAT for v in values if type(v) is int):
        kinds = {float}
    # Whatever fits no dtype (a 25-digit integer, times with and without a zone) stays as it is.
    with suppress(OverflowError, ValueError, TypeError):
        if kinds <= {str}:
            return column_from_arrow(pa.array(values, pa.large_string()))
        if kinds == {float}:
            return pd.Series(np.array(values, dtype=float))
        if kinds in ({int}, {bool}):
            return pa.array(values).to_pandas(types_mapper=NULLABLE.get)
        if kinds == {datetime}:
            zoned = {value.tzinfo is not None for value in values if value is not None}
            if len(zoned) == 1:
                return pd.Series(pd.to_datetime(list(values), utc=zoned.pop()))
    return pd.Series(values, dtype=object)


def column_from_arrow(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return column_from_arrow(array.cast(kind.value_type))
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return pd.Series(pd.arrays.ArrowStringArray(array.cast(pa.large_string()), dtype=TEXT), copy=False)
    if kind in NULLABLE or types.is_floating(kind) or types.is_timestamp(kind) or types.is_date(kind):
        return array.to_pandas(types_mapper=NULLABLE.get, date_as_object=False)
    return column_of(array.to_pylist())


def frame_of(names: Sequence[str], columns: Sequence[pd.Series], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(
        {name: column.set_axis(index) for name, column in zip(names, columns, strict=True)},
        index=index,
        copy=False,
    )


def in_batches(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    count = max(len(frame) // limits.batch_rows(frame.shape[1]), 1)
    for at in range(count):
        yield frame.iloc[len(frame) * at // count : len(frame) * (at + 1) // count]


def gathered(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Join or cut frames into batches of about the same size, whatever the source reads at a time."""
    waiting: list[pd.DataFrame] = []
    rows = 0
    for frame in frames:
        waiting.append(frame)
        rows += len(frame)
        if 4 * rows >= 3 * limits.batch_rows(frame.shape[1]) or len(waiting) == MOST_FRAMES:
            yield from in_batches(joined(waiting))
            waiting, rows = [], 0
    if waiting:
        yield joined(waiting)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack batches. A column whose type differs between them is typed again from all its values."""
    if len(frames) == 1:
        return frames[0]
    if all(frame.dtypes.equals(frames[0].dtypes) for frame in frames[1:]):
        return pd.concat(frames)
    names = list(dict.fromkeys(name for frame in frames for name in frame))
    columns = []
    for name in names:
        parts = [f[name] if name in f else pd.Series([None] * len(f), dtype=object) for f in frames]
        if len({part.dtype for part in parts}) == 1:
            columns.append(pd.concat(parts, ignore_index=True))
        else:
            columns.append(column_of([_plain(value) for part in parts for value in part.tolist()]))
    return frame_of(names, columns, frames[0].index.append([frame.index for frame in frames[1:]]))
