"""Files and SQL in, files out. This package finds a table's structure; it does not parse cells."""

from churngate.model.tabular.header import NoHeaderError
from churngate.tables.parquet import parquet_parts
from churngate.tables.read import TooManyRowsError, read_batches, read_table
from churngate.tables.sources import Table, describe_source
from churngate.tables.write import write_table

__all__ = [
    "NoHeaderError",
    "Table",
    "TooManyRowsError",
    "describe_source",
    "parquet_parts",
    "read_batches",
    "read_table",
    "write_table",
]
