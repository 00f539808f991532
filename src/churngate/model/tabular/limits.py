"""How large a table may be, and the batches in which its rows are read."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from ...errors import DataError

MAX_COLUMNS = 10_000
# A sheet is held whole, with every empty cell from A1 to its last row and column.
MAX_SHEET_CELLS = 50_000_000
BATCH_ROWS = 131_072
BATCH_CELLS = 4_000_000
# Readers yield frames of a bounded size in bytes, so this bounds a batch's memory when rows are very long.
MAX_FRAMES_PER_BATCH = 32


def batch_rows(columns: int) -> int:
    """Return how many rows make a batch: fewer in a wide table, so that its memory is the same."""
    return min(BATCH_ROWS, BATCH_CELLS // max(columns, 1))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        message = f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}"
        raise DataError(message, "export only the columns that the model needs")


def rebatch(
    frames: Iterable[pd.DataFrame], concat: Callable[[list[pd.DataFrame]], pd.DataFrame] = pd.concat
) -> Iterator[pd.DataFrame]:
    """Join frames until they make about a batch, whatever the source reads at a time. No batch is empty."""
    waiting: list[pd.DataFrame] = []
    rows = 0
    for frame in (frame for frame in frames if not frame.empty):
        waiting.append(frame)
        rows += len(frame)
        if 4 * rows >= 3 * batch_rows(frame.shape[1]) or len(waiting) == MAX_FRAMES_PER_BATCH:
            yield concat(waiting)
            waiting, rows = [], 0
    if waiting:
        yield concat(waiting)
