"""The types in which a user's estimator gets its columns.

Most pipelines are written for what `pandas.read_csv` gives. Others select `category`, or expect floats. One that
selects by type drops the rest without a word, so small trial fits find out which types it learns from.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from churngate.data.splitting.splits import Part
from churngate.errors import ChurngateError
from churngate.model.encoder import Encoder, Feature
from churngate.model.frames import is_whole
from churngate.model.opening import library_of
from churngate.model.reading.cells import Indices, canonical_text
from churngate.model.reading.columns import cells_of
from churngate.training.examples import Examples, FitSpec
from churngate.training.own import fit_own, parts_of, takes_dates

# The ways to depart from the usual frame, whose types are those of `pandas.read_csv` with its dates parsed.
CATEGORIES, WHOLE_AS_FLOATS, BOOLEANS_AS_FLOATS = "categories", "whole numbers as floats", "booleans as floats"
DATES_AS_TEXT, PLAIN_NAMES = "dates as text", "plain names"
_FOR_BOOSTERS = (CATEGORIES, WHOLE_AS_FLOATS, BOOLEANS_AS_FLOATS)
# The characters that each library refuses, or changes, in a column's name.
_UNSAFE = {"lightgbm": r'[\s",:\[\]{}]', "xgboost": r"[\[\]<]"}
_TRIAL_ROWS, _SCORED_ROWS = 2_000, 500

Changes = tuple[str, ...]


def typed_features(features: Sequence[Feature], train: Part, spec: FitSpec, changes: Changes) -> tuple[Feature, ...]:
    """Give each feature the type and the name that it has in the estimator's DataFrame."""
    assert spec.estimator is not None
    estimator, typed = spec.estimator.opened.model, [_typed(feature, train, spec, changes) for feature in features]
    if library_of(estimator) == "catboost":
        given = estimator.get_params().get("cat_features")
        codes = set(() if given is None else given)
        for at, feature in enumerate(typed):
            if feature.dtype in ("double", "flag") and codes & {at, feature.column.name}:
                typed[at] = replace(feature, dtype="code")
    if PLAIN_NAMES in changes:
        unsafe = {_UNSAFE[library] for part in parts_of(estimator) if (library := library_of(part)) in _UNSAFE}
        typed = list(_renamed(typed, "|".join(unsafe))) if unsafe else typed
    return tuple(typed)


def choose_changes(features: Sequence[Feature], train: Part, spec: FitSpec, folds: Indices) -> Changes:
    """Return the fewest changes to the usual frame with which the estimator fits, and uses the most columns."""
    assert spec.estimator is not None
    if library_of(spec.estimator.opened.model) in ("lightgbm", "xgboost", "catboost"):
        return (*_FOR_BOOSTERS, PLAIN_NAMES)

    def encoder(*changes: str) -> Encoder:
        return Encoder(typed_features(features, train, spec, changes), "frame")

    usual = encoder().features
    # For each change, the places of the columns that it bears on.
    changed = {
        change: places
        for change in (*_FOR_BOOSTERS, DATES_AS_TEXT, PLAIN_NAMES)
        if (places := {at for at, one in enumerate(encoder(change).features) if one != usual[at]})
    }
    ways = [way for count in range(len(changed) + 1) for way in combinations(changed, count)]
    others, held_out = np.flatnonzero(folds != 0), train.take(np.flatnonzero(folds == 0)[:_SCORED_ROWS])
    # An estimator may fail on a sample for its size alone.
    for size in sorted({min(_TRIAL_ROWS, len(others)), len(others)}) if changed else ():
        trial = _trial(spec, train.take(_sample(others, train, size)), held_out)
        for way in ways:
            if (ignored := trial(encoder(*way))) is None:
                continue
            for change in (change for change in _FOR_BOOSTERS if change not in way):
                if ignored & changed.get(change, set()):
                    fewer = trial(encoder(*way, change))
                    if fewer is not None and len(fewer) < len(ignored):
                        way, ignored = (*way, change), fewer
            return way
    return ()


def _sample(rows: Indices, train: Part, size: int) -> Indices:
    """Return about `size` of the rows, with up to a tenth of that many of a rare class."""
    classes = [rows[train.labels[rows] == label][: size // 10] for label in (0, 1)]
    return np.unique(np.concatenate([rows[:size], *classes]))


def _trial(spec: FitSpec, learn: Part, held_out: Part) -> Callable[[Encoder], set[int] | None]:
    """Return a function that gives the places of the columns that a fit ignores, or None where the fit fails."""
    order = np.random.default_rng(0).permutation(len(held_out))

    def ignored(encoder: Encoder) -> set[int] | None:
        frame = encoder.matrix(held_out.rows)
        try:
            with warnings.catch_warnings(action="ignore"):
                fitted = fit_own(spec, Examples(encoder.matrix(learn.rows), learn.labels, times=learn.times))
                scores, found = fitted.predict(frame), set()
                for at, name in enumerate(frame):
                    shuffled = frame.copy(deep=False)
                    shuffled[name] = frame[name].iloc[order].set_axis(frame.index)
                    if np.allclose(fitted.predict(shuffled), scores, rtol=0, atol=1e-12):
                        found.add(at)
        except ChurngateError:
            return None
        return found

    return ignored


def _typed(feature: Feature, train: Part, spec: FitSpec, changes: Changes) -> Feature:
    assert spec.estimator is not None
    column = feature.column
    if column.kind == "date":
        as_date = "date text" if DATES_AS_TEXT in changes else "datetime"
        return replace(feature, dtype=as_date if takes_dates(spec) else "double")
    if column.kind == "number":
        is_integer = WHOLE_AS_FLOATS not in changes and _holds_integers(feature, train)
        return replace(feature, dtype="whole" if is_integer else "double")
    slots, count, missing = feature.slots(train.rows), len(feature.names), train.rows.is_missing(column)
    if count and set(feature.names) <= {"true", "false"}:
        return replace(
            feature, dtype="flag" if BOOLEANS_AS_FLOATS in changes else "object" if missing.any() else "bool"
        )
    # Free text is mostly names too rare to be levels. A pipeline that takes text may find a use for fewer of them.
    is_rare = slots == count + 1
    if is_rare.mean() > 0.5 or (CATEGORIES not in changes and is_rare[~missing].mean() > 0.05):
        return replace(feature, dtype="string")
    # Code that compares a cell with "Yes" needs the table's own spelling, not the one that names are matched by.
    first = train.positions[np.unique(np.where(missing, count, slots), return_index=True)[1][:count]]
    cells = cells_of(train.table, column.name).iloc[first]
    spellings = [cell.strip() if isinstance(cell, str) else canonical_text(cell) for cell in cells]
    # CatBoost needs a name for a missing category.
    blank = "(missing)" if library_of(spec.estimator.opened.model) == "catboost" else None
    return replace(
        feature, dtype="category" if CATEGORIES in changes else "text", levels=(*spellings, blank, "(other)")
    )


def _holds_integers(feature: Feature, train: Part) -> bool:
    """Tell whether pandas reads a column as integers: it has no gap, and no number is written as 3.0."""
    if not is_whole(train.rows.numbers(feature.column)).all():
        return False
    cells = cells_of(train.table, feature.column.name).iloc[train.positions[:_TRIAL_ROWS]]
    return pd.to_numeric(cells, errors="coerce").dtype.kind in "iu"


def _renamed(features: Sequence[Feature], unsafe: str) -> Iterator[Feature]:
    taken = {feature.column.name for feature in features}
    for feature in features:
        name = feature.column.name
        alias = re.sub(unsafe, "_", name)
        # LightGBM changes spaces itself, which does no harm unless two names become one.
        if alias == name or (alias == name.replace(" ", "_") and alias not in taken):
            taken.add(alias)
            yield feature
            continue
        while alias in taken:
            alias += "_"
        taken.add(alias)
        yield replace(feature, alias=alias)
