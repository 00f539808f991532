"""One column of the DataFrame that a user's model is given.

Beside the types of MLflow's signatures, there are these for a user's estimator:

- `whole` and `bool` are `int64` and `bool`, but floats for rows that have a gap or a fraction there.
- `flag` is true and false as floats, and `object` is the same as Python's own, as pandas reads them with gaps.
- `text` is a category's levels as strings. `code` and `date text` are numbers and dates as strings.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .reading.cells import TRUTH, Categories, Flags, Floats, Indices, canonical_text
from .reading.dates import as_times

_WHOLE = {"whole": np.int64, "long": np.int64, "integer": np.int32}
_BOOLEANS = {word: digit == "1" for word, digit in (TRUTH | {"0": "0", "1": "1"}).items()}


def is_whole(values: Floats) -> Flags:
    """Tell which numbers an `int64` can hold."""
    return (values == np.round(values)) & (np.abs(values) < 2.0**63)


def from_numbers(values: Floats, dtype: str) -> Any:
    """Return numbers, or dates as days, in a type. As in pandas, a gap or a fraction turns integers into floats."""
    if dtype == "datetime":
        return as_times(values)
    if dtype == "date text":
        return pd.Series(as_times(values)).dt.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00").array
    if dtype == "code":
        codes, numbers = pd.factorize(values)
        return pd.array([*map(canonical_text, numbers), "(missing)"], dtype="str")[codes]
    if dtype in _WHOLE and is_whole(values).all():
        return values.astype(_WHOLE[dtype])
    return values.astype(np.float32) if dtype == "float" else values


def from_text(cells: Categories, dtype: str) -> Any:
    """Return each cell's own text: as strings, as `category`, as booleans, or as a `flag` of 0.0, 1.0 and NaN."""
    if dtype in ("flag", "bool", "object", "code"):
        flags = np.array([*(_BOOLEANS.get(name.lower(), np.nan) for name in cells.names), np.nan], object)[cells.codes]
        if dtype == "object":
            return flags
        return (
            flags.astype(bool)
            if dtype == "bool" and pd.notna(flags).all()
            else from_numbers(flags.astype(float), dtype)
        )
    names: list[Any] = (
        [_BOOLEANS.get(name.lower(), name) for name in cells.names] if dtype == "boolean" else cells.names
    )
    values = pd.Series(np.array([*names, np.nan], dtype=object)[cells.codes])
    if dtype == "boolean":
        return values.infer_objects().to_numpy()
    return values.astype("str").astype("category" if dtype == "category" else "str").array


def from_slots(slots: Indices, levels: Sequence[str | None]) -> pd.Categorical:
    """Return a `category` with the same levels for any rows. `levels` has one for each slot; None is missing."""
    codes, categories = pd.factorize(pd.Series(levels, dtype="str"), sort=True)
    return pd.Categorical.from_codes(codes[slots], categories)
