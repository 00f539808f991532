"""A DataFrame from Python."""

import pandas as pd
import pyarrow as pa

from churngate.tables.table import column_names, row_numbers
from churngate.tables.values import column_from_arrow, column_from_values, frame_from_columns


def read_frame(source: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with a named index as columns. Copy-on-write keeps the caller's frame as it is."""
    # After `set_index(drop=False)` an index level is a column already, and must not be added twice.
    levels = [at for at, name in enumerate(source.index.names) if name is not None and name not in source]
    labels = [source.index.names[at] for at in levels] + list(source.columns)
    columns = [pd.Series(source.index.get_level_values(at)) for at in levels]
    columns += [column for _, column in source.items()]
    names = column_names("_".join(filter(None, map(str, n))) if isinstance(n, tuple) else n for n in labels)
    return frame_from_columns(names, [_standard_dtype(column) for column in columns], row_numbers(1, len(source)))


def _standard_dtype(column: pd.Series) -> pd.Series:
    """Convert Arrow, sparse and categorical columns to the dtypes that the file readers give."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return column_from_arrow(pa.array(column))
    if isinstance(dtype, pd.SparseDtype):
        return _standard_dtype(column.sparse.to_dense())
    if isinstance(dtype, pd.StringDtype):
        return column.astype("str")
    if isinstance(dtype, pd.CategoricalDtype):
        # `astype` would turn integer categories into floats, and round long ids, if any row were missing.
        categories = column_from_values(dtype.categories.tolist())
        return pd.Series(categories.array.take(column.cat.codes.to_numpy(), allow_fill=True))
    return column if dtype.kind in "biufM" else column_from_values(column.tolist())
