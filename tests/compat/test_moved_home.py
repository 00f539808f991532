"""A home that is moved or copied works in its new place, and leaves the old one alone. The home is release 0.1.0's."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import mlflow.pyfunc
import pandas as pd
import pytest

from churngate.tracking.client import connect
from churngate.tracking.home_database import migrate, sqlite_uri
from tests.compat import archive
from tests.compat.test_format_1_home import FILES, assert_scores, retrain
from tests.servers.driver import Driven
from tests.servers.processes import PATIENCE
from tests.servers.truths import assert_history_is, easy_promotion
from tests.servers.up import Site

pytestmark = pytest.mark.slow

AWKWARD = "Zoë's 100% #1 copy"


@pytest.fixture
def original(project, tmp_path, monkeypatch):
    archive.unpack(FILES, tmp_path / "original")
    project.name, project.folder = "subscribers", tmp_path / "original" / "subscribers"
    monkeypatch.chdir(project.folder)
    # MLflow leaves a loaded model's code on the path.
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "original" / "home"


@pytest.fixture
def copy(original, tmp_path, monkeypatch):
    monkeypatch.setenv("CHURNGATE_HOME", str(tmp_path / AWKWARD))
    return Path(shutil.copytree(original, tmp_path / AWKWARD))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def dump(home):
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        return "\n".join(database.iterdump())


def assert_predicts_as_released(project):
    assert_scores(project.predict("fresh.csv"), pd.read_csv("predict-4.csv"))


def test_a_copy_uses_its_own_files_and_can_be_moved_again(project, original, copy, tmp_path, monkeypatch):
    for file in original.glob("artifacts/**/*.skops"):
        file.write_bytes(b"not to be read")
    before = contents(original)
    assert_predicts_as_released(project)
    assert original.as_uri() not in dump(copy)
    run = connect().create_run(connect().get_experiment_by_name("subscribers").experiment_id)
    connect().log_text(run.info.run_id, "new", "new.txt")
    assert len(list(copy.rglob("new.txt"))) == 1
    assert contents(original) == before

    moved = copy.rename(tmp_path / "moved")
    monkeypatch.setenv("CHURNGATE_HOME", str(moved))
    assert str(copy) in project.command("history").err
    assert project.command("history").err == ""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(moved / "mlflow.db"))
    served = mlflow.pyfunc.load_model("models:/subscribers@champion").predict(pd.read_csv("request.csv"))
    assert_scores(served, pd.read_csv("pyfunc-4.csv"))


def test_runs_that_the_release_stored_in_the_original_are_brought_into_the_copy(project, original, copy):
    shutil.rmtree(copy / "artifacts" / json.loads(Path("history.json").read_text())["versions"][3]["run_id"])
    project.history()
    shutil.rmtree(original)
    assert_predicts_as_released(project)


@pytest.mark.exhaustive
def test_every_command_works_in_a_copy_and_the_original_is_untouched(project, original, copy):
    before = contents(original)
    assert project.command("monitor", "later.csv").code == 0
    assert retrain(project, "later.csv", "--set", "trees.max_leaf_nodes=3").json["version"] == 6
    for command in [
        ("approve", 6, "--reason", "Checked."),
        ("flips", "later.csv", "--output", "flips.csv"),
        ("rollback", "--reason", "Complaints."),
        ("adopt", "models:/subscribers/1", "--reason", "The old one."),
    ]:
        result = project.command(*command)
        assert result.code == 0, result.err
    judged = project.cli("gate", "models:/subscribers/4", "models:/subscribers/6", "later.csv", "--json")
    assert judged.checks["churn"]["estimate"] > 0
    assert contents(original) == before
    assert not Path("mlflow.db").exists()


@pytest.mark.exhaustive
def test_a_home_of_today_moves_from_an_awkward_path(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CHURNGATE_HOME", str(tmp_path / AWKWARD))
    easy_promotion(project)
    monkeypatch.setenv("CHURNGATE_HOME", str((tmp_path / AWKWARD).rename(tmp_path / "moved")))
    assert_history_is(project, [1, easy_promotion(project)])
    assert not (tmp_path / AWKWARD).exists()


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", ["named as the tracking URI", "without its default experiment"])
def test_a_copy_is_noticed(project, original, copy, monkeypatch, case):
    shutil.rmtree(original)
    if case == "named as the tracking URI":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(copy / "mlflow.db"))
    else:
        with closing(sqlite3.connect(copy / "mlflow.db")) as database, database:
            database.execute("DELETE FROM experiments WHERE experiment_id = 0")
    assert_predicts_as_released(project)


@pytest.mark.exhaustive
def test_a_process_killed_among_the_changes_makes_none_and_four_at_once_make_them_once(project, original, copy):
    shutil.rmtree(original)
    migrate(copy / "mlflow.db")
    before = dump(copy)
    dies_at_the_last_table = """
import os, signal, sqlite3
from churngate.tracking.client import connect

def traced(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.set_trace_callback(lambda sql: "UPDATE model_versions" in sql and os.kill(os.getpid(), signal.SIGKILL))
    return connection

sqlite3.connect = traced
connect()
"""
    killed = subprocess.run([sys.executable, "-c", dies_at_the_last_table], check=False, timeout=PATIENCE)
    assert (killed.returncode, dump(copy)) == (-signal.SIGKILL, before)

    commands = [["predict", "fresh.csv", "--name", "subscribers", "--output", f"{n}.csv"] for n in range(4)]
    racers = [Driven(command, project.folder) for command in commands]
    assert [racer.finish() for racer in racers] == [0] * 4, [racer.err for racer in racers]
    assert sum("this home came from" in racer.err for racer in racers) == 1
    assert dump(copy) == before.replace(original.as_uri(), copy.as_uri())


@pytest.mark.exhaustive
@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_copy_that_cannot_be_written_says_so_and_does_not_use_the_original(project, copy):
    (copy / "mlflow.db").chmod(0o444)
    result = project.command("predict", "fresh.csv", "--output", "scores.csv")
    assert (result.code, "make the home writable" in result.err) == (2, True), result.err


@pytest.mark.exhaustive
def test_up_shows_the_files_of_a_moved_home(original, tmp_path, monkeypatch):
    for variable in ("CHURNGATE_HOME", "PREFECT_API_URL"):
        monkeypatch.delenv(variable, raising=False)
    site = Site(tmp_path, name="subscribers")
    original.rename(site.home)
    run_id = json.loads(Path("history.json").read_text())["versions"][3]["run_id"]
    pages = {
        f"get-artifact?run_uuid={run_id}&path=verdict.json": "verdict.json",
        "model-versions/get-artifact?name=subscribers&version=4&path=MLmodel": "model/MLmodel",
    }
    with site.up():
        for page, file in pages.items():
            answer = httpx.get(f"{site.mlflow_ui}/{page}", auth=site.login, timeout=PATIENCE)
            assert answer.content == (site.home / "artifacts" / run_id / "artifacts" / file).read_bytes()
