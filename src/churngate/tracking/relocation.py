"""Make a home that was moved or copied use its own files. MLflow records where they are by absolute path."""

import os
import shutil
import sqlite3
from pathlib import Path

from filelock import FileLock
from mlflow.utils.file_utils import local_file_uri_to_path

from churngate.progress import say
from churngate.tracking.sqlite import changing, opened

# The tables and columns in which MLflow keeps a path.
_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def relocate(database: Path, root: Path, lock: FileLock) -> None:
    """Point the database's paths at the folder `root`, if they were recorded when it was somewhere else.

    They change in one transaction, so a killed process leaves them all as they were, for the next one to change.
    """
    with opened(database) as connection:
        if (old := _former_root(connection, root)) is None:
            return
        problem = f"the home {root.parent} came from {old.parent}, and its new place cannot be recorded"
        with changing(lock, problem, "make the home writable, and try again"), connection:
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
