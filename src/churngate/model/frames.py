"""One column of the DataFrame that a user's model is given. The types have the names of MLflow's signatures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .reading.cells import TRUTH, Categories, Floats, Indices
from .reading.dates import as_times

_WHOLE = {"long": np.int64, "integer": np.int32}
_BOOLEANS = {word: digit == "1" for word, digit in (TRUTH | {"0": "0", "1": "1"}).items()}


def from_numbers(values: Floats, dtype: str) -> Any:
    """Return numbers, or dates as days, in a type. As in pandas, a gap or a fraction turns integers into floats."""
    if dtype == "datetime":
        return as_times(values)
    if dtype in _WHOLE and (values == np.round(values)).all():
        return values.astype(_WHOLE[dtype])
    return values.astype(np.float32) if dtype == "float" else values


def from_text(cells: Categories, dtype: str) -> Any:
    """Return each cell's own text: as strings, as `category`, as booleans, or as a `flag` of 0.0, 1.0 and NaN."""
    if dtype == "flag":
        return np.array([*(_BOOLEANS.get(name.lower(), np.nan) for name in cells.names), np.nan], float)[cells.codes]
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
