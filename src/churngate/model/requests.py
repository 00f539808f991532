"""The body of a request to a server, as a table of raw cells."""

import io
import json
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, listing, shorten
from .reading.cells import normalize_name
from .reading.columns import Contract
from .tabular.delimited import delimited_frames
from .tabular.header import NoHeaderError, TableOptions
from .tabular.names import without_empty_unnamed, without_repeated_keys
from .tabular.records import MARK_UNDECODED, Lines
from .tabular.stray_rows import check_rows

_Table = tuple[list[str], Sequence[Sequence[Any]]]
_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_NESTED = frozenset([list, dict])
_FEW_CELLS = 1_000_000


def read_csv(body: bytes, expected: Sequence[str], contract: Contract | None) -> pd.DataFrame:
    """Read CSV as a file of it is read. The version's `contract` may name the id, and columns that have no header."""
    text = io.TextIOWrapper(io.BytesIO(body), "utf-8", MARK_UNDECODED)

    def read(options: TableOptions) -> list[pd.DataFrame]:
        text.seek(0)
        return list(delimited_frames(Lines(text, "the request"), options, expected, []))

    try:
        frames = read(TableOptions())
    except NoHeaderError:
        if not (contract and contract.header):
            raise
        frames = read(TableOptions(columns=contract.header))
    if not frames:
        return pd.DataFrame(columns=list(expected))
    frame = without_empty_unnamed(pd.concat(frames), expected)
    check_rows(frame, contract.id if contract else None)
    return frame


def read_json(text: str, used: Sequence[str] = ()) -> pd.DataFrame:
    """Read JSON in any of MLflow's forms."""
    return read_decoded(decode_json(text), used)


def decode_json(text: str) -> Any:
    """Decode a request, with no number rounded."""
    try:
        return _DECODER.decode(text.removeprefix("\ufeff"))
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise DataError(f"the request is not JSON: {shorten(str(error), 200)}") from None


def read_decoded(content: Any, used: Sequence[str] = ()) -> pd.DataFrame:
    """Read decoded JSON. Each cell stays as it came: given a type, a long id beside a null would be rounded.

    A list or an object is refused in the columns that are `used`, and does no harm in the others.
    """
    forms = [form for form in _FORMS if form in content] if isinstance(content, dict) else []
    if len(forms) != 1:
        raise DataError(f"the request must be a JSON object with exactly one of {listing(_FORMS)}")
    table = content[forms[0]]
    if forms[0] == "dataframe_split":
        header, rows = _from_split(table)
    else:
        header, rows = _from_columns(table) if isinstance(table, dict) else _from_records(table)
    for number, row in enumerate(rows):
        if len(row) != len(header):
            raise DataError(f"row {number} has {len(row)} cells, but the header has {len(header)}")
    cells = np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), len(header))
    if not _NESTED.isdisjoint(map(type, cells.flat)):
        _refuse_nested(header, cells, set(map(normalize_name, used)))
    return pd.DataFrame(cells, columns=pd.Index(header, dtype=object), dtype=object, copy=False)


def _refuse_nested(header: list[str], cells: Any, used: set[str]) -> None:
    for name, column in zip(header, cells.T, strict=True):
        if normalize_name(name) in used and (nested := [at for at, cell in enumerate(column) if type(cell) in _NESTED]):
            raise DataError(f'column "{shorten(name)}" holds a list or an object in row {nested[0]}, not one value')


def _from_split(table: Any) -> _Table:
    parts = table if isinstance(table, dict) else {}
    header, rows = parts.get("columns"), parts.get("data")
    if not (_is_list_of(header, str, int) and _is_list_of(rows, list)):
        raise DataError('"dataframe_split" must have "columns", a list of names, and "data", a list for each row')
    return list(map(str, parts["columns"])), parts["data"]


def _from_records(records: Any) -> _Table:
    """Read an object for each row. A key that only other rows have is a missing cell."""
    if not _is_list_of(records, dict):
        raise DataError('the rows must name their columns, as in [{"age": 41}] or {"age": [41]}')
    header = list(dict.fromkeys(chain.from_iterable(records)))
    # Rows that each have keys of their own would make a small request into a vast table.
    if len(header) * len(records) > max(_FEW_CELLS, 20 * sum(map(len, records))):
        raise DataError(f"the rows have {len(header):,} keys between them, and few in common")
    return header, [list(map(record.get, header)) for record in records]


def _from_columns(columns: dict[str, Any]) -> _Table:
    """Read a list for each column, or else the values of a single row."""
    lists = [cells if isinstance(cells, list) else [cells] for cells in columns.values()]
    for name, cells in zip(columns, lists, strict=True):
        if len(cells) != len(lists[0]):
            raise DataError(f'column "{shorten(name)}" has {len(cells)} cells, but the first has {len(lists[0])}')
    return list(columns), list(zip(*lists, strict=True))


def _is_list_of(values: Any, *types: type) -> bool:
    return isinstance(values, list) and set(map(type, values)) <= set(types)


def _fraction(text: str) -> float | Decimal:
    """Read a number with a point or an exponent. A long id may be written so, and a float would round it."""
    return number if abs(number := float(text)) < 2**53 else Decimal(text)


_DECODER = json.JSONDecoder(object_pairs_hook=without_repeated_keys, parse_float=_fraction)
