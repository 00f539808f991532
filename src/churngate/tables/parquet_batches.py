"""A Parquet file's rows in batches of a bounded size. A few bytes of a file can stand for gigabytes of text."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from churngate.model.tabular import limits

# How many rows to decode at a time where the file does not say which of them hold its text.
_CAUTIOUS_ROWS = 1_024


def open_parquet(part: Path, **options: Any) -> pq.ParquetFile:
    """Open a file so that it is read a page at a time, and not a row group at a time."""
    # In nanoseconds, the default, the INT96 times of Spark and Hive wrap round after the year 2262.
    return pq.ParquetFile(part, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit="us", **options)


def batches_within(
    span: range, part: Path, file: pq.ParquetFile, columns: Sequence[str], rows: int
) -> Iterator[tuple[int, pa.Table]]:
    """Yield the batches of a span of a file's rows, each with the place of its first. None is empty."""
    starts = list(accumulate((file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)), initial=0))
    groups = [at for at, (start, end) in enumerate(pairwise(starts)) if max(start, span.start) < min(end, span.stop)]
    if not groups:
        return
    # A row group can be decoded only from its start.
    at = starts[groups[0]]
    for batch in _bounded_batches(part, file, groups, columns, rows):
        start, end = max(at, span.start), min(at + len(batch), span.stop)
        if start < end:
            yield start, batch.slice(start - at, end - start)
        if (at := at + len(batch)) >= span.stop:
            return


def _bounded_batches(
    part: Path, file: pq.ParquetFile, groups: Sequence[int], columns: Sequence[str], rows: int
) -> Iterator[pa.Table]:
    """Yield some columns, at most so many rows at a time, and fewer where they hold much text."""
    texts = [field.name for field in map(file.schema_arrow.field, columns) if not pa.types.is_primitive(field.type)]
    step, safe = rows, min(_safe_rows(part, file, groups, texts), default=rows)
    while step > max(safe, 1):
        step //= 2
    waiting: list[pa.RecordBatch] = []
    count = size = 0
    for batch in file.iter_batches(step, groups, columns):
        # Arrow takes the name "a.b" for a part of the column "a" too.
        waiting.append(batch.select(columns))
        count, size = count + len(batch), size + sum(_decoded_bytes(batch[name]) for name in texts)
        if count + step > rows or size >= limits.BATCH_TEXT_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, count, size = [], 0, 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _safe_rows(part: Path, file: pq.ParquetFile, groups: Sequence[int], texts: Sequence[str]) -> Iterator[int]:
    """Yield how many rows of each row group can be decoded at once, by its sizes, dictionaries and first row."""
    if not texts:
        return
    names, paths = set(texts), [column.path for column in file.schema]
    leaves = [at for at, path in enumerate(paths) if path in names or path.partition(".")[0] in names]
    for group in groups:
        about = file.metadata.row_group(group)
        chunks = [about.column(at) for at in leaves]
        for chunk in chunks:
            limits.check_cell(chunk.path_in_schema, chunk.total_uncompressed_size // about.num_rows)
        # These store only how each cell differs from the one before, and cannot be read as a dictionary.
        deltas = {chunk.path_in_schema for chunk in chunks if any("DELTA" in name for name in chunk.encodings)}
        with open_parquet(part, metadata=file.metadata, read_dictionary=names.intersection(paths) - deltas) as probe:
            first = next(probe.iter_batches(1, [group], texts, use_threads=False))
        longest = {name: _longest(first[name]) for name in texts}
        for name, size in longest.items():
            limits.check_cell(name, size)
        # A list has a value for each of its items.
        stored = sum(chunk.total_uncompressed_size + 8 * max(chunk.num_values - about.num_rows, 0) for chunk in chunks)
        yield limits.BATCH_TEXT_BYTES // max(sum(longest.values()) + stored // about.num_rows, 1)
        if deltas or stored > limits.BATCH_TEXT_BYTES:
            yield _CAUTIOUS_ROWS


def _lengths(cells: pa.Array) -> pa.Array | None:
    """Return the length of each entry of a dictionary of text, and None for any other column."""
    if not pa.types.is_dictionary(cells.type) or pa.types.is_primitive(cells.type.value_type):
        return None
    return pc.binary_length(cells.dictionary)


def _longest(first: pa.Array) -> int:
    """Return the size of a first cell, or of the longest entry of the dictionary that comes with it."""
    return first.nbytes if (lengths := _lengths(first)) is None else pc.max(lengths).as_py() or 0


def _decoded_bytes(cells: pa.Array) -> int:
    if (lengths := _lengths(cells)) is None:
        return cells.nbytes
    return max(pc.sum(lengths.take(cells.indices)).as_py() or 0, cells.nbytes)
