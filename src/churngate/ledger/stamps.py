"""Whom a scored row is about, and when: its id, and the time that it is recorded at."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.inference import infer_column
from churngate.data.release import Release
from churngate.errors import DataError, SettingsError, pluralize, shorten
from churngate.ledger.entries import Layout, as_stored
from churngate.model.reading.cells import Dialect, Floats, read_ids
from churngate.model.reading.columns import Column, Kind, cells_of, examples, has_columns, parse_column, read_column
from churngate.model.reading.dates import looks_like_date, possible_orders

NOT_RECORDED = "add --no-record to score without the ledger"
# NA can be a real id, as it is Namibia's.
MISSING_IDS = ("", "N/A", "#N/A", "NULL", "null", "NaN", "nan", "\\N")


def parse_time(text: str, key: str, date_order: str | None = None) -> tuple[float, bool]:
    """Return a setting's time, and whether it is a date.

    >>> parse_time("1970-01-11", "at"), parse_time("12", "at")
    ((10.0, True), (12.0, False))
    """
    dated = looks_like_date(text := text.strip())
    column = Column(key, "date" if dated else "number", dialect=Dialect(date_order=date_order))
    time = float(parse_column(pd.Series([text], dtype="str"), column)[0][0])
    if np.isnan(time):
        fault = "could have its day and month swapped" if len(possible_orders(text)) == 2 else "is not a date"
        raise SettingsError(f'{key}: "{shorten(text)}" {fault}', "write the year first, as in 2025-03-31")
    return (float(as_stored(time)) if dated else time), dated


def id_name_of(release: Release, settings: Settings) -> str | None:
    """Return the name of the id column, where there is one."""
    return settings.id or (release.contract.id if release.contract else None)


@dataclass(frozen=True)
class Stamper:
    """Reads a table's ids and times. A row's time is `at`, else its cell in the version's time column, else now.

    Times must be of the version's `time_kind`, where that is known: the first ones decide what a ledger can hold.
    """

    id: str
    time: str | None = None
    dialect: Dialect = Dialect()  # noqa: RUF009
    at: tuple[float, bool] | None = None
    time_kind: Kind | None = None

    @classmethod
    def of(cls, release: Release, settings: Settings) -> Self:
        """Return the one for a version's rows, which must have an id column."""
        if not (id_name := id_name_of(release, settings)) and settings.control:
            message = "a control group needs an id column, by which outcomes are joined to it later, and none is set"
            raise SettingsError(message, "add --id COL; or, to score without one, --control 0 --no-record")
        if not id_name:
            raise SettingsError("recording needs an id column, and none is set", f"add --id COL, or {NOT_RECORDED}")
        flags, contract = settings.select(Dialect), release.contract
        trained = contract.dialect if contract else Dialect()
        dialect = replace(
            flags if flags.has_notation else trained,
            date_order=flags.date_order or trained.date_order,
            missing=flags.missing + trained.missing,
        )
        at = None if settings.at is None else parse_time(settings.at, "at", flags.date_order)
        time, kind = (contract.time, contract.time_kind) if contract else (settings.time, None)
        if at and kind and at[1] != (kind == "date"):
            raise SettingsError(
                f'at: the model\'s times, in "{shorten(str(time))}", are {kind}s, and "{settings.at}" is not one',
                "write a date, as in 2025-03-31" if kind == "date" else "give a number on that column's own scale",
            )
        return cls(id_name, time, dialect, at, kind)

    def ids(self, frame: pd.DataFrame) -> pd.Series:
        """Return the ids as text. Every row must have one."""
        ids = read_ids(cells_of(frame, self.id, f"the ledger needs each row's id; add it, or {NOT_RECORDED}"))
        if (missing := ids.isin(MISSING_IDS).to_numpy()).any():
            where = f"{pluralize(int(missing.sum()), 'row')}: {examples(ids, missing)}"
            raise DataError(
                f'the id column "{shorten(self.id)}" is missing in {where}', f"fill it in, or {NOT_RECORDED}"
            )
        return ids

    def times(self, frame: pd.DataFrame) -> tuple[Floats | None, Layout]:
        """Return the rows' times, or None where they are to be recorded as of now; and the table's layout."""
        if self.at:
            return np.full(len(frame), self.at[0]), Layout(self.id, self.time, self.at[1])
        if not (self.time and has_columns(frame, [self.time])):
            if self.time_kind == "number":
                raise DataError(
                    f'the table has no time column "{shorten(str(self.time))}", and since the model\'s times are '
                    "numbers, the present cannot stand in for it",
                    f"add the column, give all the rows one number with --at, or {NOT_RECORDED}",
                )
            return None, Layout(self.id, self.time)
        cells, hint = cells_of(frame, self.time), "correct it, or give all the rows one time with --at"
        column = infer_column(self.time, cells, self.dialect)
        if column.kind == "category":
            column = Column(self.time, self.time_kind or "date").read_by(self.dialect)
        times = np.asarray(read_column(cells, column))
        if (missing := np.isnan(times)).any():
            where = f"{pluralize(int(missing.sum()), 'row')}: {examples(cells, missing)}"
            raise DataError(f'the time column "{shorten(self.time)}" is missing in {where}', hint)
        if self.time_kind not in (None, column.kind):
            raise DataError(
                f'the time column "{shorten(self.time)}" held {self.time_kind}s when the model was trained, and here '
                f"holds {column.kind}s: {examples(cells, ~missing)}",
                "write the times as they were then, or give all the rows one time with --at",
            )
        dated = column.kind == "date"
        return as_stored(times) if dated else times, Layout(self.id, self.time, dated)
