"""What to do when a table may write its numbers or dates in another way than a version was trained on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ...errors import DataError, shorten
from .cells import Dialect, Floats, normalize_name
from .columns import Column, examples, parse_column
from .dates import order_shown


def in_plain_notation(column: Column) -> Column:
    """Return a column that reads 1234.5, with no thousands separator."""
    return column.read_by(replace(column.dialect, decimal=None, thousands=None))


def is_plain_table(frame: pd.DataFrame, columns: Iterable[Column]) -> bool:
    """Tell whether a table's numbers fit plain notation, and not the one that these columns remember.

    Where they do, a cell that fits both with two values, such as 7.317, is an error.
    """
    labels = {normalize_name(label): label for label in frame}
    needs_plain, ambiguous = False, None
    for column in columns:
        if column.dialect.has_notation and normalize_name(column.name) in labels:
            found = frame[labels[normalize_name(column.name)]]
            (values, unfit), (plain, not_plain) = (parse_column(found, c) for c in (column, in_plain_notation(column)))
            if not_plain.any():
                return False
            needs_plain |= bool(unfit.any())
            if (differs := ~np.isnan(values) & (values != plain)).any():
                ambiguous = ambiguous or f'column "{shorten(column.name)}" has {examples(found, differs)}'
    if needs_plain and ambiguous:
        raise DataError(
            f"the model was trained with points between thousands, and this table has decimal points too: {ambiguous}",
            "add --decimal . if every point is a decimal point, or else correct the cells",
        )
    return needs_plain


def column_for_table(column: Column, cells: pd.Series, dialect: Dialect, mean: float | None) -> Column:
    """Return how an earlier version's column reads a table that today's version reads by `dialect`.

    It keeps its own missing marks, since those shaped what it learnt; a word that it could not read at all becomes
    missing. It takes today's notation, unless its own fits the cells too and gives other values. Then either the
    export has changed or the flags have, and the right reading is the one nearer to the `mean` that it was trained on.
    """
    if column.kind == "category":
        return column
    missing = (*column.dialect.missing, *dialect.missing_words)
    if column.kind == "date":
        dialect = replace(dialect, date_order=order_shown(cells).order or dialect.date_order)
    own, todays = (column.read_by(replace(rules, missing=missing)) for rules in (column.dialect, dialect))
    if own == todays:
        return own
    (old, unfit), (new, _) = parse_column(cells, own), parse_column(cells, todays)
    if unfit.any() or np.array_equal(old, new, equal_nan=True):
        return todays
    if column.kind == "date":
        return own
    return own if mean is not None and _gap(old, mean) < _gap(new, mean) else todays


def _gap(values: Floats, mean: float) -> float:
    return abs(float(np.nansum(values)) / max(1, int((~np.isnan(values)).sum())) - mean)
