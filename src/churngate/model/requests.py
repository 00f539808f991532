"""The body of a request to a server, as a table of raw cells."""

import csv
import io

import pandas as pd

from ..errors import DataError


def read_csv(text: str) -> pd.DataFrame:
    """Read CSV with a header. A row with more or fewer cells is an error, since its cells may have moved."""
    try:
        rows = [row for row in csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), strict=True) if row]
    except csv.Error as error:
        raise DataError(f"the request is not CSV: {error}") from None
    if not rows:
        raise DataError("the request is empty")
    header, *body = rows
    for number, row in enumerate(body):
        if len(row) != len(header):
            raise DataError(f"row {number} has {len(row)} cells, but the header has {len(header)}")
    return pd.DataFrame(body, columns=header, dtype="str")
