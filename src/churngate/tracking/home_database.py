"""The home's SQLite database: make it, and fit it to the installed MLflow and to where the home is now.

Left alone, MLflow changes its tables in place, with no lock and no transaction, or else refuses to open the database.
Here the work is done on a draft, so that a killed or racing process never sees half of it.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

import mlflow.db
from filelock import FileLock
from mlflow.store import db_migrations
from mlflow.utils.file_utils import local_file_uri_to_path

from churngate.errors import SettingsError
from churngate.progress import say

# The tables and columns in which MLflow keeps a path, which is always an absolute one.
_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_PATIENCE_SECONDS = 60


def sqlite_uri(path: Path) -> str:
    """Return the URI of a SQLite file."""
    return "sqlite:///" + "".join(quote(c) if c in "%?#" else c for c in path.as_posix())


def create_database(database: Path, artifact_root: Path) -> None:
    """Make the database, unless another process does so first."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with FileLock(database.with_suffix(".lock")):
        if not database.exists():
            draft = _new_draft(database)
            SqlAlchemyStore(sqlite_uri(draft), artifact_root.as_uri()).engine.dispose()
            draft.replace(database)


def migrate(database: Path) -> None:
    """Run MLflow's migrations, if an older MLflow made the database."""
    with _opened(database) as connection:
        if _is_current(connection, database):
            return
        problem = f"{database} is from an older MLflow, and cannot be brought up to date"
        with _changing(database, problem, "make the home writable, stop whatever else uses it, and try again"):
            # Another process may have done it while this one waited.
            if _is_current(connection, database):
                return
            # This keeps other writers out until the connection closes, so the copy back loses nothing of theirs.
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            draft = _new_draft(database)
            with closing(sqlite3.connect(draft)) as copy:
                connection.backup(copy)
                mlflow.db.upgrade.main([sqlite_uri(draft)], standalone_mode=False)
                copy.backup(connection)
            draft.unlink()
    say(f"note: brought the home's database up to MLflow {mlflow.__version__}; an older MLflow cannot open it now")


def _is_current(connection: sqlite3.Connection, database: Path) -> bool:
    (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    if revision not in _revisions():
        raise SettingsError(
            f"{database} is from a newer MLflow than the {mlflow.__version__} that is installed here",
            "upgrade MLflow: `pip install --upgrade mlflow`",
        )
    return bool(revision == _revisions()[0])


@cache
def _revisions() -> list[str]:
    """Return the ids of the installed MLflow's migrations, newest first."""
    # It brings in SQLAlchemy, which a client of an MLflow server never needs.
    from alembic.script import ScriptDirectory

    return [script.revision for script in ScriptDirectory(Path(db_migrations.__file__).parent).walk_revisions()]


def _new_draft(database: Path) -> Path:
    """Return the draft's path, cleared of what a killed process left."""
    draft = database.with_stem(f"{database.stem}-draft")
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    return draft


def relocate(database: Path, root: Path) -> None:
    """Point the database's paths at the folder `root`, if they were recorded when it was somewhere else.

    They change in one transaction, so a killed process leaves them all as they were, for the next one to change.
    """
    with _opened(database) as connection:
        if (old := _former_root(connection, root)) is None:
            return
        problem = f"the home {root.parent} came from {old.parent}, and its new place cannot be recorded"
        with _changing(database, problem, "make the home writable, and try again"), connection:
            connection.execute("BEGIN IMMEDIATE")
            # Another process may have done it while this one waited.
            if _former_root(connection, root) is None:
                return
            _fetch_strays(connection, old, root)
            # It has the addresses of the servers of the old place.
            database.with_name("up.json").unlink(missing_ok=True)
            for table, column in _PATHS:
                for row, inside in _paths_under(old, connection, table, column):
                    uri = (root / inside).as_uri()
                    connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (uri, row))
    say(f"note: this home came from {old.parent}; from now on it uses its own files")


def _former_root(connection: sqlite3.Connection, root: Path) -> Path | None:
    """Return the folder of artifacts that the database names, unless that is `root`.

    The oldest experiment shows it: MLflow's default one, in ROOT/0, or if that was deleted one of churngate's, in ROOT.
    """
    query = "SELECT experiment_id, artifact_location FROM experiments ORDER BY experiment_id"
    for number, location in connection.execute(query).fetchall():
        if path := _local_path(location):
            folder = path.parent if number == 0 else path
            if folder.name == root.name:
                return None if folder == root else folder
    return None


def _fetch_strays(connection: sqlite3.Connection, old: Path, root: Path) -> None:
    """Copy in the runs that only the old place has: release 0.1.0 went on storing them there after a move or a copy."""
    for _, inside in _paths_under(old, connection, "runs", "artifact_uri"):
        if not (root / inside).exists() and os.access(old / inside, os.R_OK):
            draft = (root / inside).with_suffix(".draft")
            shutil.copytree(old / inside, draft, dirs_exist_ok=True)
            draft.rename(root / inside)


def _paths_under(folder: Path, connection: sqlite3.Connection, table: str, column: str) -> list[tuple[int, Path]]:
    """Return the id of each row whose path is in a folder, with the rest of that path."""
    paths = {row: _local_path(uri) for row, uri in connection.execute(f"SELECT rowid, {column} FROM {table}")}
    return [(row, path.relative_to(folder)) for row, path in paths.items() if path and path.is_relative_to(folder)]


def _local_path(uri: str | None) -> Path | None:
    return Path(local_file_uri_to_path(uri)) if uri and uri.startswith(("file:", "/")) else None


def _opened(database: Path) -> closing[sqlite3.Connection]:
    """Return a connection that waits for other writers, and closes at the end of its `with`."""
    return closing(sqlite3.connect(database, timeout=_PATIENCE_SECONDS))


@contextmanager
def _changing(database: Path, problem: str, hint: str) -> Iterator[None]:
    """Hold the lock for a change. If a file cannot be written, raise the problem with its cause."""
    try:
        with FileLock(database.with_suffix(".lock")):
            yield
    except (OSError, sqlite3.OperationalError) as error:
        raise SettingsError(f"{problem}: {error}", hint) from error
