"""Columns that say something of a row itself: how much it counts, and whether it is marked with a yes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from churngate.errors import DataError, shorten
from churngate.model.reading.cells import Dialect, Flags, Floats, match_key, read_categories
from churngate.model.reading.columns import Column, cells_of, examples, parse_column

# Beyond this, a sum of weights loses whole rows to rounding.
_HEAVIEST = 1e12


def read_weights(frame: pd.DataFrame, name: str, dialect: Dialect, *, may_be_zero: bool = False) -> Floats:
    """Read each row's weight: a number, zero or more. Only in a part of a table `may_be_zero` all of them."""
    cells = cells_of(frame, name, "check --weight")
    column = Column(name, "number").read_by(replace(dialect, missing=dialect.missing_words))
    values = parse_column(cells, column)[0]
    if (wrong := ~((values >= 0) & (values <= _HEAVIEST))).any():
        raise DataError(
            f'the weight "{shorten(name)}" must be a number from 0 to {_HEAVIEST:g} in every row, '
            f"but {wrong.sum():,} are not: {examples(cells, wrong)}",
            "correct them; a weight of 0 leaves a row out",
        )
    if len(values) and not (may_be_zero or values.any()):
        raise weightless(name)
    return values


def weightless(name: str) -> DataError:
    """Return the error for a table in which no row counts."""
    return DataError(f'the weight "{shorten(name)}" is 0 in every row', "check --weight")


def as_counts(weights: Floats) -> Floats:
    """Return how many rows each row counts as. Whole weights say so themselves; others have no unit, and average 1."""
    return weights if (weights == np.round(weights)).all() else weights / weights.mean()


def read_marks(frame: pd.DataFrame, name: str, flag: str, meaning: str, dialect: Dialect) -> Flags:
    """Read a column of yes and no, which a `flag` names. An empty cell is a no."""
    cells = cells_of(frame, name, f"check {flag}")
    marks = read_categories(cells, replace(dialect, missing=dialect.missing_words))
    keys = np.array([*map(match_key, marks.names), "0"])[marks.codes]
    if (wrong := ~np.isin(keys, ("0", "1"))).any():
        raise DataError(
            f'the column "{shorten(name)}" must hold 1 or 0, true or false, or yes or no: {examples(cells, wrong)}',
            f"mark with a yes {meaning}",
        )
    return keys == "1"


def read_unseen(frame: pd.DataFrame, name: str) -> Flags:
    """Read which rows are marked as unseen by the challenger."""
    unseen = read_marks(frame, name, "--unseen", "the rows that the challenger was not trained on", Dialect())
    if not unseen.any():
        raise DataError(f'the column "{shorten(name)}" marks no labelled row as unseen', "check --unseen")
    return unseen
