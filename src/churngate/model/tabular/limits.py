"""How large a table, and a batch of its rows, may be."""

from ...errors import DataError

MAX_COLUMNS = 10_000
# A sheet is held whole, with every empty cell from A1 to its last row and column.
MAX_SHEET_CELLS = 50_000_000
BATCH_ROWS = 131_072
BATCH_CELLS = 4_000_000


def batch_rows(columns: int) -> int:
    """Return how many rows make a batch: fewer in a wide table, so that its memory is the same."""
    return min(BATCH_ROWS, BATCH_CELLS // max(columns, 1))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        message = f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}"
        raise DataError(message, "export only the columns that the model needs")
