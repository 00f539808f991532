"""Notice a column that can be read, but perhaps not as its author meant. Each finding says how to settle it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.placeholders import usual_range
from churngate.errors import listing, shorten
from churngate.findings.finding import Finding
from churngate.model.reading.cells import Categories, Floats, canonical_text, match_key, normalize_name
from churngate.model.reading.columns import Column, Rows, read_rows
from churngate.model.reading.dates import MONTH, has_short_year, today

# With fewer different values than this, a model loses little by taking numbers or dates as names.
_MANY = 25
_SAMPLE = 1_000
_CODE = re.compile(r"[A-Za-z_#-]*\d+")
# How spreadsheets and programs count time: 1990 to 2040, in each unit.
_COUNTED_TIME = {
    "dates as a spreadsheet counts them": (32_874, 51_136),
    "times in seconds since 1970": (6.3e8, 2.2e9),
    "times in milliseconds since 1970": (6.3e11, 2.2e12),
}
_AS_DATES = "write them as 2024-12-31"


def find_misreads(dataset: Dataset, settings: Settings) -> Iterator[Finding]:
    """Warn of each order of day and month that was assumed, and of what may be misread in each new column."""
    for name, assumption in dataset.assumed_date_orders.items():
        yield Finding("reading", (name,), assumption, sign="date_order")
    confirmed = set(map(normalize_name, settings.keep + settings.categorical))
    for column in dataset.new_columns:
        # A column that is left out may only look like an id because it is misread.
        rows = dataset.rows if column in dataset.rows.values else read_rows(dataset.frame, [column])
        is_confirmed = normalize_name(column.name) in confirmed
        if words := _misread(column, dataset.frame[column.name], rows, is_confirmed=is_confirmed):
            yield Finding("reading", (column.name,), f'column "{shorten(column.name)}" {words}')


def _misread(column: Column, cells: pd.Series, rows: Rows, *, is_confirmed: bool) -> str | None:
    """A column that `is_confirmed` has the kind that the user asked for."""
    if column.kind == "category":
        names = rows.categories(column)
        return (None if is_confirmed else _digits_as_names(names)) or _spellings(names)
    if is_confirmed or not len(values := rows.numbers(column)[~rows.is_missing(column)]):
        return None
    if column.kind == "date":
        return _placeholder(column, cells, rows) or _century(cells, rows.numbers(column))
    return _dates_as_numbers(values) or _points(column, cells) or _placeholder(column, cells, rows)


def _digits_as_names(cells: Categories) -> str | None:
    """Notice many names that differ only in their digits or month, as amounts, dates and durations do."""
    names = [cells.names[at] for at in np.flatnonzero(cells.counts())]
    if len(names) < _MANY:
        return None
    some = names[:: max(1, len(names) // _SAMPLE)]
    # A1234 and 02139 are codes. But eight digits may be a date that begins with its day.
    some_figures = [name for name in some if re.search(r"\d", name) and not _CODE.fullmatch(name)]
    if all(map(str.isdigit, some)) and _are_dates(some, "%d%m%Y", "%m%d%Y"):
        some_figures = some
    shapes = Counter(re.sub(rf"(?i)-?\d+([.,' ]\d+)*|(?<![a-z]){MONTH}(?![a-z])", "9", name) for name in some_figures)
    if sum(count for _, count in shapes.most_common(8)) < 0.8 * len(some):
        return None
    return (
        f"is read as {len(names):,} categories, such as {listing(some_figures[:2])}. If they are amounts, durations or "
        "dates, write them as 1234.5 or 2024-12-31; if they are names, add --categorical"
    )


def _spellings(cells: Categories) -> str | None:
    """Notice names that differ only in letter case, accents or what stands between their words."""
    if len(cells.names) > 20 * _SAMPLE:
        return None
    merged = cells.merged()
    groups = defaultdict(list)
    for name in merged.names:
        plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", match_key(name)))
        groups[re.sub(r"(?<=[^\W\d])[-_. ]+(?=[^\W\d])", "", plain)].append(name)
    if alike := next((names for names in groups.values() if len(names) > 1), None):
        return f"has {listing(alike, 3)} as different categories. If they are one, spell them alike"
    if len(merged.names) < len(cells.names):
        other = next(name for name in cells.names if name not in set(merged.names))
        same = [name for name in cells.names if match_key(name) == match_key(other)]
        return f"spells one value in several ways, such as {listing(same, 3)}; they are taken as one category"
    return None


def _dates_as_numbers(values: Floats) -> str | None:
    if len(some := np.unique(values[:: max(1, len(values) // _SAMPLE)])) < 10:
        return None
    what = next((what for what, (low, high) in _COUNTED_TIME.items() if low <= some[0] and some[-1] <= high), None)
    if (some == np.round(some)).all() and 1e5 < some[0] < 1e8:
        texts = [f"{value:.0f}" for value in some]
        what = "dates without separators" if _are_dates(texts, "%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m") else what
    return what and (
        f"is read as numbers, but {canonical_text(some[0])} to {canonical_text(some[-1])} look like {what}. "
        f"If they are, {_AS_DATES}; if not, add --keep"
    )


def _are_dates(texts: list[str], *formats: str) -> bool:
    def fits(form: str) -> bool:
        width = len(date(2000, 1, 1).strftime(form))
        if {len(text) for text in texts} - {width, width - form.startswith(("%d", "%m"))}:
            return False
        years = pd.to_datetime(pd.Series(texts).str.zfill(width), format=form, errors="coerce").dt.year
        return bool((years.between(1900, 2100) | (years == 9999)).all())

    return any(map(fits, formats))


def _points(column: Column, cells: pd.Series) -> str | None:
    """Notice a column in which every point could as well separate thousands."""
    if column.dialect.has_notation or cells.dtype.kind in "biuf":
        return None
    some = cells.iloc[:: max(1, len(cells) // _SAMPLE)].tolist()
    dotted = [cell for cell in some if isinstance(cell, str) and "." in cell and cell.strip() != "."]
    if not dotted or not all(re.fullmatch(r"\D*[1-9]\d{0,2}\.\d{3}\D*", cell) for cell in dotted):
        return None
    return (
        f"has three digits after every point, as in {listing(dotted[:2])}, which are read as decimals. "
        "If the point separates thousands, add --thousands .; if not, --decimal ."
    )


def _placeholder(column: Column, cells: pd.Series, rows: Rows) -> str | None:
    values = rows.numbers(column)
    if not (usual := usual_range(values)):
        return None
    far = cells[(values < usual[0]) | (values > usual[1])].map(canonical_text).value_counts()
    if far.iloc[0] < 3 or far.index[0] == "0":
        return None
    text = shorten(far.index[0])
    return f'has "{text}" in {far.iloc[0]:,} rows, far from its other values. If it means none, add --missing "{text}"'


def _century(cells: pd.Series, days: Floats) -> str | None:
    """Notice two-digit years that came out far ahead, as years of birth before 1969 do."""
    ahead = cells[days > today() + 3_650]
    if not (len(ahead) and has_short_year(text := canonical_text(ahead.iloc[0]))):
        return None
    return (
        f'has two-digit years, which are read as 1969 to 2068, so "{shorten(text)}" is in the future. '
        f"If that is wrong, {_AS_DATES}"
    )
