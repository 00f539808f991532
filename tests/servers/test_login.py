"""A home's secret, and the login that asks for it. `test_up.py` tries it on the real servers."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from churngate.config.environment import prepare_environment
from churngate.config.secret import secret_file, secret_of
from churngate.errors import SettingsError
from churngate.servers.login import Login

SECRET = "5ec2e7"


async def echo(socket):
    await socket.accept()
    await socket.send_text(await socket.receive_text())


@pytest.fixture
def client():
    anything = Route("/{path:path}", lambda _: PlainTextResponse("inside"), methods=["GET", "POST"])
    app = Starlette(routes=[WebSocketRoute("/echo", echo), anything])
    return TestClient(Login(app, SECRET, "/health"), follow_redirects=False)


def test_each_home_has_one_secret_and_is_closed_to_other_accounts(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for home in (first, second):
        home.mkdir()
        home.chmod(0o775)
    secret_file(second).write_text("\n")
    with ThreadPoolExecutor(8) as pool:
        (secret,) = set(pool.map(secret_of, [first] * 8))
    assert len(secret) == len(secret_of(second)) == 48 and secret != secret_of(second)
    for home in (first, second):
        assert [stat.S_IMODE(path.stat().st_mode) for path in (home, secret_file(home))] == [0o700, 0o600]


def test_a_folder_that_is_meant_for_everyone_is_refused_and_stays_open(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(SettingsError, match="all accounts share"):
        secret_of(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777


def test_the_secret_does_not_go_to_an_address_that_up_has_left(tmp_path, monkeypatch):
    (tmp_path / "up.json").write_text('{"mlflow": "http://127.0.0.1:4999"}')
    (tmp_path / "up.lock").touch()
    variables = {"CHURNGATE_HOME": str(tmp_path), "MLFLOW_TRACKING_URI": "http://127.0.0.1:4999"}
    monkeypatch.setattr(os, "environ", variables)
    prepare_environment()
    assert "MLFLOW_TRACKING_PASSWORD" not in variables


def test_only_the_health_check_needs_no_login(client):
    assert client.get("/health").text == client.post("/api", auth=("churngate", SECRET)).text == "inside"
    refused = [client.get(path) for path in ("/", "/api/health", "/health/x", "/?token=", "/?token=é")]
    refused += [client.post("/health"), *(client.get("/", auth=("churngate", wrong)) for wrong in ("", SECRET[:-1]))]
    assert {answer.status_code for answer in refused} == {401}
    assert not client.cookies


def test_a_link_leaves_a_cookie_that_serves_the_servers_own_pages_alone(client):
    answer = client.get(f"/runs?tab=2&token={SECRET}")
    assert answer.headers["location"] == "/runs?tab=2" and SECRET not in answer.headers["set-cookie"]
    origins = ("http://testserver", "http://testserver:8000", "null")
    assert [client.post("/api", headers={"Origin": origin}).status_code for origin in origins] == [200, 401, 401]


@pytest.mark.parametrize("first", ['{"type": "auth", "token": null}', '{"token": "churngate:"}', "[]", "text"])
def test_a_websocket_with_no_login_is_closed(client, first):
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/echo"):
        pass
    with client.websocket_connect("/echo", ["prefect"]) as socket, pytest.raises(WebSocketDisconnect):
        socket.send_text(first)
        socket.receive_text()


def test_a_websocket_may_log_in_with_its_first_message(client):
    with client.websocket_connect("/echo", ["prefect"]) as socket:
        socket.send_json(first := {"type": "auth", "token": f"churngate:{SECRET}"})
        assert socket.receive_json() == first
