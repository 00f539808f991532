"""A home whose database was last opened by an older or a newer MLflow than the installed one."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base
from sqlalchemy import create_engine

from churngate.errors import SettingsError
from churngate.tracking.client import connect
from churngate.tracking.home_database import sqlite_uri
from tests.servers.driver import Driven
from tests.servers.processes import PATIENCE


def sql(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)
        return "\n".join(connection.iterdump())


@pytest.fixture
def older(tmp_path, monkeypatch):
    """A database that lacks MLflow's last `behind` migrations, with one registered name."""
    home = tmp_path / "100% old"
    home.mkdir()
    monkeypatch.setenv("CHURNGATE_HOME", str(home))

    def make(behind):
        uri = sqlite_uri(home / "mlflow.db")
        config = _get_alembic_config(uri)
        Base.metadata.create_all(create_engine(uri))
        command.upgrade(config, list(ScriptDirectory.from_config(config).walk_revisions())[behind].revision)
        sql(home / "mlflow.db", "INSERT INTO registered_models (name, description) VALUES ('kept', 'as it was')")
        return home / "mlflow.db"

    return make


def test_an_older_database_is_migrated_and_a_newer_one_is_refused(older):
    database = older(1)
    assert connect(create=False).get_registered_model("kept").description == "as it was"
    assert not list(database.parent.glob("*draft*"))

    before = sql(database, "UPDATE alembic_version SET version_num = 'of next year'")
    with pytest.raises(SettingsError, match="from a newer MLflow"):
        connect()
    assert sql(database, "") == before


@pytest.mark.exhaustive
def test_a_killed_migration_changes_nothing_and_four_at_once_make_it_once(older, tmp_path):
    database = older(5)
    before = sql(database, "")
    dies_after_the_first_migration = """
import os, signal, sqlalchemy
from churngate.tracking.client import connect

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if "UPDATE alembic_version" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

connect()
"""
    killed = subprocess.run([sys.executable, "-c", dies_after_the_first_migration], check=False, timeout=PATIENCE)
    assert (killed.returncode, sql(database, "")) == (-signal.SIGKILL, before)

    racers = [Driven(["history", "--name", "kept"], tmp_path) for _ in range(4)]
    assert [racer.finish() for racer in racers] == [0] * 4, [racer.err for racer in racers]
    assert sum("brought the home's database up to" in racer.err for racer in racers) == 1
