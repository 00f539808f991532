"""Give the home's database the tables that the installed MLflow expects.

Left alone, MLflow changes them in place, with no lock and no transaction, or else refuses to open the database. Here
the work is done on a draft, so that a killed or racing process never sees half of it.
"""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from urllib.parse import quote

import mlflow.db
from filelock import FileLock
from mlflow.store import db_migrations

from churngate.errors import SettingsError
from churngate.progress import say
from churngate.tracking.sqlite import changing, opened


def sqlite_uri(path: Path) -> str:
    """Return the URI of a SQLite file."""
    return "sqlite:///" + "".join(quote(c) if c in "%?#" else c for c in path.as_posix())


def create_database(database: Path, artifact_root: Path, lock: FileLock) -> None:
    """Make the database, unless another process does so first."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with lock:
        if not database.exists():
            draft = _new_draft(database)
            SqlAlchemyStore(sqlite_uri(draft), artifact_root.as_uri()).engine.dispose()
            draft.replace(database)


def migrate(database: Path, lock: FileLock) -> None:
    """Run MLflow's migrations, if an older MLflow made the database."""
    with opened(database) as connection:
        if _is_current(connection, database):
            return
        problem = f"{database} is from an older MLflow, and cannot be brought up to date"
        with changing(lock, problem, "make the home writable, stop whatever else uses it, and try again"):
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
