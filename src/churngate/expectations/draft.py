"""Draft a suite from a table: loose enough for the next sample, tight enough to stop a broken export.

A critical expectation stops a run. A warning is shown and logged.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from churngate.data.dataset import Dataset
from churngate.expectations.suite import DRAFTED, Suite, new_suite, positive_column
from churngate.model.reading.cells import Categories, Floats
from churngate.model.reading.columns import Column, Rows

_MOST_NAMES = 100
# Fewer rows than this are no ground for stopping a run.
_EVIDENCE = 30

Expectation = dict[str, Any]


def draft(dataset: Dataset) -> Suite:
    """Return the suite that later tables are held to."""
    rows = dataset.labelled_rows
    expectations = [
        _expect("table_row_count_to_be_between", "the export may be cut short", min_value=int(0.45 * rows)),
        _expect("table_row_count_to_be_between", "the table has shrunk", min_value=int(0.8 * rows)),
        *_labels(positive_column(dataset), dataset.labels[dataset.whole.even] if dataset.whole else dataset.labels),
    ]
    for column in dataset.features:
        # Any expectation on a column also stops a table that lacks it.
        exists = _expect("column_to_exist", "the model was trained on it", column=column.name)
        expectations += list(_column(column, dataset.rows, is_sample=dataset.whole is not None)) or [exists]
    return new_suite(expectations)


def _column(column: Column, rows: Rows, *, is_sample: bool) -> Iterator[Expectation]:
    missing = rows.is_missing(column)
    yield from _presence(column.name, 1 - missing.mean(), len(rows))
    if column.kind == "category":
        yield from _names(column.name, rows.categories(column), is_sample=is_sample)
    elif column.kind == "number" and len(values := rows.numbers(column)[~missing]):
        yield from _range(column.name, values)
        yield from _unit(column.name, values)


def _expect(what: str, why: str, **kwargs: Any) -> Expectation:
    return {
        "type": f"expect_{what}",
        "kwargs": kwargs,
        "severity": "critical" if DRAFTED[why] else "warning",
        "description": why,
        "meta": {"as_read": True},
    }


def _rounded(value: float) -> float:
    """Keep three digits, so that the suite reads well and quotes no row's exact value."""
    return float(f"{min(max(value, -1e300), 1e300):.3g}")


def _labels(name: str, labels: Floats) -> Iterator[Expectation]:
    rate = float(labels.mean())
    noise = 5 * math.sqrt(2 * rate * (1 - rate) / len(labels))

    def between(why: str, low: float, high: float) -> Expectation:
        low, high = round(max(low, 0.0), 4), round(min(high, 1.0), 4)
        return _expect("column_mean_to_be_between", why, column=name, min_value=low, max_value=high)

    # Swapping sends the rate to 1 - rate. Near a half that looks like drift, and the champion's ranking tells instead.
    if abs(rate - 0.5) > noise + 0.05:
        limit = 0.75 - rate / 2
        yield between("the labels may be swapped", *((0, limit) if rate < 0.5 else (limit, 1)))
    drift = noise + 0.2 * min(rate, 1 - rate)
    yield between("the positive rate has moved", rate - drift, rate + drift)


def _presence(name: str, share: float, rows: int) -> Iterator[Expectation]:
    if share * rows >= _EVIDENCE:
        yield _expect(
            "column_values_to_not_be_null", "the column has gone empty", column=name, mostly=_rounded(share / 10)
        )
    if (floor := share - 0.1 - 5 * math.sqrt(2 * share * (1 - share) / rows)) > share / 10:
        yield _expect("column_values_to_not_be_null", "more values are missing", column=name, mostly=round(floor, 2))


def _names(name: str, cells: Categories, *, is_sample: bool) -> Iterator[Expectation]:
    counts = cells.counts()
    known = sorted(cells.names[at] for at in np.flatnonzero(counts >= 2))
    if 0 < len(known) <= _MOST_NAMES:
        # Names seen once or twice show how much of a new sample will be names that are not listed.
        rare = counts[counts <= 2].sum()
        mostly = math.floor(1e4 * max(0.0, 1 - (3 * rare + 10) / counts.sum())) / 1e4 if rare or is_sample else 1.0
        yield _expect(
            "column_values_to_be_in_set", "there are new categories", column=name, value_set=known, mostly=mostly
        )


def _range(name: str, values: Floats) -> Iterator[Expectation]:
    low, high = float(values.min()), float(values.max())
    margin = 0.05 * high - 0.05 * low + 0.005 * max(abs(low), abs(high))
    yield _expect(
        "column_values_to_be_between",
        "the range is wider",
        column=name,
        min_value=_rounded(max(low - margin, 0.0) if low >= 0 else low - margin),
        max_value=_rounded(high + margin),
        mostly=math.floor(1e4 * max(0.0, 1 - 10 / len(values))) / 1e4,
    )


def _unit(name: str, values: Floats) -> Iterator[Expectation]:
    """Stop a column times 100 or divided by 100, even one that is mostly zeros or has a long tail."""
    sizes = np.abs(values[values != 0])
    if len(sizes) < _EVIDENCE:
        return
    why = "its unit may have changed"
    limit = _rounded(10 * float(np.quantile(sizes, 0.9)))
    beyond_now, beyond_scaled = (sizes > limit).sum(), (sizes > limit / 100).sum()
    if beyond_scaled >= 3 * beyond_now + _EVIDENCE:
        allowed = (beyond_now + (beyond_scaled - beyond_now) / 3) / len(values)
        yield _expect(
            "column_values_to_be_between",
            why,
            column=name,
            min_value=-limit,
            max_value=limit,
            mostly=round(float(1 - allowed), 6),
        )
    # Without its largest values, the mean is one that a new sample will not fall far below.
    if values.min() >= 0 and len(sizes) >= 10 * _EVIDENCE:
        typical = np.minimum(sizes, limit / 10).sum() / len(values)
        yield _expect("column_mean_to_be_between", why, column=name, min_value=_rounded(float(typical) / 20))
