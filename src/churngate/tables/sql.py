"""A query's rows, read in a transaction that is never committed."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from churngate.config.urls import without_secrets
from churngate.errors import ChurngateError, DataError, SettingsError, shorten
from churngate.model.reading.typed import mark_typed
from churngate.model.tabular import limits
from churngate.model.tabular.names import column_names
from churngate.tables.sources import describe_source, row_numbers
from churngate.tables.values import typed_frame, with_cells_checked

PASSWORD_VARIABLE = "CHURNGATE_DB_PASSWORD"
CONNECT_SECONDS = 20
FRAME_ROWS = 16_384
# Nothing says how long a row is before it comes. So fetches start with one row, and grow to this while rows are short.
FETCH_ROWS = 2_048
# Only every so many rows are measured. A prime is unlikely to keep step with a pattern in them.
_MEASURED_EVERY = 17
NOT_READ_ONLY = "is not opened read-only. Nothing is committed, but use an account that can only read"


def read_sql(source: str, query: str, notes: list[str]) -> Iterator[pd.DataFrame]:
    name = describe_source(source)
    engine = _engine(source, name, query)
    if engine.name not in ("postgresql", "sqlite"):
        notes.append(f"{engine.name} {NOT_READ_ONLY}")
    connected = False
    try:
        with engine.connect() as connection:
            connected = True
            yield from _frames(connection, query)
        return
    except (SQLAlchemyError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", None) or error)
        lost = not connected or getattr(error, "connection_invalidated", False)
    # Raise outside the `except` block, or the driver's exception, which can hold the password, would be chained.
    cause = shorten(without_secrets(cause, source, os.environ.get(PASSWORD_VARIABLE)).strip().partition("\n")[0], 300)
    if lost and engine.name != "sqlite":
        raise ChurngateError(
            f"{'lost the connection' if connected else 'cannot connect'} to {name}: {cause}",
            f"check that the database is up, and the URL and {PASSWORD_VARIABLE}",
        ) from ConnectionError(cause)
    raise DataError(f"the query failed on {name}: {cause}", "correct --query; it must be one SELECT")


def _engine(source: str, name: str, query: str) -> sa.Engine:
    try:
        url = sa.make_url(source)
        url.get_dialect()
        if not query.strip():
            raise SettingsError(f"{name} is a database, so it needs a query", 'pass --query "SELECT ..."')
        if url.get_backend_name() == "sqlite":
            return _sqlite_engine(Path((url.database or "").removeprefix("file:")))
        if password := os.environ.get(PASSWORD_VARIABLE):
            url = url.set(password=password)
        if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
        return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        message = f"the driver for {name} is not installed: {error.name or 'its module'} is missing"
        hint = "install it; for PostgreSQL, pip install 'churngate[postgres]'"
    except (ArgumentError, ValueError):
        message = f"{name} is not the URL of a database that SQLAlchemy knows"
        hint = (
            "write it as postgresql://user@host:5432/database; or name a file, as a path or at s3://, gs:// or abfs://"
        )
    raise SettingsError(message, hint)


def _sqlite_engine(path: Path) -> sa.Engine:
    if not path.is_file():
        raise DataError(f"the database {path} does not exist", "write sqlite:///relative or sqlite:////absolute")

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
        # ATTACH and VACUUM INTO create files even from a read-only connection.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


def _keep_endless_dates(connection: Any) -> None:
    """Give a date that Python cannot hold, such as PostgreSQL's `infinity`, as its text."""
    import psycopg

    class DateOrText(psycopg.adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            usual: Any = psycopg.adapters.get_loader(oid, self.format)
            self.usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self.usual.load(data)
            except psycopg.DataError:
                return bytes(data).decode()

    for kind in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(kind, DateOrText)


def _frames(connection: sa.Connection, query: str) -> Iterator[pd.DataFrame]:
    if connection.dialect.name == "postgresql":
        connection.execution_options(postgresql_readonly=True)
    if connection.dialect.driver == "psycopg":
        _keep_endless_dates(connection.connection.driver_connection)
    result = connection.execution_options(stream_results=True, no_parameters=True).exec_driver_sql(query)
    with result:
        names = column_names(result.keys(), "the query", "give each its own name with AS")
        first = 1
        for rows in _fetched(result, min(limits.batch_rows(len(names)), FRAME_ROWS)):
            frame = typed_frame(names, zip(*rows, strict=True), row_numbers(first, len(rows)))
            # `pandas.read_sql` gives decimals as floats.
            decimals = [name for name in names if pd.api.types.infer_dtype(frame[name]) == "decimal"]
            yield mark_typed(with_cells_checked(frame), {name: frame[name].astype(float) for name in decimals})
            first += len(rows)


def _fetched(result: sa.CursorResult[Any], most_rows: int) -> Iterator[list[Sequence[Any]]]:
    """Yield the rows, at most so many at a time, and fewer where they hold much text."""
    rows: list[Sequence[Any]] = []
    step, size = 1, 0.0
    while fetched := result.fetchmany(min(step, most_rows - len(rows))):
        measured = fetched[::_MEASURED_EVERY]
        length = sum(len(str(cell)) + 1 for row in measured for cell in row) / len(measured)
        step = max(min(4 * step, FETCH_ROWS, int(limits.BATCH_TEXT_BYTES / length / 2)), 1)
        rows += fetched
        size += length * len(fetched)
        if len(rows) == most_rows or 2 * size >= limits.BATCH_TEXT_BYTES:
            yield rows
            rows, size = [], 0.0
    if rows:
        yield rows
