"""Find the columns that should not be features: ids, constants and free text."""

import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.errors import shorten
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column, Rows

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|unnamed\w*|row_?(number|num|no)))$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class Screened:
    """The features in order of name, each raw column's role, and a note on each that is left out."""

    features: tuple[Column, ...]
    roles: dict[str, str]
    notes: list[str]


def screen(columns: dict[str, Column], rows: Rows, trusted: Container[str], *, has_id: bool) -> Screened:
    """Choose the features among a table's columns. Those with `trusted` names are taken as they are."""
    features, roles, notes = [], dict[str, str](), []
    for name in sorted(columns, key=normalize_name):
        column = columns[name]
        if normalize_name(name) not in trusted and (reason := unfit_reason(column, rows)):
            roles[name] = f"left out: it {reason}"
            flag = "--id or --keep" if reason.endswith("an id") and not has_id else "--keep"
            notes.append(f'column "{shorten(name)}" {reason} and is left out; to use it, add {flag} "{shorten(name)}"')
            continue
        roles[name] = column.kind
        features.append(column)
    return Screened(tuple(features), roles, notes)


def unfit_reason(column: Column, rows: Rows) -> str | None:
    """Say why a column is of no use as a feature, without looking at the labels."""
    missing = rows.is_missing(column)
    present = len(rows) - int(missing.sum())
    if present == 0:
        return "is empty"
    if column.kind == "category":
        cells = rows.categories(column)
        names = [cells.names[at] for at in np.flatnonzero(cells.counts())]
        if len(names) == 1 and not missing.any():
            return "is constant"
        words = np.mean([name.count(" ") + 1 for name in names[:1000]])
        if present >= 20 and words >= 4 and len(names) > present / 2:
            return "looks like free text"
        return "looks like an id" if present >= 20 and len(names) > 0.9 * present else None
    values = rows.numbers(column)[~missing]
    if values.min() == values.max() and not missing.any():
        return "is constant"
    if column.kind == "number" and present >= 20 and (values == np.round(values)).all():
        counter = values.max() / 2 - values.min() / 2 < 0.55 * present
        if (counter or _ID_NAME.search(column.name)) and len(pd.unique(values)) > 0.98 * present:
            return "looks like an id"
    return None
