"""Files and SQL in, files out. This package finds a table's structure; it does not parse cells."""

from .header import NoHeaderError
from .parquet import parquet_parts, read_part
from .read import read_batches, read_table
from .sources import describe_source
from .table import Table
from .write import write_table

__all__ = [
    "NoHeaderError",
    "Table",
    "describe_source",
    "parquet_parts",
    "read_batches",
    "read_part",
    "read_table",
    "write_table",
]
