"""How large a table may be, and the batches in which its rows are read. The manual has a table of these limits."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from ...errors import DataError, shorten

MAX_COLUMNS = 10_000
# In characters for a line of a text file, and in bytes for a cell of any other.
MAX_LINE_LENGTH = 16_000_000
# As many as a spreadsheet can leave under a table.
MAX_BLANK_LINES = 1_048_576
# A compressed file is refused only past both. A table shrinks by 3 to 50 times, and one of nearly all zeros by 200.
MAX_UNPACKED_BYTES, MAX_EXPANSION = 1_000_000_000, 300
# A sheet is held whole, with every empty cell from A1 to its last row and column.
MAX_SHEET_CELLS = 50_000_000
MAX_STRAY_CELLS = 2_000_000
MAX_WORKBOOK_BYTES = 2_000_000_000
MAX_SHEET_TEXT_BYTES = 1_000_000_000

# A batch ends at whichever of these it reaches first.
BATCH_ROWS = 131_072
BATCH_CELLS = 4_000_000
BATCH_TEXT_BYTES = 2**26
MAX_FRAMES_PER_BATCH = 32


def batch_rows(columns: int) -> int:
    """Return how many rows make a batch: fewer in a wide table, so that its memory is the same."""
    return min(BATCH_ROWS, BATCH_CELLS // max(columns, 1))


def text_bytes(frame: pd.DataFrame) -> int:
    """Return the size of the text in some rows, which is all that their number of cells does not bound."""
    return sum(_text_bytes(cells) for _, cells in frame.items())


def _text_bytes(cells: pd.Series) -> int:
    if isinstance(cells.dtype, pd.StringDtype):
        # Arrow also keeps 8 bytes for the place of each cell.
        return max(cells.array.nbytes - 8 * len(cells), 0)
    return sum(len(cell) for cell in cells.to_numpy() if type(cell) is str) if cells.dtype == object else 0


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        message = f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}"
        raise DataError(message, "export only the columns that the model needs")


def check_cell(column: str, size: int) -> None:
    if size > MAX_LINE_LENGTH:
        message = f'a cell of column "{shorten(column)}" has {size:,} bytes; the limit is {MAX_LINE_LENGTH:,}'
        raise DataError(message, "export the table without that column")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a compressed file, from so many of its bytes and what they unpack to."""
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_EXPANSION * packed):
        raise DataError(
            f"{name} unpacks to over {MAX_UNPACKED_BYTES / 1e9:g} GB and {unpacked // max(packed, 1):,} times "
            f"its size; the limit is {MAX_EXPANSION} times",
            "check the export, which seems to repeat itself; if the table is right, give it as plain CSV or as Parquet",
        )


def rebatch(
    frames: Iterable[pd.DataFrame], concat: Callable[[list[pd.DataFrame]], pd.DataFrame] = pd.concat
) -> Iterator[pd.DataFrame]:
    """Join frames until they make about a batch, whatever the source reads at a time. No batch is empty."""
    waiting: list[pd.DataFrame] = []
    rows = text = 0
    for frame in (frame for frame in frames if not frame.empty):
        waiting.append(frame)
        rows, text = rows + len(frame), text + text_bytes(frame)
        has_enough_rows = 4 * rows >= 3 * batch_rows(frame.shape[1])
        if has_enough_rows or text >= BATCH_TEXT_BYTES or len(waiting) == MAX_FRAMES_PER_BATCH:
            yield concat(waiting)
            waiting, rows, text = [], 0, 0
    if waiting:
        yield concat(waiting)
