"""One `churngate up`, used as a team would: its UIs, its deployments and the command line beside it.

The last test stops it.
"""

import html
import json
import re
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import mlflow
import pandas as pd
import pytest
import tomli_w
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from churngate.config.environment import running_servers
from churngate.config.file import load_settings
from churngate.servers.up import ui_links
from churngate.tracking.client import database
from churngate.tracking.home_database import sqlite_uri
from tests.servers.driver import Driven
from tests.servers.processes import PATIENCE, command_lines, eventually, listening, service, with_scripts
from tests.servers.truths import EASY, ROWS, easy, easy_promotion, flow_run_of, mlflow_runs
from tests.servers.up import Site, assert_stops_cleanly, dead_proxy
from tests.servers.webhook import webhook
from tests.support.browser import browser_page
from tests.support.manual import blocks
from tests.support.project import table

pytestmark = pytest.mark.exhaustive
expect.set_options(timeout=PATIENCE * 1000)


# A plain retrain with another kind of model, under a budget that allows no flip.
REJECTED = {"model": "trees", "method": "baseline", "max_churn": 0}


SCREEN = {"width": 1280, "height": 800}


def new_site(folder):
    tables = dict.fromkeys(("data", "score_data", "monitor_data"), "subs.csv")
    site = Site(folder, name="subs", **tables, target="left", id="subscriber", trees={"max_iter": 10}, **EASY)
    # The servers and the runs must not import this.
    (folder / "uvicorn.py").write_text("raise SystemExit('imported from the project folder')")
    return site


def promote_first_version(site):
    """Promote a model of the site's table, which then doubles."""
    table(ROWS).to_csv(site.folder / "subs.csv", index=False)
    first = Driven(["run"], site.folder, environment=dead_proxy())
    assert first.finish() == 0, first.err
    table(2 * ROWS).to_csv(site.folder / "subs.csv", index=False)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return new_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def up(site):
    with site.up() as up:
        promote_first_version(site)
        yield up


@pytest.fixture
def project(site, up, monkeypatch, capsys):
    return site.project(monkeypatch, capsys)


@pytest.fixture
def page(site, up):
    with site.page(**SCREEN) as page:
        yield page


def verdict_of(project, flow_run):
    (run,) = (run for run in mlflow_runs(project) if flow_run_of(run) == flow_run)
    file = project.registry.client.download_artifacts(run.info.run_id, "verdict.json", str(project.folder))
    return json.loads((project.folder / file).read_text())


def log_of(site, up, run):
    """Return all that an ended run has logged. Its process goes on logging after the run has ended."""
    eventually(lambda: not any("prefect.engine" in line for line in command_lines(up.family)), "its process to end")
    lines = site.prefect.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
    return "\n".join(line["message"] for line in lines)


def assert_shows_calibration_curve(page):
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("calibration.png").click()
    page.wait_for_function(
        "[...document.querySelectorAll('.mlflow-artifact-right img')].some(i => i.naturalWidth > 300)"
    )


def test_it_prints_its_links_and_listens_on_loopback_only(site, up):
    *links, endpoint = re.findall(r"http://\S+", up.output)
    assert endpoint == f"{site.models}/models/subs/invocations"
    assert [link.partition("/#")[0] for link in links] == [site.prefect_ui, site.mlflow_ui]
    for link in links:
        answer = httpx.get(link, headers={"Accept": "text/html"}, auth=site.login, follow_redirects=True, timeout=60)
        assert "<html" in answer.raise_for_status().text
    assert str(site.home / "secret") in up.output
    assert {host for host, _ in listening(up.family)} == {"127.0.0.1"}


def test_both_servers_refuse_all_but_a_health_check_without_the_secret(site, up):
    experiment = "2.0/mlflow/experiments/get-by-name?experiment_name=subs"
    urls = [f"{site.prefect.url}/admin/version", f"{site.prefect_ui}/ui-settings"]
    urls += [f"{site.mlflow_ui}/{path}" for path in (f"api/{experiment}", f"ajax-api/{experiment}", "version")]
    with httpx.Client(timeout=PATIENCE) as client:
        for url in urls:
            logins = (None, ("churngate", "wrong"), site.login)
            assert [client.get(url, auth=login).status_code for login in logins] == [401, 401, 200], url
        assert client.get(f"{site.prefect.url}/health").is_success and client.get(f"{site.mlflow_ui}/health").is_success
    events = f"{site.prefect.url.replace('http', 'ws')}/events"
    with pytest.raises(InvalidStatus):
        connect(f"{events}/in", proxy=None)
    with connect(f"{events}/out", subprotocols=["prefect"], proxy=None) as socket, pytest.raises(ConnectionClosed):
        socket.send(json.dumps({"type": "auth", "token": None}))
        socket.recv(PATIENCE)
    with connect(f"{events}/out", subprotocols=["prefect"], proxy=None) as socket:
        socket.send(json.dumps({"type": "auth", "token": f"churngate:{site.secret}"}))
        assert json.loads(socket.recv(PATIENCE)) == {"type": "auth_success"}


def test_a_command_logs_in_unasked_where_the_shell_names_these_servers(site, up):
    named = {"PREFECT_API_URL": site.prefect.url, "MLFLOW_TRACKING_URI": site.mlflow_ui}
    run = Driven(["rollback", "--name", "absent", "--reason", "a drill"], site.folder, environment=named)
    assert (run.finish(), 'one of "subs"' in run.err) == (2, True), run.err


def test_one_link_logs_a_browser_in_to_both_uis_and_each_leads_to_the_runs(site, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "isatty", lambda: True)
        links = ui_links(load_settings({}), running_servers())
    with browser_page() as page:
        page.goto(site.prefect_ui)
        expect(page.get_by_role("heading", name="Log in to churngate")).to_be_visible()
        page.goto(links["MLflow"])
        page.get_by_role("link", name="subs", exact=True).click()
        expect(page).to_have_url(re.compile(r"/#/experiments/\d+/runs"))
        assert site.secret not in page.url
        page.goto(mlflow_runs(project)[-1].data.tags["prefect.url"])
        expect(page).to_have_url(re.compile("/v2/runs/flow-run/"))
        expect(page.get_by_text(f"read {ROWS:,} rows").first).to_be_visible()


def test_it_answers_for_a_champion_that_came_after_it_started(site, up):
    eventually(lambda: httpx.get(f"{site.models}/health", timeout=PATIENCE).status_code == 200, "the champion")
    for path in ("/invocations", "/models/subs/invocations"):
        answer = httpx.post(site.models + path, json={"inputs": table(3).fillna("").to_dict("list")}, timeout=PATIENCE)
        assert (len(answer.json()["predictions"]), answer.json()["version"]) == (3, 1)


def test_a_second_up_on_the_same_home_is_refused(site, up):
    second = Driven(["up"], site.folder)
    assert second.finish() == 2
    assert "already serving" in second.err


def test_a_run_from_before_up_shows_in_both_uis_which_link_to_each_other(tmp_path, monkeypatch, capsys):
    site = new_site(tmp_path)
    promote_first_version(site)
    with site.up(), site.page() as page:
        (run,) = mlflow_runs(site.project(monkeypatch, capsys))
        artifacts = site.prefect.artifacts(flow_run_of(run))
        assert "version 1" in artifacts["churngate-verdict"]
        page.goto(re.search(r"\((http.*)\)", artifacts["churngate-mlflow-run"])[1])
        expect(page.get_by_text(run.info.run_id).first).to_be_visible()
        back = page.get_by_role("link", name="The run in Prefect").get_attribute("href")
        assert_shows_calibration_curve(page)
        page.goto(back)
        expect(page.get_by_text("Promoted", exact=True).first).to_be_visible()
        expect(page.get_by_text(f"read {ROWS:,} rows").first).to_be_visible()


def open_deployment(site, page, flow, subpage=""):
    page.goto(f"{site.prefect_ui}/v2/deployments/deployment/{site.prefect.deployment(flow, 'subs')['id']}{subpage}")


def test_a_schedule_that_is_saved_from_the_dialog_fires_with_the_projects_settings(site, project, page):
    """The score and the monitor take their table from the project, and the output is typed in."""
    flows = {"retrain": "Promoted", "score": "Completed", "monitor": "Healthy"}
    for flow in flows:
        open_deployment(site, page, flow)
        page.get_by_role("button", name="Schedule", exact=True).click()
        page.get_by_role("tab", name="Cron").click()
        page.get_by_role("textbox", name="Value").fill("*/1 * * * *")
        if flow == "score":
            page.get_by_role("textbox", name="Output").fill("scheduled.csv")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("dialog")).to_be_hidden(timeout=60_000)
    # An open page goes on asking the server for news.
    page.close()

    def has_fired(flow):
        """Delete the schedule once its first run has started, so that it starts no second."""
        deployment = site.prefect.deployment(flow, "subs")
        if fired := any(run["state_type"] != "SCHEDULED" for run in site.prefect.runs_of(flow, "subs")[:1]):
            for schedule in deployment["schedules"]:
                site.prefect.request("DELETE", f"/deployments/{deployment['id']}/schedules/{schedule['id']}")
        return fired

    eventually(lambda: sum(map(has_fired, flows)) == len(flows), "each schedule to fire")
    for flow, state in flows.items():
        first = site.prefect.runs_of(flow, "subs")[0]
        assert (first["auto_scheduled"], site.prefect.ended(first["id"])["name"]) == (True, state)
    assert (project.champion, len(pd.read_csv("scheduled.csv"))) == (2, 2 * ROWS)


def test_each_form_is_plain_and_needs_one_scroll_at_most(site, page):
    for flow in ("retrain", "score", "monitor", "audit", "approve", "rollback"):
        open_deployment(site, page, flow, "/run")
        submit = page.get_by_role("button", name="Submit").bounding_box()
        last = page.get_by_role("switch", name="Enforce Parameter Schema").bounding_box()
        assert (last["y"] < SCREEN["height"], submit["y"] + submit["height"] < 2 * SCREEN["height"]) == (True, True), (
            flow
        )
        assert "Property is type" not in page.inner_text("body")


def test_a_budget_that_is_typed_as_a_percentage_is_in_the_verdict_and_mlflow_shows_the_run(site, project, page):
    open_deployment(site, page, "retrain", "/run")
    expect(budget := page.get_by_role("textbox", name="Budget for flips")).to_have_value("50%")
    budget.fill("1%")
    page.get_by_role("textbox", name="More settings").fill("--seed 5")
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()
    flow_run = created.value.json()["id"]
    state = site.prefect.ended(flow_run)
    assert state["name"] == "Promoted", state
    verdict = verdict_of(project, flow_run)
    assert [check["limit"] for check in verdict["checks"] if check["name"] == "churn"] == [0.01]
    site.prefect.event("promoted", "subs", version=verdict["version"])

    page.goto(re.search(r"\((http.*)\)", site.prefect.artifacts(flow_run)["churngate-mlflow-run"])[1])
    page.get_by_placeholder("Search metrics").fill("churn_violation")
    expect(page.get_by_role("link", name="churn_violation", exact=True)).to_be_visible()
    assert_shows_calibration_curve(page)
    page.goto(f"{site.mlflow_ui}/#/models/subs")
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=f"Version {verdict['version']}", exact=True))
    expect(row).to_contain_text(re.compile(r"@\s*champion"))


def test_a_program_that_passes_settings_is_held_to_what_a_form_may_do(site, up, project):
    before = len(mlflow_runs(project))
    state = site.prefect.ended(run := site.prefect.start("retrain", "subs", settings={"compare": ["os:abort"]}))
    assert state["type"] == "FAILED" and "a form cannot set a model that is code" in state["message"], state
    assert len(mlflow_runs(project)) == before
    assert "Traceback" not in log_of(site, up, run)


def submit(site, path):
    """Submit as the UI does, with no second try. The run is for later, so that it costs nothing."""
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T00:00:00Z"}}
    return site.prefect.client.post(path, json={"parameters": {"reason": "a drill"}, "state": later})


@pytest.fixture
def form_path(site, up):
    return f"{site.prefect.url}/deployments/{site.prefect.deployment('rollback', 'subs')['id']}/create_flow_run"


def test_a_submission_waits_while_something_else_writes(site, form_path):
    with (
        closing(sqlite3.connect(site.home / "prefect" / "prefect.db", timeout=60)) as other,
        ThreadPoolExecutor() as pool,
    ):
        other.execute("BEGIN IMMEDIATE")
        answer = pool.submit(submit, site, form_path)
        time.sleep(1)
        other.rollback()
        assert answer.result().status_code == 201


def test_fifty_submissions_during_a_retrain_all_make_a_run(site, project, form_path):
    retrain = Driven(["run", *easy(), "--dry-run"], site.folder, stops=["before open-run", "before close-run"])
    retrain.reach("before open-run").resume()
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda _: submit(site, form_path), range(50)))
    assert retrain.reach("before close-run").resume().finish() == 0, retrain.err
    assert [answer.status_code for answer in answers] == [201] * 50
    made = {answer.json()["id"] for answer in answers}
    assert len(made & {run["id"] for run in site.prefect.runs_of("rollback", "subs")}) == 50


def test_a_refusal_is_a_message_and_a_hint_that_says_where_a_flag_goes(site, up, project):
    table(ROWS).assign(usage_hours=["1,5", "2,25"] * (ROWS // 2)).to_csv("commas.csv", index=False)
    runs = {
        site.prefect.start("approve", "subs", version=99, reason="why not"): "no version 99\nhint: see",
        site.prefect.start(
            "retrain", "subs", settings={"data": "commas.csv"}
        ): 'add --decimal ,\nA flag with no field of its own goes in "More settings"',
    }
    for run, expected in runs.items():
        state, log = site.prefect.ended(run), log_of(site, up, run)
        assert state["type"] == "FAILED" and expected in state["message"], state
        assert f"error: {state['message']}" in log
        assert not re.search("Traceback", log), log
    assert "Traceback" not in (site.home / "logs" / "deployments.log").read_text()


def test_score_says_where_it_wrote_and_what_looked_wrong(site, up, project):
    rows = table(500).drop(columns="subscriber")
    rows.assign(usage_hours=rows["usage_hours"] * 100, region="<b>moon</b>").to_csv("odd.csv", index=False)
    run = site.prefect.start("score", "subs", data="odd.csv", output="odd-scores.csv")
    state = site.prefect.ended(run)
    artifact = site.prefect.artifacts(run)["churngate-scores"]
    assert state["name"] == "Completed" and "<b>" not in artifact
    for text in (state["message"], html.unescape(artifact), log_of(site, up, run)):
        assert f"into {site.folder / 'odd-scores.csv'}" in text
        assert all(re.search(f'warning: .*"{name}"', text) for name in ("usage_hours", "region", "subscriber")), text


def test_a_work_pools_run_has_the_environment_of_any_other_and_needs_a_lasting_home(site, up, tmp_path):
    (tmp_path / "own.py").write_text(
        "import os\nfrom sklearn.ensemble import HistGradientBoostingClassifier as Trees\n"
        "assert os.environ['MLFLOW_UV_AUTO_DETECT'] == 'false'\nmodel = Trees(max_iter=10)\n"
    )
    settings = {"name": "pooled", "data": str(site.folder / "subs.csv"), "target": "left", "id": "subscriber"}
    (tmp_path / "churngate.toml").write_text(tomli_w.dumps(settings | EASY | {"model": "own.py:model"}))
    site.prefect.post("/work_pools/", name="pool", type="process")
    site.prefect.post(
        "/deployments/",
        name="pooled",
        flow_id=site.prefect.deployment("retrain", "subs")["flow_id"],
        entrypoint="churngate.flows.retrain.retrain",
        work_pool_name="pool",
        job_variables={"working_dir": str(tmp_path)},
    )
    path = f"/deployments/{site.prefect.deployment('retrain', 'pooled')['id']}/create_flow_run"
    homeless, housed = (
        site.prefect.post(path, parameters={"settings": {}}, enforce_parameter_schema=False, job_variables={"env": env})
        for env in ({}, {"CHURNGATE_HOME": str(site.home)})
    )
    worker = ["env", "-u", "MLFLOW_UV_AUTO_DETECT", "prefect", "worker", "start", "--pool", "pool"]
    with service(worker, site.prefect_variables, tmp_path, tmp_path / "worker.log"):
        assert "set CHURNGATE_HOME" in site.prefect.ended(homeless["id"])["message"]
        assert (state := site.prefect.ended(housed["id"]))["name"] == "Promoted", state


def test_a_run_goes_to_the_server_of_a_named_profile(site, up, tmp_path):
    (tmp_path / "profiles.toml").write_text(tomli_w.dumps({"profiles": {"team": site.prefect_variables}}))
    environment = {"PREFECT_HOME": str(tmp_path), "PREFECT_PROFILE": "team"}
    run = Driven(["rollback", "--name", "profiled", "--reason", "a profile"], tmp_path, environment=environment)
    assert (run.finish(), "there is no model" in run.err) == (2, True), run.err
    assert "a profile" in [each["parameters"].get("reason") for each in site.prefect.post("/flow_runs/filter")]


@pytest.mark.parametrize("started_by", ["command line", "deployment"])
def test_a_rejection_completes_and_invalid_data_fails_with_no_retry(site, project, started_by):
    def start(data, **settings):
        if started_by == "deployment":
            return site.prefect.start("retrain", "subs", settings={"data": data, **settings})
        project.run(data, *easy(**settings))
        return flow_run_of(mlflow_runs(project)[0])

    champion = project.champion
    table(ROWS).drop(columns="plan").to_csv("broken.csv", index=False)
    rejected, invalid = start("subs.csv", **REJECTED), start("broken.csv")
    states = [site.prefect.ended(run) for run in (rejected, invalid)]
    assert [(s["type"], s["name"]) for s in states] == [("COMPLETED", "Rejected"), ("FAILED", "InvalidData")], states
    assert "plan" in states[1]["message"]
    site.prefect.event("rejected", "subs", version=verdict_of(project, rejected)["version"])
    site.prefect.event("invalid-data", "subs")
    assert {task["run_count"] for task in site.prefect.tasks(invalid)} == {1}
    assert project.champion == champion


def test_a_breach_starts_a_retrain(site, project):
    before = {run["id"] for run in site.prefect.runs_of("retrain", "subs")}
    drifted = table(ROWS).assign(contract="monthly")
    assert project.command("monitor", project.file(drifted, "drifted.csv")).code == 5
    site.prefect.event("breach", "subs", champion=project.champion)
    (started,) = eventually(lambda: {run["id"] for run in site.prefect.runs_of("retrain", "subs")} - before, "a run")
    assert site.prefect.ended(started)["type"] == "COMPLETED"


def test_the_approve_rollback_and_score_deployments(site, project):
    champion, rows = project.champion, table(500)
    expected = project.predict(rows)
    held_back = project.run("subs.csv", *easy(**REJECTED)).json["version"]
    assert project.champion == champion

    approved = site.prefect.ended(site.prefect.start("approve", "subs", version=held_back, reason="simpler", by="ada"))
    assert re.search(rf"version {held_back} is the champion.* flips [\d,]+ of", approved["message"]), approved
    assert project.champion == held_back
    scoring = site.prefect.start("score", "subs", data="rows.csv", output="scores.parquet", version=champion)
    undone = site.prefect.ended(site.prefect.start("rollback", "subs", reason="complaints", by="grace"))
    assert re.search(rf"version {champion} is the champion.* flips [\d,]+ of {2 * ROWS:,}", undone["message"]), undone
    assert site.prefect.ended(scoring)["type"] == "COMPLETED"
    pd.testing.assert_frame_equal(pd.read_parquet("scores.parquet"), expected, check_exact=True)

    moves = project.history()["moves"][-2:]
    assert [(m["action"], m["by"], m["reason"]) for m in moves] == [
        ("approve", "ada", "simpler"),
        ("rollback", "grace", "complaints"),
    ]
    assert all(move["at"] for move in moves)
    site.prefect.event("approved", "subs", version=held_back, by="ada")
    site.prefect.event("rolled-back", "subs", version=champion, by="grace")


def test_the_command_line_promotes_twice_and_rolls_back_meanwhile(site, project):
    project.name, rows = "beside", table(30_000).tail(2_000)
    easy_promotion(project)
    first = project.predict(rows)
    project.promote(table(2 * ROWS), *easy())
    assert not project.predict(rows).equals(first)
    assert project.command("rollback", "--reason", "a drill").code == 0
    pd.testing.assert_frame_equal(project.predict(rows), first, check_exact=True)
    verdict = project.run(table(2 * ROWS), *easy()).json
    assert (verdict["version"], verdict["judged_against"]) == (3, 1)
    site.prefect.event("rolled-back", "beside", version=1)


def test_the_manuals_notification_tells_of_a_promotion(site, project):
    project.name = "notified"
    (example,) = blocks("docs/production.md", "python")
    with webhook() as (url, received):
        environment = with_scripts(site.prefect_variables | {"WEBHOOK_URL": url})
        subprocess.run([sys.executable, "-Pc", example], env=environment, check=True, timeout=PATIENCE)
        easy_promotion(project)
        assert eventually(lambda: received, "the notification") == [{"text": "notified: version 1 promoted"}]
    (automation,) = (each for each in site.prefect.post("/automations/filter") if each["name"] == "tell the team")
    site.prefect.request("DELETE", f"/automations/{automation['id']}").raise_for_status()


def test_ctrl_c_leaves_no_process_and_what_was_logged_still_loads(site, up, project, monkeypatch):
    project.name, rows = "kept", table(200)
    easy_promotion(project)
    expected = project.predict(rows)
    assert not any(site.secret in line for line in command_lines(up.family))
    assert_stops_cleanly(up, signal.SIGINT)
    files = [file for file in site.folder.rglob("*") if file.is_file()]
    assert [file for file in files if site.secret.encode() in file.read_bytes()] == [site.home / "secret"]
    pd.testing.assert_frame_equal(project.predict(rows), expected, check_exact=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(database()))
    for name in ("kept", "subs"):
        project.name = name
        served = mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(rows)
        assert served["probability"].to_numpy() == pytest.approx(project.predict(rows)["probability"], abs=1e-9)
