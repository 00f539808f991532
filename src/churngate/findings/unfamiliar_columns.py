"""Columns of the rows to score that can be read, but look broken: emptied, with new names, or in another unit.

Those rows may be any selection, and only a few, so the limits are far wider than those for damage to a training table.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from churngate.config import Settings
from churngate.data.profile.histogram import FEWEST_ROWS, Histogram, sizes_of
from churngate.errors import listing, shorten
from churngate.findings.evidence import Batch
from churngate.findings.finding import CHANCE, Finding
from churngate.model.reading.columns import Rows


def find_unfamiliar_columns(batch: Batch, _: Settings) -> Iterator[Finding]:
    """Yield the first sign that each column shows."""
    # A new name matters in any one row. A change to a whole column shows as well in a few thousand.
    rows = batch.rows
    some = rows.take(np.arange(0, len(rows), max(1, len(rows) // 5_000)))
    for histogram in batch.profile.features if len(rows) else ():
        if found := _new_names(histogram, rows) or _change(histogram, some):
            name, (sign, words) = histogram.column.name, found
            yield Finding("unfamiliar", (name,), f'column "{shorten(name)}" {words}', sign=sign)


def _new_names(histogram: Histogram, rows: Rows) -> tuple[str, str] | None:
    """Quote the unseen categories of a column whose every name is listed."""
    if histogram.column.kind != "category" or histogram.counts[-2]:
        return None
    cells = rows.categories(histogram.column)
    codes = cells.codes[histogram.bins(rows) == len(histogram.names)]
    if not len(codes):
        return None
    names = listing((cells.names[code] for code in np.unique(codes)), 3)
    return "unseen", f"has categories that the model has not seen, in {len(codes):,} of {len(rows):,} rows: {names}"


def _change(histogram: Histogram, rows: Rows) -> tuple[str, str] | None:
    counts = histogram.count(rows)

    def has_filled(at: int) -> bool:
        """Tell whether a bin has gained over half of the rows, and more than so few rows could by chance."""
        before = (histogram.counts[at] + 0.5) / (sum(histogram.counts) + 1)
        return bool(counts[at] / len(rows) - before > 0.5 and bdtrc(counts[at] - 1, len(rows), before) < CHANCE)

    if has_filled(-1):
        return "missing", "is missing in far more rows than when the model was trained"
    if histogram.column.kind == "category" and has_filled(-2):
        return "renamed", "is mostly categories that the model has hardly seen"
    if histogram.sizes and (now := sizes_of(rows.numbers(histogram.column))):
        small, typical, large = histogram.sizes
        low, high = (typical, typical) if len(rows) >= FEWEST_ROWS else (small, large)
        if not low / 20 < now[1] < high * 20:
            return "rescaled", f"is typically {now[1]:.4g}, but was {typical:.4g} in training: has its unit changed?"
    return None
