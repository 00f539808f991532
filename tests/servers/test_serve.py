"""`churngate serve` with two workers, on a real registry. The tests share it, in order; the last stops it."""

import json
import re
import secrets
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import mlflow
import pandas as pd
import pytest
from mlflow.models import infer_signature
from mlflow.utils.file_utils import local_file_uri_to_path

from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.ledger import Ledger
from churngate.servers.process import listen
from churngate.servers.up import model_port
from tests.servers.processes import PATIENCE, eventually, is_open, listening, service
from tests.servers.truths import easy_promotion, promote_hold_model
from tests.servers.up import assert_stops_cleanly
from tests.support.needs import free_port
from tests.support.project import table

pytestmark = pytest.mark.slow

NAME, TOKEN = "followed", secrets.token_hex(16)
CSV, JSON = {"Content-Type": "text/csv"}, {"Content-Type": "application/json"}
ROWS = table(30_000).tail(40).drop(columns="left").reset_index(drop=True)
BODY = ROWS.to_csv(index=False)


@pytest.fixture(scope="module")
def server(shared_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    command = ["churngate", "serve", "--name", NAME, "--port", "0", "--max-request-mb", "1", "--record"]
    command += ["--workers", "2"]
    environment = {"CHURNGATE_HOME": str(shared_home[0]), "CHURNGATE_SERVE_TOKEN": TOKEN}
    with service(command, environment, folder, folder / "serve.log") as server:
        server.url = server.wait_for(lambda: re.search(r"(http://\S+)/invocations", server.output), "its address")[1]
        yield server


def client_of(server):
    return httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=PATIENCE)


@pytest.fixture
def client(server):
    with client_of(server) as client:
        yield client


@pytest.fixture
def project(project):
    project.name = NAME
    return project


def wait_for_version(client, number, *, current=True):
    state = {"name": NAME, "version": number, "current": current}
    eventually(lambda: client.get("/version").json() == state, state)


def scored(client):
    return client.post("/invocations", content=BODY, headers=CSV)


def predicted(project, *flags):
    return project.predict(ROWS, *flags).drop(columns="subscriber", errors="ignore").to_dict("records")


@contextmanager
def steady_requests(server):
    """Yield a list for each of two callers, which takes every answer. A lost connection raises at the end."""
    stop, answers = threading.Event(), [[], []]

    def call(own):
        with client_of(server) as client:
            while not stop.wait(0.02):
                own.append(scored(client))

    with ThreadPoolExecutor(2) as threads:
        callers = [threads.submit(call, own) for own in answers]
        try:
            yield answers
        finally:
            stop.set()
            for caller in callers:
                caller.result()


def test_it_answers_503_until_there_is_a_champion(server, client, project):
    assert [client.get(path).status_code for path in ("/ping", "/health", "/version")] == [503] * 3
    assert scored(client).status_code == 503
    assert f"{NAME} waits for a champion" in server.output
    wait_for_version(client, easy_promotion(project))
    assert [client.get(path).status_code for path in ("/ping", "/health")] == [200] * 2
    assert scored(client).json() == {"predictions": predicted(project), "version": 1}


def test_monitor_with_no_table_checks_what_the_server_has_recorded(client, project):
    eventually(
        lambda: client.get("/health").json() == {"recording": "ok", "waiting_rows": 0, "lost_rows": 0}, "a write"
    )
    health, answers = project.command("monitor", "--json").json, scored(client).json()["predictions"]
    assert (health["rows"], health["data"].startswith("the ledger at")) == (len(ROWS), True)
    assert health["expected"]["positive_rate"] == pytest.approx(pd.DataFrame(answers)["probability"].mean())


def test_a_promotion_and_a_rollback_lose_no_request_and_no_answer_mixes_versions(server, project):
    def wait_until_all_hear_from(version):
        eventually(lambda: all(own and own[-1].json().get("version") == version for own in answers), version)

    with steady_requests(server) as answers:
        wait_until_all_hear_from(1)
        promote_hold_model(project)
        wait_until_all_hear_from(2)
        assert project.command("rollback", "--reason", "complaints").code == 0
        wait_until_all_hear_from(1)
    expected = {version: predicted(project, "--version", version) for version in (1, 2)}
    assert all(old["probability"] != new["probability"] for old, new in zip(*expected.values(), strict=True))
    for own in answers:
        assert {answer.status_code for answer in own} == {200}
        versions = [answer.headers["X-Model-Version"] for answer in own]
        assert re.fullmatch("1+2+1+", "".join(versions))
        for answer, version in zip(own, map(int, versions), strict=True):
            assert answer.json() == {"predictions": expected[version], "version": version}


def test_a_version_that_cannot_be_read_leaves_the_old_one_serving_until_it_can(server, client, project):
    registry = project.registry
    folder = Path(local_file_uri_to_path(registry.client.get_model_version_download_uri(NAME, "2")))
    hidden = folder.rename(folder.with_name("hidden"))
    registry.client.set_registered_model_alias(NAME, "champion", "2")
    server.wait_for(lambda: re.search("stays at version 1: .*files are missing", server.output), "a warning")
    wait_for_version(client, 1, current=False)
    assert scored(client).json()["version"] == 1
    hidden.rename(folder)
    wait_for_version(client, 2)


def test_so_does_a_registry_that_cannot_be_read(client, shared_home):
    database = shared_home[0] / "mlflow.db"
    hidden = database.rename(database.with_name("hidden.db"))
    try:
        wait_for_version(client, 2, current=False)
        assert (scored(client).json()["version"], client.get("/health").status_code) == (2, 200)
    finally:
        hidden.rename(database)
    wait_for_version(client, 2)


def test_a_bad_cell_gets_a_400_that_names_its_row_and_column(client):
    records = json.loads(ROWS.to_json(orient="records"))
    records[7]["tenure_months"] = "forty"
    answer = client.post("/invocations", json={"dataframe_records": records})
    assert (answer.status_code, answer.json()["error_code"], answer.json()["version"]) == (400, "BAD_REQUEST", 2)
    assert re.search('column "tenure_months".*row 7 "forty"', answer.json()["message"])


@pytest.mark.parametrize("kind", ["text/plain", "text/csv; charset=latin-1"])
def test_another_type_of_content_is_refused(client, kind):
    assert client.post("/invocations", content=BODY, headers={"Content-Type": kind}).status_code == 415


def test_an_oversized_body_is_refused_before_it_is_sent(server, client):
    head = ["POST /invocations HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}", "Content-Type: text/csv"]
    with socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE) as connection:
        connection.sendall("\r\n".join([*head, "Content-Length: 1000001", "", ""]).encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")
    of_unknown_length = client.post("/invocations", content=iter([b"x" * 100_000] * 11), headers=CSV)
    assert (of_unknown_length.status_code, "over 1 MB" in of_unknown_length.text) == (413, True)


@pytest.mark.parametrize("login", ["", "Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"], ids=range(5))
def test_only_health_checks_need_no_token(client, login):
    client.headers = {"Authorization": login.encode()} if login else {}
    assert [scored(client).status_code, client.get("/version").status_code] == [401, 401]
    assert client.get("/health").status_code == 200


def test_it_listens_on_loopback_and_answers_only_to_its_names(server, client):
    assert {host for host, _ in listening(server.family)} == {"127.0.0.1"}
    for host, status in {"localhost:1": 200, "[::1]:1": 200, "example.test": 400, "localhost.test": 400}.items():
        assert client.get("/version", headers={"Host": host}).status_code == status


def test_any_other_address_needs_a_token(project, monkeypatch):
    monkeypatch.delenv("CHURNGATE_SERVE_TOKEN", raising=False)
    # The port is taken, so that no server can start.
    with listen(0) as taken:
        flags = ("serve", "--port", taken.getsockname()[1])
        refused, busy = project.command(*flags, "--host", "0.0.0.0"), project.command(*flags)
        allowed = project.command(*flags, "--host", "0.0.0.0", "--token-optional")
    assert (refused.code, "needs a token" in refused.err, "CHURNGATE_SERVE_TOKEN" in refused.err) == (2, True, True)
    assert [(result.code, "--port" in result.err) for result in (busy, allowed)] == [(2, True)] * 2


def test_up_leaves_a_busy_port_for_a_free_one_unless_the_user_chose_it():
    with listen(0) as taken:
        port = taken.getsockname()[1]
        with model_port(Settings.model_construct(set(), serve_port=port)) as other:
            assert other.getsockname()[1] != port
        with pytest.raises(SettingsError, match="--serve-port"):
            model_port(Settings(serve_port=port))


@pytest.mark.exhaustive
def test_mlflows_own_server_gives_the_same_predictions(project):
    project.name, port = "by-mlflow", free_port()
    easy_promotion(project)
    command = f"mlflow models serve --model-uri models:/by-mlflow@champion --env-manager local --port {port}"
    environment = {"MLFLOW_TRACKING_URI": project.registry.client.tracking_uri}
    with service(command.split(), environment, project.folder, project.folder / "mlflow.log") as stock:
        stock.wait_for(lambda: is_open(port), "MLflow's server")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE) as client:
            as_json = client.post("/invocations", content=json.dumps({"inputs": ROWS.to_dict("list")}), headers=JSON)
            assert scored(client).json() == as_json.json() == {"predictions": predicted(project)}


RULE = """
import pathlib, time
import mlflow, numpy as np
class Rule(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        hold = pathlib.Path({hold!r})
        while len(model_input) > 1000 and hold.exists():
            hold.with_name("scoring").touch()
            time.sleep(0.05)
        return np.where(model_input["plan"].isna(), 0.9, 0.5 / (1 + model_input["tenure_months"]))
mlflow.models.set_model(Rule())
"""


@pytest.fixture
def adopted(project, client):
    """Adopt a model that does not finish a large table for as long as the file `hold` exists."""
    files = SimpleNamespace(hold=project.folder / "hold", scoring=project.folder / "scoring")
    (code := project.folder / "rule.py").write_text(RULE.format(hold=str(files.hold)))
    signature = infer_signature(ROWS[["plan", "tenure_months"]])
    mlflow.pyfunc.save_model(project.folder / "rule", python_model=str(code), signature=signature, pip_requirements=[])
    assert project.command("adopt", "rule", "--reason", "to be served").code == 0
    wait_for_version(client, project.champion)
    return files


def test_an_adopted_model_is_served_and_a_large_request_holds_up_no_other_nor_is_lost_to_a_stop(
    server, client, project, adopted
):
    rows = ROWS.assign(plan=ROWS["plan"].mask(ROWS.index == 3))
    expected = project.predict(rows).to_dict("records")
    assert expected[3]["probability"] == 0.9
    adopted.hold.touch()
    with ThreadPoolExecutor(1) as thread, client_of(server) as other:
        body = pd.concat([rows] * 100).to_csv(index=False)
        large = thread.submit(other.post, "/invocations", content=body, headers=CSV)
        try:
            eventually(adopted.scoring.exists, "the large request")
            assert client.get("/health").status_code == 200
            as_csv = client.post("/invocations", content=rows.to_csv(index=False), headers=CSV)
            as_json = client.post("/invocations", json={"instances": json.loads(rows.to_json(orient="records"))})
            assert as_csv.json()["predictions"] == as_json.json()["predictions"] == expected
            threading.Timer(1, adopted.hold.unlink).start()
            assert_stops_cleanly(server, signal.SIGTERM)
        finally:
            adopted.hold.unlink(missing_ok=True)
        assert large.result().json()["predictions"] == expected * 100
    assert TOKEN not in server.output
    # The stop wrote what was waiting, with the answer that was still under way.
    recorded = Ledger.of(Settings(name=NAME)).read(cells=True).query(f"version == {project.champion}")
    assert recorded["probability"].tolist() == [row["probability"] for row in expected * 102]
    assert recorded["cell_tenure_months"].tolist() == rows["tenure_months"].tolist() * 102
