"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError, listing
from churngate.model.tabular.names import column_names
from churngate.tables.text.files import open_lines
from churngate.tables.values import typed_frame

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


def read_jsonl(path: Path, reading: Reading, _: Sequence[str], __: list[str]) -> Iterator[pd.DataFrame]:
    keys: dict[str, Any] = {}
    with open_lines(path, reading.encoding) as lines:
        while block := lines.read(BLOCK_CHARACTERS):
            numbered = enumerate(block.split("\n"), lines.count + 1 - block.count("\n"))
            records = {number: _record(line, number) for number, line in numbered if line.strip()}
            for record in records.values():
                keys |= record
            columns = ([record.get(key) for record in records.values()] for key in keys)
            yield typed_frame(column_names(keys), columns, pd.Index(list(records), dtype="int64", name="line"))
