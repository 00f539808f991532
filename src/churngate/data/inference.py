"""Decide what a column holds, from its cells."""

import math
import re
from collections.abc import Sequence

import pandas as pd

from churngate.errors import DataError, listing, shorten
from churngate.model.reading.cells import MISSING_MARKS, Dialect, canonical_text, distinct, normalize_name
from churngate.model.reading.columns import Column, cells_of, examples
from churngate.model.reading.dates import duration_in_days, looks_like_date
from churngate.model.reading.notation import is_plain_table
from churngate.model.reading.numbers import CURRENCY
from churngate.model.scoring import Model

_SAMPLE = 2_000
_NUMBER_SHAPE = re.compile(rf"[-+(\u2212]?[{CURRENCY}]? ?-?[.,]?\d[\d.,'\u2019 ]*([eE][-+]?\d+)? ?[{CURRENCY}%]?\)?")
_PLAIN_NUMBERS = re.compile(r"(?:-?\d++(?:\.\d++)?(?:\||$))++")
_SEVERAL_POINTS = re.compile(r"\d+(\.\d+){2,}")
_THOUSANDS_POINTS = re.compile(r"-?\d{1,3}(\.\d{3})*")


class ColumnTyper:
    """Gives each of a table's columns its kind: the one asked for, else the champion's, else what its cells show."""

    def __init__(
        self, frame: pd.DataFrame, categorical: Sequence[str], champion: Model | None, dialect: Dialect
    ) -> None:
        self.frame, self.dialect = frame, dialect
        self.categorical = set(map(normalize_name, categorical))
        oldest_first = reversed(champion.scorers if champion else ())
        self.known = {
            normalize_name(column.name): column
            for scorer in oldest_first
            for column in scorer.columns
            if not column.foreign
        }

    def column(self, name: str, kind: str | None = None) -> Column:
        """Return a column, under the champion's name for it."""
        cells = cells_of(self.frame, name)
        kind = kind or ("category" if normalize_name(name) in self.categorical else None)
        known = self.known.get(normalize_name(name))
        if known and kind in (None, known.kind):
            return known
        name = known.name if known else str(cells.name)
        if kind == "number":
            return Column(name, "number")
        return (category_column if kind else infer_column)(name, cells, self.dialect)


def inherited_dialect(frame: pd.DataFrame, flags: Dialect, earlier: Dialect, columns: Sequence[Column]) -> Dialect:
    """Add to the flags the champion's missing marks, and its notation for numbers unless the table shows another."""
    notation = flags if flags.has_notation or is_plain_table(frame, columns) else earlier
    return Dialect(notation.decimal, notation.thousands, flags.date_order, earlier.missing + flags.missing)


def infer_column(name: str, cells: pd.Series, dialect: Dialect) -> Column:
    """Return how to read a column.

    One that is mostly numbers or dates is read as such, so that its stray text is an error when it is read
    and never turns the whole column into categories.
    """
    if cells.dtype.kind in "iufM":
        return Column(name, "date" if cells.dtype.kind == "M" else "number").read_by(dialect)
    texts = _sample(cells, dialect)
    # One match over all the cells is many times quicker than several for each, which tells on a wide table.
    is_plain = bool(_PLAIN_NUMBERS.fullmatch("|".join(texts))) and not any("|" in text for text in texts)
    if not is_plain and sum(map(looks_like_date, texts)) > len(texts) / 2:
        return Column(name, "date").read_by(dialect)
    if texts and not any(math.isnan(duration_in_days(text)) for text in texts):
        return Column(name, "number", duration=True).read_by(dialect)
    numbers = texts if is_plain else [text for text in texts if _looks_like_number(text)]
    padded = all(map(str.isdigit, numbers)) and any(len(text) > 2 and text[0] == "0" for text in numbers)
    if len(numbers) > len(texts) / 2 and not padded:
        _refuse_ambiguous_numbers(name, cells, numbers, dialect)
        return Column(name, "number").read_by(dialect)
    return category_column(name, cells, dialect)


def category_column(name: str, cells: pd.Series, dialect: Dialect) -> Column:
    """Return a column of categories, in which NA is a real one if the other cells show it to be.

    They do where they are short codes in capitals, as in EU and APAC, or where missing values are blank.
    """
    texts = set(map(canonical_text, distinct(cells)[1]))
    if "NA" not in texts or "NA" in dialect.missing:
        return Column(name, "category").read_by(dialect)
    others = texts - MISSING_MARKS
    codes = bool(others) and all(re.fullmatch(r"[A-Z]{2,5}", text) for text in others)
    return Column(name, "category", keeps_na=codes or texts & MISSING_MARKS == {"", "NA"}).read_by(dialect)


def _sample(cells: pd.Series, dialect: Dialect) -> list[str]:
    """Return the text of some cells that are not missing, from all over the column."""

    def present(some: pd.Series) -> list[str]:
        texts = (cell.strip() if isinstance(cell, str) else canonical_text(cell) for cell in some.tolist())
        return [text for text in texts if text not in dialect.marks]

    texts = present(cells.iloc[:: max(1, len(cells) // _SAMPLE)])
    if len(texts) < 20 and len(cells) > _SAMPLE:
        texts = present(cells[~cells.isin(list(dialect.marks)) & cells.notna()].iloc[: 10 * _SAMPLE])
    return texts


def _looks_like_number(text: str) -> bool:
    text = " ".join(text.split())
    if _SEVERAL_POINTS.fullmatch(text):
        return bool(_THOUSANDS_POINTS.fullmatch(text))
    return bool(_NUMBER_SHAPE.fullmatch(text))


def _refuse_ambiguous_numbers(name: str, cells: pd.Series, numbers: list[str], dialect: Dialect) -> None:
    symbols = sorted(set("".join(numbers)) & set(CURRENCY))
    if len(symbols) > 1:
        raise DataError(f'column "{shorten(name)}" mixes the currencies {listing(symbols)}', "convert them to one")
    if dialect.decimal or dialect.thousands or cells.dtype == object:
        return
    # A program that writes 12.500 for twelve and a half does not write 950 in the same column.
    whole = {"." not in text for text in numbers if text != "0"}
    grouped = all(_THOUSANDS_POINTS.fullmatch(text) and not text.startswith("0.") for text in numbers)
    if grouped and whole == {True, False}:
        dotted = cells.astype(str).str.contains(".", regex=False).to_numpy(dtype=bool, na_value=False)
        raise DataError(
            f'in column "{shorten(name)}", the point could separate thousands: {examples(cells, dotted)}',
            "add --thousands . if it does, or --decimal . if it does not",
        )
