"""The compose file's services: Prefect and MLflow on PostgreSQL with logins, a schedule, and a model server.

The tests are in an order that lets the schedule's minutes and a lock's lease pass while others run.
"""

import json
import signal
import subprocess
import time
from datetime import timedelta

import httpx
import numpy as np
import pandas as pd
import pytest
import tomli_w
from prefect import flow

from churngate.flows.deployments import watch_for_silence
from churngate.servers.embedded import orchestration
from tests.servers import compose
from tests.servers.driver import Driven
from tests.servers.processes import PATIENCE, command_lines, eventually, listening
from tests.servers.truths import (
    EASY,
    ROWS,
    assert_history_is,
    driven_run,
    easy_promotion,
    flow_run_of,
    mlflow_runs,
    promote_hold_model,
    race,
)
from tests.servers.up import assert_stops_cleanly, wait_until_serving
from tests.support.needs import program
from tests.support.project import SUBSCRIBERS, Project, table

pytestmark = pytest.mark.exhaustive

SETTINGS = {"data": "subs.csv", "target": "left", "id": "subscriber", "cron": "* * * * *", "timezone": "Europe/Paris"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with compose.stack(tmp_path_factory.mktemp("stack"), "scheduled") as stack:
        table(ROWS).to_csv(stack.folder / "subs.csv", index=False)
        (stack.folder / "churngate.toml").write_text(tomli_w.dumps(SETTINGS | EASY))
        stack.up("mlflow", "prefect")
        stack.start("deployments")
        yield stack


def client_environment(stack):
    """Return a user's environment: that of the deployments, with another home."""
    return stack.environment("deployments") | {
        "CHURNGATE_HOME": str(stack.root / "home"),
        "HOME": str(stack.root / "user"),
    }


@pytest.fixture
def named(stack, monkeypatch, capsys):
    """Give the command line for a model's name, in this process and against the servers."""
    for key, value in client_environment(stack).items():
        monkeypatch.setenv(key, value)
    folder = stack.root / "work"
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    return lambda name: Project(name, folder, capsys)


@pytest.fixture(scope="module")
def killed_holder(stack):
    """Kill a run of the model `locked` while it holds the lock, on another machine as far as files go."""
    elsewhere = client_environment(stack) | {key: str(stack.root / "elsewhere") for key in ("HOME", "CHURNGATE_HOME")}
    project = Project("locked", stack.root, None)
    driven_run(project, stops=["before the alias"], environment=elsewhere).reach("before the alias").kill()
    return stack.prefect.get("/v2/concurrency_limits/churngate-alias-locked")


def test_the_lock_is_a_slot_on_the_server(killed_holder):
    assert (killed_holder["limit"], killed_holder["active_slots"]) == (1, 1)


def test_up_starts_no_server_when_it_is_given_both(stack):
    up = stack.running["deployments"]
    wait_until_serving(up)
    stack.wait_until_healthy("deployments")
    assert stack.urls["prefect"] in up.output and stack.urls["mlflow"] in up.output
    assert not [line for line in command_lines(up.family) if "prefect_server" in line or "mlflow server" in line]
    assert not list((stack.root / "deployments").rglob("*.db"))
    assert {host for each in stack.running.values() for host, _ in listening(each.family)} == {"127.0.0.1"}


def test_a_request_with_no_login_is_refused(stack):
    mlflow, prefect = f"{stack.urls['mlflow']}/api/2.0", f"{stack.urls['prefect']}/api"
    for url in (f"{mlflow}/mlflow/registered-models/search", f"{mlflow}/mlflow-artifacts/artifacts"):
        assert httpx.get(url, timeout=PATIENCE).status_code == 401
    assert httpx.post(f"{prefect}/flow_runs/filter", timeout=PATIENCE).status_code == 401


def test_logins_may_be_in_the_urls(stack, named):
    environment = dict.fromkeys(("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "PREFECT_API_AUTH_STRING"), "")
    for variable, server, path in [("MLFLOW_TRACKING_URI", "mlflow", ""), ("PREFECT_API_URL", "prefect", "/api")]:
        login = f"admin:{stack.values[f'{server.upper()}_PASSWORD']}"
        environment[variable] = stack.urls[server].replace("//", f"//{login}@") + path
    run = driven_run(named("by-url"), "--verbose", environment=environment)
    assert run.finish() == 0, run.err
    assert_history_is(named("by-url"), [1])


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_PASSWORD", "PREFECT_API_AUTH_STRING"])
def test_a_wrong_login_is_explained_and_not_retried(named, variable):
    run = driven_run(named("refused"), environment={variable: "admin:a-mistyped-password"})
    assert run.finish() == 1
    assert "a server refused the login" in run.err
    assert not any(text in run.err for text in ("mistyped", "trying again", "Traceback")), run.err


def test_of_four_runs_racing_from_four_machines_one_promotes(stack, named):
    project = named("raced")
    easy_promotion(project)
    machines = [{key: str(stack.root / f"machine-{n}") for key in ("HOME", "CHURNGATE_HOME")} for n in range(4)]
    assert_history_is(project, [1, race(project, machines)])


@pytest.mark.parametrize("method", ["hold", "baseline"])
def test_the_model_server_answers_as_predict_does(stack, named, method):
    project = named(f"served-{method}")
    rows = table(30_000).tail(3_000).drop(columns="left").reset_index(drop=True)
    rows.loc[::7, ["tenure_months", "usage_hours", "plan"]] = np.nan
    rows.loc[::11, "region"] = "antarctica"
    requests = [
        ("text/csv", rows.to_csv(index=False)),
        ("application/json", json.dumps({"dataframe_records": json.loads(rows.to_json(orient="records"))})),
        ("application/json", json.dumps({"dataframe_split": json.loads(rows.to_json(orient="split", index=False))})),
    ]
    easy_promotion(project)
    if method == "hold":
        promote_hold_model(project)
    stack.configure(CHURNGATE_NAME=project.name)
    stack.up("model")
    expected = project.predict(rows)
    if method == "hold":
        assert expected["held"].sum() > 10, "no row is held"
    for kind, body in requests:
        url = f"{stack.urls['model']}/invocations"
        assert httpx.post(url, content=body, headers={"Content-Type": kind}, timeout=PATIENCE).status_code == 401
        headers = {"Content-Type": kind, "Authorization": f"Bearer {stack.values['CHURNGATE_SERVE_TOKEN']}"}
        answer = httpx.post(url, content=body, headers=headers, timeout=PATIENCE)
        assert answer.status_code == 200, answer.text
        served = pd.DataFrame(answer.json()["predictions"])
        np.testing.assert_allclose(served["probability"], expected["probability"], rtol=0, atol=1e-9)
        assert served["decision"].equals(expected["decision"])
    stack.running["model"].kill()


def first_firing(stack):
    wait_until_serving(stack.running["deployments"])
    return eventually(lambda: stack.prefect.runs_of("retrain", "scheduled"), "a scheduled run")[0]


def test_a_schedule_promotes(stack, named):
    first = first_firing(stack)
    (schedule,) = stack.prefect.deployment("retrain", "scheduled")["schedules"]
    assert (schedule["schedule"]["cron"], schedule["schedule"]["timezone"]) == ("* * * * *", "Europe/Paris")
    state = stack.prefect.ended(first["id"])
    assert (first["auto_scheduled"], state["name"]) == (True, "Promoted"), state
    assert_history_is(named("scheduled"), [1])


def test_its_next_firing_finds_nothing_changed(stack, named):
    promoted = pd.Timestamp(stack.prefect.ended(first_firing(stack)["id"])["timestamp"])

    def later_runs():
        # On a slow machine the second firing may overlap the first, and so not find its champion.
        runs = stack.prefect.runs_of("retrain", "scheduled")
        return [run for run in runs if pd.Timestamp(run["expected_start_time"]) > promoted]

    assert stack.prefect.ended(eventually(later_runs, "the next firing")[0]["id"])["name"] == "Unchanged"
    assert_history_is(named("scheduled"), [1])


def test_a_killed_holder_does_not_keep_the_lock(named, killed_holder):
    assert_history_is(named("locked"), [easy_promotion(named("locked"))])


@flow
def brief():
    # Long enough for its first heartbeat to be sent.
    time.sleep(1)


def test_a_run_whose_heartbeat_stops_is_crashed_and_a_finished_one_is_not(stack, named):
    project = named("silent")
    gone = {"CHURNGATE_HOME": str(stack.root / "a-machine-that-is-gone")}
    # As it starts, `up` sets the usual ten minutes, which would undo the shorter wait below.
    wait_until_serving(stack.running["deployments"])
    with orchestration() as connect:
        connect()
        watch_for_silence(timedelta(seconds=15))
        try:
            finished = str(brief(return_state=True).state_details.flow_run_id)
            run = driven_run(project, stops=["after open-run"], environment=gone).reach("after open-run")
            flow_run = flow_run_of(mlflow_runs(project)[0])
            eventually(lambda: stack.prefect.tasks(flow_run), "its events to arrive")
            run.kill()
            state = stack.prefect.ended(flow_run)
        finally:
            watch_for_silence()
    assert (state["type"], state["message"]) == ("CRASHED", "Its heartbeat stopped.")
    assert stack.prefect.state(finished)["type"] == "COMPLETED"


def test_stopping_up_leaves_pausing_to_its_users(stack):
    stack.prefect.ended(first_firing(stack)["id"])
    assert_stops_cleanly(stack.running["deployments"], signal.SIGTERM)
    assert not stack.prefect.deployment("retrain", "scheduled")["paused"]


@pytest.mark.parametrize(
    "ends",
    [
        pytest.param({"before the alias": [1], "after the alias": [1, 2]}, id="at the move"),
        pytest.param({"before log-model": [1], "version created": [1]}, id="earlier"),
    ],
)
def test_mlflow_going_away_is_retried_and_loses_nothing_if_it_stays_away(stack, named, ends):
    projects = {point: named(point.replace(" ", "-")) for point in ends}
    patient = named(f"patient-{next(iter(projects.values())).name}")
    for project in projects.values():
        easy_promotion(project)
    runs = [driven_run(project, stops=[point]).reach(point) for point, project in projects.items()]
    retried = driven_run(patient, stops=["after the alias", "retry promote"]).reach("after the alias")

    stack.running["mlflow"].kill()
    for run in (*runs, retried):
        run.resume()
    retried.reach("retry promote")
    for run in runs:
        assert run.finish() == 1
        assert run.err.count("trying again") == 3 and "a server cannot be reached" in run.err, run.err
    stack.up("mlflow")

    assert retried.resume().finish() == 0, retried.err
    assert_history_is(patient, [1])
    for point, project in projects.items():
        assert_history_is(project, ends[point])
        assert_history_is(project, [*ends[point], easy_promotion(project)])
        broken = mlflow_runs(project)[1]
        assert (broken.info.status, stack.prefect.state(flow_run_of(broken))["type"]) == ("KILLED", "FAILED")


def test_no_password_is_in_any_log_parameter_tag_or_report(stack, named):
    database = stack.database
    database.create_database("source")
    with database.connect("source") as connection:
        connection.execute("CREATE TABLE subs (line text)")
    url = f"postgresql+psycopg://{database.user}@127.0.0.1:{database.port}/source"
    arguments = ["run", url, "--query", "select * from subs", *SUBSCRIBERS, "--name", "from-sql", "--verbose"]
    run = Driven(arguments, stack.root, environment={"CHURNGATE_DB_PASSWORD": database.password})
    assert run.finish() == 3 and "has no rows" in run.err, run.err
    easy_promotion(named("reported"))

    for name in ("mlflow", "prefect"):
        dump = [program("pg_dump"), "--host", "127.0.0.1", "--file", stack.root / f"{name}.sql", name]
        subprocess.run(dump, env=stack.environment("mlflow"), check=True, timeout=PATIENCE)
    contents = {file: file.read_bytes() for file in stack.root.rglob("*") if file.is_file()}
    assert {"report.html", "settings.json", "mlflow.log", "deployments.log"} < {file.name for file in contents}
    assert all(b"from-sql" in contents[stack.root / f"{name}.sql"] for name in ("mlflow", "prefect"))
    for secret in compose.SECRETS:
        assert [file for file, content in contents.items() if stack.values[secret].encode() in content] == [], secret
