"""An entry is one decision that was served. Here are its columns, in memory and in a file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from churngate.data.splitting.keys import Keys, keys_of_ids
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import (
    MISSING_MARKS,
    Categories,
    Floats,
    canonical_text,
    id_keys,
    normalize_name,
    read_ids,
    read_verbatim,
)
from churngate.model.reading.columns import Column, Given, Kind, Rows, cells_of
from churngate.model.reading.dates import as_times
from churngate.model.reading.typed import EXACT_IN_FLOAT

# What comes before the name of each column that the version read.
CELL = "cell_"
# Why a row has another action than its probability gives.
HELD = ("version", "changes", "cooldown")

_TEXT = pa.dictionary(pa.int32(), pa.string())
_MOMENT = pa.timestamp("us")
_MICROSECONDS_A_DAY = 86_400e6
_TYPES = {
    "time": _MOMENT,
    "id": pa.string(),
    "key": pa.uint64(),
    "version": pa.int32(),
    "probability": pa.float64(),
    "decision": pa.int8(),
    "action": pa.int16(),
    "unheld": pa.int16(),
    "held": _TEXT,
    "previous": pa.int16(),
    "cause": _TEXT,
    "levels": pa.int16(),
    "chance": pa.float64(),
    "control": pa.int8(),
    "intended": pa.int16(),
    "source": _TEXT,
    "recorded": _MOMENT,
}
COLUMNS = tuple(_TYPES)


@dataclass(frozen=True)
class Layout:
    """What the scored table calls its `id` and its `time`, and whether its times are dates or plain numbers."""

    id: str = "id"
    time: str | None = None
    dated: bool = True

    @property
    def kind(self) -> Kind:
        """The kind of column that holds such times."""
        return "date" if self.dated else "number"

    def text(self, time: float) -> str:
        """Write a time exactly, so that it can be given back as `--at`.

        >>> Layout().text(1.0), Layout().text(1.5), Layout(dated=False).text(12.0)
        ('1970-01-02', '1970-01-02 12:00:00', '12')
        """
        if not self.dated:
            return f"{time:.15g}"
        moment = str(np.datetime64(round(time * _MICROSECONDS_A_DAY), "us"))
        return moment.rstrip("0").removesuffix(".").removesuffix("T00:00:00").replace("T", " ")


def entries_of(
    ids: pd.Series,
    times: Floats | float,
    version: int,
    predictions: Predictions,
    rows: Rows | None = None,
    *,
    unheld: Any = None,
    previous: Any = np.nan,
    keys: Keys | None = None,
) -> pd.DataFrame:
    """Return the entries of some scored rows.

    `unheld` is `policy.decide(predictions.calibrated, rows)`. It can be left out where there are only two actions.
    A row with no id gets a key at random, so that it never replaces another, nor is taken for an id's last.
    """
    ids = read_ids(ids).reset_index(drop=True)
    keys = keys_of_ids(ids) if keys is None else keys
    if (nameless := (ids == "").to_numpy()).any():
        ids = ids.mask(nameless)
        keys = np.where(nameless, np.random.default_rng().integers(2**64, size=len(ids), dtype=np.uint64), keys)
    if unheld is None:
        if predictions.levels > 2 and predictions.held.any():
            raise ValueError("rows that are held among more than two actions need `unheld`")
        unheld = predictions.action ^ predictions.held
    columns = {"time": times, "id": ids, "key": keys} | decision_columns(version, predictions, unheld, previous)
    return pd.DataFrame(columns | (cells_read(rows) if rows else {}), copy=False)


def decision_columns(version: int, predictions: Predictions, unheld: Any, previous: Any) -> dict[str, Any]:
    """Return the columns that say what was served, with no control group. A held row is held by the version."""
    return {
        "version": version,
        "probability": predictions.probability,
        "decision": predictions.decision,
        "action": predictions.action.astype(np.int16),
        "unheld": np.asarray(unheld, np.int16),
        "held": pd.Categorical.from_codes(np.where(predictions.held, 0, -1), pd.Index(HELD)),
        "previous": np.asarray(previous, np.float64) if np.ndim(previous) else previous,
        "cause": None,
        "levels": predictions.levels,
        "chance": np.nan,
        "control": False,
        "intended": predictions.action.astype(np.int16),
    }


def cleaned_columns(rows: Rows) -> list[Column]:
    """Return the columns of categories whose text was cleaned as it was read."""
    return [column for column in rows.values if column.kind == "category" and not column.foreign]


def as_written(rows: Rows, frame: pd.DataFrame) -> Rows:
    """Return rows with their categories spelt as in the table, since an adopted model tells Yes from yes.

    A mark that only a flag made missing stays missing.
    """
    values = dict(rows.values)
    for column in cleaned_columns(rows):
        written = read_verbatim(cells_of(frame, column.name), [""])
        is_usual_mark = np.array([*(canonical_text(name) in MISSING_MARKS for name in written.names), False])
        is_kept = ~rows.is_missing(column) | is_usual_mark[written.codes]
        values[column] = Categories(np.where(is_kept, written.codes, -1), written.names)
    return replace(rows, values=values)


def cells_read(rows: Rows) -> dict[str, Any]:
    """Return the cells as they were read, in types that any version reads again with no flags."""
    # Where an ancestor reads a column in another way, the version's own reading comes first.
    columns = {normalize_name(column.name): column for column in reversed(list(rows.values))}
    return {CELL + column.name: _cells(rows, column) for column in rows.values if column in columns.values()}


def _cells(rows: Rows, column: Column) -> Any:
    if column.kind == "category":
        found = rows.categories(column)
        return pd.Categorical.from_codes(found.codes, pd.Index(found.names, dtype="str"), validate=False)
    given = found.cells if isinstance(found := rows.values[column], Given) else None
    if column.kind == "date":
        times = as_times(rows.numbers(column))
        return times.tz_localize("UTC") if given is not None and getattr(given.dtype, "tz", None) else times
    if column.duration:
        codes, days = pd.factorize(np.round(rows.numbers(column) * _MICROSECONDS_A_DAY))
        return pd.Categorical.from_codes(codes, pd.Index([str(pd.Timedelta(int(one), "us")) for one in days], "str"))
    if given is None:
        return rows.numbers(column)
    # A model from elsewhere takes infinity as a value, and may tell long codes apart that a float cannot.
    numbers = given.to_numpy(np.float64, na_value=np.nan)
    return given.array if given.dtype.kind in "iu" and (np.abs(numbers) >= EXACT_IN_FLOAT).any() else numbers


def loosely(ids: pd.Series) -> pd.Series:
    """Return ids without what a spreadsheet or an export changes: leading zeros and letter case."""
    return id_keys(ids).str.lstrip("0").str.upper()


def as_stored(times: Any) -> Any:
    """Return days as they come back from a file, which keeps microseconds."""
    return np.round(times * _MICROSECONDS_A_DAY) / _MICROSECONDS_A_DAY


def to_arrow(entries: pd.DataFrame, layout: Layout, source: str, recorded: Floats | float) -> pa.Table:
    """Return entries in the types of a file."""
    same = np.zeros(len(entries), np.int32)
    arrays = {
        "time": _moments(entries["time"]) if layout.dated else pa.array(entries["time"], pa.float64()),
        "source": pa.DictionaryArray.from_arrays(same, [source]),
        "recorded": _moments(same + recorded),
    }
    names = [*COLUMNS, *(name for name in entries if str(name).startswith(CELL))]
    return pa.table({name: arrays[name] if name in arrays else _array(entries[name]) for name in names})


def _moments(days: Any) -> pa.Array:
    return pa.array(np.round(np.asarray(days, np.float64) * _MICROSECONDS_A_DAY).astype(np.int64), _MOMENT)


def _array(column: pd.Series) -> pa.Array:
    wanted = _TYPES.get(str(column.name), _TEXT if column.dtype.kind == "O" else None)
    array = pa.array(column.astype("category") if wanted == _TEXT else column, from_pandas=True)
    if wanted == _TEXT and array.null_count == len(array):
        return pa.nulls(len(array), _TEXT)
    return array if wanted is None else array.cast(wanted)


def numbers_of(column: pa.ChunkedArray) -> Any:
    """Return a file's column of numbers, or of times as days."""
    values = column.to_numpy()
    return values.view(np.int64) / _MICROSECONDS_A_DAY if column.type == _MOMENT else values


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Return a file's entries as they are in memory."""
    frame = table.to_pandas()
    changed = {name: numbers_of(table[name]) for name in ("time", "recorded") if name in frame}
    for name in (name for name in table.column_names if name.startswith(CELL)):
        if pa.types.is_integer(table[name].type):
            changed[name] = pd.array(table[name].to_pandas(integer_object_nulls=True))
    types = {"decision": bool, "control": bool, "previous": np.float64, "held": "str", "cause": "str", "source": "str"}
    return frame.assign(**changed).astype({name: dtype for name, dtype in types.items() if name in frame})


def no_entries() -> pa.Table:
    """Return a table with an entry's columns and no rows."""
    return pa.schema(_TYPES).empty_table()


def without_codes(cells: pd.DataFrame) -> pd.DataFrame:
    """Return recorded cells with text as text. An adopted model would take a `category` for the table's own type."""
    return cells.astype({name: "str" for name, column in cells.items() if column.dtype == "category"})


def as_scored(entries: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return entries as the table that was scored: its cells, with its id and any time under their own names."""
    cells = {str(name).removeprefix(CELL): column for name, column in entries.items() if str(name).startswith(CELL)}
    times = entries["time"].to_numpy()
    own = {layout.id: entries["id"], layout.time: as_times(times) if layout.dated else times}
    taken = set(map(normalize_name, cells))
    table = {name: column for name, column in own.items() if name and normalize_name(name) not in taken} | cells
    return without_codes(pd.DataFrame(table).reset_index(drop=True))
