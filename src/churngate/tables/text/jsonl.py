"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError, listing
from churngate.tables.table import Table, column_names
from churngate.tables.text.lines import open_lines
from churngate.tables.values import column_from_values, frame_from_columns, rebatch

BLOCK_CHARACTERS = 2**21
HINT = 'write one object a line, as in {"age": 41}; from pandas, to_json(orient="records", lines=True)'


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = pd.Index([key for key, _ in pairs])
        raise ValueError(f"it has repeated keys: {listing(keys[keys.duplicated()])}")
    return record


# Arrow's reader is faster, but it rounds 19-digit ids, turns text into times and refuses mixed columns.
DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _record(line: str, number: int) -> dict[str, Any]:
    if not line.lstrip().startswith("{"):
        raise DataError(f"line {number:,} is not a JSON object", HINT)
    try:
        return DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"line {number:,} is not a JSON object: {cause}", HINT) from None


def read_jsonl(path: Path, reading: Reading) -> Iterator[Table]:
    return map(Table, rebatch(_frames(path, reading)))


def _frames(path: Path, reading: Reading) -> Iterator[pd.DataFrame]:
    keys: dict[str, Any] = {}
    with open_lines(path, reading.encoding) as lines:
        first = 1
        while block := lines.read(BLOCK_CHARACTERS):
            numbered = enumerate(block.split("\n"), first)
            records = {number: _record(line, number) for number, line in numbered if line.strip()}
            first = lines.count + 1
            for record in records.values():
                keys |= record
            names = column_names(keys)
            columns = [column_from_values([record.get(key) for record in records.values()]) for key in keys]
            yield frame_from_columns(names, columns, pd.Index(list(records), dtype="int64", name="line"))
