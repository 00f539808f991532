"""Columns from Python values, Arrow and pandas, and batches of them, with no integer passed through a float."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from churngate.model.reading.typed import EXACT_IN_FLOAT, mark_stacked
from churngate.model.tabular import limits
from churngate.model.tabular.delimited import TEXT

SCALAR_TYPES = {str, int, float, bool, datetime, Decimal, type(None)}
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{pa.type_for_alias(f"int{bits}"): pd.api.types.pandas_dtype(f"Int{bits}") for bits in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{bits}"): pd.api.types.pandas_dtype(f"UInt{bits}") for bits in (8, 16, 32, 64)},
}


def _python_scalar(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value):
        return None
    if type(value) in SCALAR_TYPES or isinstance(value, datetime):
        return value
    if isinstance(value, np.datetime64):
        return _python_scalar(pd.Timestamp(value))
    if isinstance(value, np.timedelta64):
        return _python_scalar(pd.Timedelta(value))
    if isinstance(value, np.floating):
        return _python_scalar(float(value))
    if isinstance(value, np.generic | np.ndarray):
        return _python_scalar(value.tolist())
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, bytes | bytearray | memoryview):
        return _from_bytes(bytes(value))
    if isinstance(value, list | tuple | dict):
        with suppress(TypeError, ValueError):
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _from_bytes(value: bytes) -> str:
    """Return bytes as the text that they are, or else in hex. Impala and older Hive do not mark their text as such."""
    with suppress(UnicodeDecodeError):
        if not _CONTROL.search(text := value.decode()):
            return text
    return value.hex()


def _from_values(values: Sequence[Any]) -> pd.Series:
    """Return a column of the values' one type, or else an `object` one. Nested values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= SCALAR_TYPES or (float in kinds and not kinds <= {int, float}):
        values = [_python_scalar(value) for value in values]
        kinds = {datetime if isinstance(v, datetime) else type(v) for v in values if v is not None}
    if kinds == {int, float} and all(abs(v) <= EXACT_IN_FLOAT for v in values if type(v) is int):
        kinds = {float}
    # Whatever fits no dtype (a 25-digit integer, times with and without a zone) stays as it is.
    with suppress(OverflowError, ValueError, TypeError):
        if kinds <= {str} or kinds in ({int}, {bool}):
            return _column(pa.array(values, pa.large_string() if kinds <= {str} else None))
        if kinds == {float}:
            return pd.Series(np.array(values, dtype=float))
        if kinds == {datetime}:
            zoned = {value.tzinfo is not None for value in values if value is not None}
            if len(zoned) == 1:
                return pd.Series(pd.to_datetime(list(values), utc=zoned.pop()))
    return pd.Series(values, dtype=object)


def _column(cells: Sequence[Any] | pa.Array | pd.Series) -> pd.Series:
    """Give a column the same dtype, whichever source it comes from."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        kind, types = cells.type, pa.types
        if types.is_dictionary(kind):
            return _column(cells.cast(kind.value_type))
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return pd.Series(cells.cast(pa.large_string()), dtype=TEXT)
        if types.is_fixed_size_binary(kind):
            # These are keys and digests, of which a few would spell something by chance.
            return _from_values([None if cell is None else cell.hex() for cell in cells.to_pylist()])
        if kind in NULLABLE or types.is_floating(kind) or types.is_timestamp(kind) or types.is_date(kind):
            return cells.to_pandas(types_mapper=NULLABLE.get, date_as_object=False)
        return _from_values(cells.to_pylist())
    if not isinstance(cells, pd.Series):
        return _from_values(cells)
    if isinstance(cells.dtype, pd.ArrowDtype | pd.StringDtype):
        return _column(pa.array(cells))
    if isinstance(cells.dtype, pd.SparseDtype):
        return _column(cells.sparse.to_dense())
    if isinstance(cells.dtype, pd.CategoricalDtype):
        # `astype` would turn integer categories into floats, and round long ids, if any row were missing.
        categories = _from_values(cells.dtype.categories.tolist())
        return pd.Series(categories.array.take(cells.cat.codes.to_numpy(), allow_fill=True))
    return cells if cells.dtype.kind in "biufM" else _from_values(cells.tolist())


def typed_frame(names: Sequence[str], columns: Iterable[Any], index: pd.Index) -> pd.DataFrame:
    named = {name: _column(cells).set_axis(index) for name, cells in zip(names, columns, strict=True)}
    return pd.DataFrame(named, index=index, copy=False)


def is_kept(dtype: Any) -> bool:
    """Tell whether a column of this type can be had back from `typed_frame`, and so needs no original beside it."""
    return isinstance(dtype, pd.DatetimeTZDtype) or (
        dtype.kind in "biufM" if isinstance(dtype, np.dtype) else dtype == TEXT
    )


def with_cells_checked(frame: pd.DataFrame) -> pd.DataFrame:
    """Return rows, unless one of their cells is too long."""
    for name, cells in frame.items():
        if cells.dtype == TEXT and cells.array.nbytes > limits.MAX_LINE_LENGTH:
            limits.check_cell(str(name), pc.max(pc.binary_length(pa.array(cells))).as_py() or 0)
    return frame


def split_batches(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    by_text = min(limits.text_bytes(frame) // limits.BATCH_TEXT_BYTES, len(frame))
    count = max(len(frame) // limits.batch_rows(frame.shape[1]), by_text, 1)
    for at in range(count):
        yield frame.iloc[len(frame) * at // count : len(frame) * (at + 1) // count]


def concat_batches(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack batches. A column whose type differs between them is typed again from all its values."""
    return mark_stacked(_stacked(frames), frames)


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if all(frame.dtypes.equals(frames[0].dtypes) for frame in frames[1:]):
        return pd.concat(frames)
    names = list(dict.fromkeys(name for frame in frames for name in frame))
    columns = []
    for name in names:
        parts = [f[name] if name in f else pd.Series([None] * len(f), dtype=object) for f in frames]
        is_same = len({part.dtype for part in parts}) == 1
        columns.append(pd.concat(parts) if is_same else [_python_scalar(v) for part in parts for v in part.tolist()])
    return typed_frame(names, columns, frames[0].index.append([frame.index for frame in frames[1:]]))
