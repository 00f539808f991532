"""How large a table may be. Each limit is far above real use, and is checked before memory is spent."""

from churngate.errors import DataError, shorten

MIB = 2**20
GIB = 2**30

MAX_ROWS = 200_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 2_000_000_000
MAX_CELL_LENGTH = 1_000_000
MAX_LINE_LENGTH = 8_000_000
MAX_UNPACKED_BYTES = 64 * GIB

# Real tables deflate 3 to 50 times, and a decompression bomb about 1,000 times.
MAX_RATIO = 200
RATIO_EXEMPT_BYTES = 16 * MIB
# Parquet stores a run of equal values in a few bytes, so ordinary files reach far higher ratios.
MAX_PARQUET_RATIO = 2_000
PARQUET_RATIO_EXEMPT_BYTES = 2 * GIB

# An Excel sheet is loaded whole, with every empty cell from A1 to its last row and column.
MAX_SHEET_CELLS = 50_000_000
MAX_WORKBOOK_BYTES = 2 * GIB

BATCH_ROWS = 131_072
BATCH_CELLS = 4_000_000


def batch_rows(columns: int) -> int:
    """Return how many rows make a batch: fewer in a wide table, so that its memory is the same."""
    return min(BATCH_ROWS, BATCH_CELLS // max(columns, 1))


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}",
            "export only the columns that the model needs",
        )
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise DataError(
            f"the table has at least {rows:,} rows of {columns:,} columns; "
            f"the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells",
            "use a sample, or split the table",
        )


def check_cell(length: int, column: str, place: str) -> None:
    if length > MAX_CELL_LENGTH:
        raise DataError(
            f'{place} has {length:,} characters in column "{shorten(column)}"; '
            f"the limit for a cell is {MAX_CELL_LENGTH:,}",
            "shorten the cell, or export the table without that column",
        )


def check_unpacked(
    unpacked: int,
    packed: int,
    *,
    ratio: int = MAX_RATIO,
    exempt: int = RATIO_EXEMPT_BYTES,
    limit: int = MAX_UNPACKED_BYTES,
) -> None:
    """Refuse data that unpacks to over `limit` bytes, or to over both `exempt` and `ratio` times its packed size."""
    if unpacked > limit:
        raise DataError(
            f"the file unpacks to more than the limit of {limit // MIB:,} MiB",
            "use a sample, or split the table",
        )
    if unpacked > max(exempt, ratio * packed):
        raise DataError(
            f"{packed:,} bytes of the file unpack to {unpacked:,}; the limit is {ratio:,} times as many",
            "if you trust the file, save it as plain CSV",
        )
