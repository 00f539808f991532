"""The column contract: which columns a model needs, and a table's rows read by it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from ...errors import DataError, listing, nearest, shorten
from .cells import Categories, Dialect, Flags, Floats, Indices, normalize_name, read_categories, read_verbatim
from .dates import possible_orders, read_dates, read_durations
from .numbers import number_hint, read_numbers
from .selected import Selected

Kind = Literal["number", "category", "date"]


class Reader(Protocol):
    """What reads a column for a model that was trained elsewhere: an `InputType`."""

    def read(self, cells: pd.Series, column: "Column") -> "Given": ...


@dataclass(frozen=True)
class Column:
    """A column, and how to read it. A `foreign` one feeds a model trained elsewhere, so its text is not cleaned.

    A number that is a `duration` is written as one, and is read in days. A foreign column's `input_type` is
    the one in which its model is given it; in format 2 it has none, and its feature's `dtype` says.
    """

    name: str
    kind: Kind
    keeps_na: bool = False
    dialect: Dialect = field(default_factory=Dialect)
    foreign: bool = False
    duration: bool = False
    input_type: Reader | None = None

    def __hash__(self) -> int:
        """Hash the name alone. Scoring looks a column up many times, and hashing its dialect would cost the most."""
        return hash(self.name)

    def read_by(self, dialect: Dialect) -> "Column":
        """Return the column with the part of a dialect that bears on its kind, so that equal readings are equal."""
        notation = (dialect.decimal, dialect.thousands) if self.kind == "number" else (None, None)
        order = dialect.date_order if self.kind == "date" else None
        return replace(self, dialect=Dialect(*notation, order, dialect.missing))


@dataclass(frozen=True)
class Contract:
    """What a model remembers of its table, so that the next one is read and split in the same way.

    `time_kind` says whether the `time` column held dates or numbers. Formats 1 and 2 do not know.
    `monotone` has the constraints that later models keep, each as COL:+ or COL:-.
    """

    target: str
    positive: str
    negative: str
    id: str | None = None
    time: str | None = None
    split_by: tuple[Column, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)
    header: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    weight: str | None = None
    time_kind: Kind | None = None
    treated: str | None = None
    monotone: tuple[str, ...] = ()

    @property
    def split(self) -> str:
        """What keeps a row in its split, in a form that can be compared between versions."""
        if self.time or self.id:
            return f"{'time' if self.time else 'id'}: {normalize_name(self.time or self.id)}"
        return "values: " + ", ".join(f"{normalize_name(column.name)} ({column.kind})" for column in self.split_by)


@dataclass(frozen=True, repr=False)
class Given:
    """A column's `cells` as a model trained elsewhere is given them, and as they are `read` for reports."""

    cells: pd.Series
    read: Floats | Categories

    def __getitem__(self, rows: Indices) -> "Given":
        return Given(self.cells.iloc[rows].reset_index(drop=True), self.read[rows])


@dataclass(frozen=True, repr=False)
class Rows:
    """Rows read by a contract. The key is the column, so two versions can read one name in two ways.

    Where they are a sample, `whole` is the number of rows that they stand for, which a list of fixed size must know.
    Any `counts` say how many of those each stands for, so that it takes as much of a list.
    """

    values: Mapping[Column, Any]
    count: int
    whole: int | None = None
    counts: Floats | None = None

    def __len__(self) -> int:
        return self.count

    def numbers(self, column: Column) -> Floats:
        """Return a column of numbers, or of dates as days."""
        return self._read(column)

    def categories(self, column: Column) -> Categories:
        """Return a column of categories."""
        return self._read(column)

    def _read(self, column: Column) -> Any:
        return found.read if isinstance(found := self.values[column], Given) else found

    def is_missing(self, column: Column) -> Flags:
        """Tell which rows have no value in a column."""
        return self.categories(column).codes < 0 if column.kind == "category" else np.isnan(self.numbers(column))

    def take(self, positions: Indices) -> "Rows":
        """Return the rows at these positions."""
        view = self.view(positions)
        return replace(view, values=dict(view.values))

    def view(self, positions: Indices) -> "Rows":
        """Return the same as `take`, but with no copy of its own, for most of a table's rows."""
        values = Selected(self.values, positions)
        return Rows(values, len(positions), self.whole, None if self.counts is None else self.counts[positions])


def find(frame: pd.DataFrame, names: Iterable[str], hint: str | None = None) -> list[Any]:
    """Return the frame's own label for each name, whatever its letter case and spacing."""
    labels = {normalize_name(label): label for label in frame.columns.tolist()}
    if len(labels) < frame.shape[1]:
        repeated = frame.columns[pd.Index(map(normalize_name, frame.columns)).duplicated()]
        raise DataError(f"the table has more than one column named {listing(repeated)}", "rename one")
    names = list(names)
    if absent := list(dict.fromkeys(name for name in names if normalize_name(name) not in labels)):
        others = [str(labels[key]) for key in labels.keys() - set(map(normalize_name, names))]
        match = nearest(absent[0], sorted(others))
        found = f'is it "{shorten(match)}"?' if match else f"its columns are {listing(frame.columns, 30)}"
        raise DataError(f"the table has no column {listing(absent)}; {found}", hint)
    return [labels[normalize_name(name)] for name in names]


def names_of(columns: Iterable[Column]) -> list[str]:
    """Return the columns' names, each once, whatever its letter case and spacing."""
    names: dict[str, str] = {}
    for column in columns:
        names.setdefault(normalize_name(column.name), column.name)
    return list(names.values())


def has_columns(frame: pd.DataFrame, names: Iterable[str]) -> bool:
    """Tell whether a table has all of these columns, whatever their letter case and spacing."""
    others = {normalize_name(name) for name in names if name not in frame.columns}
    return not others or others <= set(map(normalize_name, frame))


def cells_of(frame: pd.DataFrame, name: str, hint: str | None = None) -> pd.Series:
    """Return a raw column, whatever its letter case and spacing."""
    # `find` goes through every name, which for each column of a wide table would take quadratic time.
    return frame[name if frame.columns.is_unique and name in frame.columns else find(frame, [name], hint)[0]]


def read_rows(frame: pd.DataFrame, columns: Iterable[Column]) -> Rows:
    """Read the columns from a raw table. A cell that does not fit its column is an error, never a guess."""
    columns = list(dict.fromkeys(columns))
    labels = find(frame, [column.name for column in columns], "the model needs every column that it was trained on")
    values = {
        column: (column.input_type.read if column.input_type else read_column)(frame[label], column)
        for column, label in zip(columns, labels, strict=True)
    }
    return Rows(values, len(frame))


def time_column_in(frame: pd.DataFrame, contract: Contract) -> Column | None:
    """Return a version's time column, if it knows that column's kind and the table has it."""
    if not (contract.time and contract.time_kind and has_columns(frame, [contract.time])):
        return None
    return Column(contract.time, contract.time_kind).read_by(contract.dialect)


def parse_column(cells: pd.Series, column: Column) -> tuple[Floats, Flags]:
    """Return a column's numbers or dates, and which of its cells are neither those nor missing."""
    if column.duration:
        return read_durations(cells, column.dialect)
    return (read_numbers if column.kind == "number" else read_dates)(cells, column.dialect)


def read_column(cells: pd.Series, column: Column) -> Floats | Categories:
    """Read one column's cells."""
    dialect = column.dialect
    if column.kind == "category" and column.foreign:
        return read_verbatim(cells, dialect.missing)
    if column.kind == "category":
        return read_categories(cells, dialect, keeps_na=column.keeps_na)
    values, unreadable = parse_column(cells, column)
    if not unreadable.any():
        return values
    name, texts = shorten(column.name), [str(cell).strip() for cell in cells[unreadable].iloc[:1000]]
    kind = "duration" if column.duration else column.kind
    if kind == "number" and not read_numbers(cells[unreadable], dialect)[1].any():
        raise DataError(
            f'column "{name}" has percentages, but also numbers that may or may not be: {examples(cells, unreadable)}',
            "write every cell with a percent sign, or none",
        )
    hint = number_hint(texts, dialect) if kind == "number" else None
    if kind == "duration":
        hint = 'write them as "3 days 04:30:00", or list them as missing with --missing'
    if kind == "date" and not dialect.date_order and len(possible_orders(texts[0])) == 2:
        raise DataError(
            f'in column "{name}", day and month could be swapped: {examples(cells, unreadable)}',
            "add --date-order dmy or --date-order mdy",
        )
    if kind == "date" and "infinity" in texts[0]:
        hint = f"if it means none, add --missing={texts[0]}"
    if kind == "date" and possible_orders(texts[0]):
        hint = f"dates are read as {dialect.date_order}: correct them, or set --date-order"
    raise DataError(
        f'column "{name}" holds {kind}s, but {unreadable.sum():,} of its {len(cells):,} cells do not: '
        + examples(cells, unreadable),
        hint or "correct them, or list them as missing with --missing; to train on it as categories, add --categorical",
    )


def examples(cells: pd.Series, where: Flags) -> str:
    """Quote the first few of some cells, each with its line."""
    unit = "line" if cells.index.name == "line" else "row"
    return ", ".join(f'{unit} {line} "{shorten(str(cell), 30)}"' for line, cell in cells[where].iloc[:3].items())
