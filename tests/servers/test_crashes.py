"""With no servers but its own: `kill -9` at every step, and races."""

import asyncio
import json
from pathlib import Path

import pytest
from mlflow.utils.file_utils import local_file_uri_to_path

import churngate
from churngate.config.environment import home
from churngate.config.secret import login_of
from tests.servers.prefect_api import FINAL, HomeLogin, PrefectApi
from tests.servers.truths import (
    EASY,
    ROWS,
    assert_history_is,
    driven_run,
    easy_promotion,
    flow_run_of,
    mlflow_runs,
    race,
)
from tests.support.project import Project, table

STEPS = (
    "open-run", "find-champion", "load-models", "read", "validate", "split", "train-baseline", "calibrate",
    "train-challenger", "log-model", "gate", "log-evidence", "register", "draft-report", "promote", "report",
    "publish", "close-run",
)  # fmt: skip
AFTER_THE_MOVE = ("after the alias", *(f"after {step}" for step in STEPS[STEPS.index("promote") :]))
POINTS = (*(f"after {step}" for step in STEPS), "version created", "before the alias", "after the alias")
# The driven runs start a server of their own, on the database that the project's server reads.
EMBEDDED = {"PREFECT_API_URL": ""}
# CI kills a run where it matters most: once the alias has moved, and before the move is confirmed.
IN_CI = {("after the alias", False)}
KILLS = [
    pytest.param(point, own, marks=pytest.mark.slow if (point, own) in IN_CI else pytest.mark.exhaustive)
    for own in (False, True)
    for point in POINTS
]


@pytest.fixture
def prefect(shared_home):
    return PrefectApi(shared_home[1], HomeLogin(shared_home[0]))


def stored(run, name):
    """Return the text of one of an MLflow run's files, which is empty if it has none of that name."""
    file = Path(local_file_uri_to_path(run.info.artifact_uri), name)
    return file.read_text() if file.exists() else ""


def outcome_of(run):
    return json.loads(stored(run, "verdict.json") or "{}").get("outcome")


@pytest.mark.exhaustive
def test_a_run_with_its_own_server_loses_no_record(project, prefect):
    run = driven_run(project, environment=EMBEDDED)
    assert run.finish() == 0, run.err
    assert "Traceback" not in run.err
    flow_run = flow_run_of(mlflow_runs(project)[0])
    assert prefect.state(flow_run)["name"] == "Promoted"
    tasks = [(task["name"].rpartition("-")[0], task["state_type"]) for task in prefect.tasks(flow_run)]
    assert tasks == [(step, "COMPLETED") for step in STEPS]
    logs = prefect.post("/logs/filter", logs={"flow_run_id": {"any_": [flow_run]}})
    assert any(log["message"].startswith("Finished in state Promoted") for log in logs)


@pytest.mark.parametrize(("point", "own_server"), KILLS)
def test_a_killed_run_needs_no_cleaning_up(project, prefect, point, own_server):
    # One model lives through all of the kills.
    project.name = "killed"
    if not project.champion:
        easy_promotion(project)
    earlier = project.history()
    run = driven_run(project, stops=[point], environment=EMBEDDED if own_server else {}).reach(point)
    killed = mlflow_runs(project)[0]
    assert run.kill() or not own_server, "it had started no server"

    moved = point in AFTER_THE_MOVE
    champions = [move["version"] for move in earlier["moves"]] + [len(earlier["versions"]) + 1] * moved
    assert_history_is(project, champions)
    client = project.registry.client
    assert moved or outcome_of(killed) != "promoted"

    assert_history_is(project, [*champions, easy_promotion(project)])
    assert prefect.state(flow_run_of(killed))["type"] == "CRASHED"
    assert all(task["state_type"] in FINAL for task in prefect.tasks(flow_run_of(killed)))
    assert client.get_run(killed.info.run_id).info.status == ("FINISHED" if point == "after close-run" else "KILLED")
    # The next run has published the report of a promotion that took place, and of no other.
    assert (outcome_of(killed) == "promoted") == moved
    version = len(earlier["versions"]) + 1
    assert (f"version {version} promoted" in stored(killed, "report.html")) == moved
    if moved:
        verdict = json.loads(stored(killed, "verdict.json"))
        assert (verdict["champion"], Path(verdict["report"]).read_text()) == (version, stored(killed, "report.html"))
        assert client.get_run(killed.info.run_id).data.tags["outcome"] == "promoted"
    assert not list(home().glob("drafts/*"))


@pytest.mark.exhaustive
def test_a_run_from_a_notebook_returns_its_verdict_and_loses_no_record(project, prefect, monkeypatch):
    async def notebook_cell():
        return churngate.run(table(ROWS), target="left", id="subscriber", name=project.name, **EASY)

    monkeypatch.delenv("PREFECT_API_URL")
    assert asyncio.run(notebook_cell()).outcome == "promoted"
    tasks = prefect.tasks(flow_run_of(mlflow_runs(project)[0]))
    assert [task["state_type"] for task in tasks] == ["COMPLETED"] * len(STEPS)


@pytest.mark.exhaustive
def test_a_live_run_is_not_taken_for_dead(project, prefect):
    paused = driven_run(project, stops=["after gate"]).reach("after gate")
    easy_promotion(project)
    run = mlflow_runs(project)[1]
    assert (run.info.status, prefect.state(flow_run_of(run))["type"]) == ("RUNNING", "RUNNING")
    assert paused.resume().finish() == 4


@pytest.mark.parametrize(
    "rounds",
    [
        pytest.param(["shared"], id="once", marks=pytest.mark.exhaustive),
        pytest.param(["own", "own", "own", "shared"], id="at length", marks=pytest.mark.exhaustive),
    ],
)
def test_of_four_racing_runs_one_promotes_from_a_new_home_on(shared_home, tmp_path, monkeypatch, capsys, rounds):
    monkeypatch.setenv("CHURNGATE_HOME", str(tmp_path / "home"))
    project = Project("raced", tmp_path, capsys)
    shared = {"PREFECT_API_URL": shared_home[1], "PREFECT_API_AUTH_STRING": login_of(shared_home[0])}
    prefect_server = {"own": EMBEDDED, "shared": shared}
    assert_history_is(project, [race(project, [prefect_server[each]] * 4) for each in rounds])
