"""Read the target column as 0 and 1."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.errors import DataError, SettingsError, listing, shorten
from churngate.model.reading.cells import Dialect, Floats, canonical_text, locate, match_key, read_categories
from churngate.model.reading.columns import Contract, examples

# A target with more different numbers than this is an amount, and not a rating or a code.
_MOST_CLASSES = 12
_NUMBER = re.compile(r"[\W\de]*\d[\W\de]*")


@dataclass(frozen=True)
class Labels:
    """Each row's label, NaN where it has none, and the names of the two classes."""

    values: Floats
    positive: str
    negative: str


def read_labels(cells: pd.Series, dialect: Dialect, positive: str | None, known: Contract | None) -> Labels:
    """Read two classes, whatever their letter case. `known` is the champion's contract."""
    target = shorten(str(cells.name))
    read = read_categories(cells, dialect)
    keys = [match_key(name) for name in read.names]
    classes = dict(zip(reversed(keys), reversed(read.names), strict=True))
    if not classes:
        raise DataError(f'the target "{target}" is empty in all {len(cells):,} rows', "a model needs labelled rows")
    if len(classes) == 1:
        raise DataError(
            f'the target "{target}" has one class, {listing(classes.values())}, and a classifier needs two',
            "check that the export is not filtered by the outcome",
        )
    if len(classes) > _MOST_CLASSES and np.mean([bool(_NUMBER.fullmatch(name)) for name in classes.values()]) > 0.9:
        raise DataError(
            f'the target "{target}" holds {len(classes):,} different numbers, such as {listing(read.names[:3])}: '
            "predicting an amount is regression, and churngate predicts a yes or a no",
            "make a column of two labels, such as whether the amount is over a limit, and name that as the target",
        )
    if len(classes) > 2:
        counts = read.counts()
        common = np.argsort(-counts, kind="stable")
        shown = ", ".join(f'"{shorten(read.names[at], 30)}" ({counts[at]:,} rows)' for at in common[:5])
        raise DataError(
            f'the target "{target}" has {len(classes):,} classes, and churngate needs two: {shown}'
            f"{', ...' if len(common) > 5 else ''}; the rarest is at {examples(cells, read.codes == common[-1])}",
            "merge them into two, or list those that mean no label with --missing",
        )
    chosen = choose_positive(list(classes.values()), positive, known)
    by_name = np.array([key == match_key(chosen) for key in keys] + [np.nan])
    return Labels(by_name[read.codes], chosen, next(name for name in classes.values() if name != chosen))


def known_labels(cells: pd.Series, dialect: Dialect, known: Contract) -> Floats:
    """Read labels that must be a model's own two, of which the rows may hold one or neither."""
    read = read_categories(cells, dialect)
    values = np.append(locate(read.names, [known.negative, known.positive]), np.nan)[read.codes]
    if (values < 0).any():
        raise DataError(
            f"the target's labels are {listing([known.positive, known.negative])}, "
            f"but {(values < 0).sum():,} rows have another: " + examples(cells, values < 0),
            "correct them, or list those that mean no label with --missing",
        )
    return values


def choose_positive(names: Sequence[str], positive: str | None, known: Contract | None = None) -> str:
    """Return the positive one of two labels: the one given, else the champion's, else 1, true or yes."""
    classes = {match_key(name): name for name in names}
    if positive is None:
        if known and match_key(known.positive) in classes:
            return classes[match_key(known.positive)]
        if classes.keys() == {"0", "1"}:
            return classes["1"]
        raise SettingsError(
            f"it is not clear which label is the positive one: {listing(sorted(names))}",
            "add --positive with the label that you act on",
        )
    key = match_key(canonical_text(positive))
    if key not in classes:
        raise SettingsError(f'--positive "{shorten(positive)}" is not one of the labels {listing(sorted(names))}')
    if known and key == match_key(known.negative):
        raise SettingsError(
            f'the champion predicts "{known.positive}", so it cannot be compared with a model of "{shorten(positive)}"',
            "use another --name for the new model",
        )
    return classes[key]
