"""The model server's queue, under real uvicorn in a thread. Its model can be held up, and says what it is given."""

import http.client
import json
import socket
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import uvicorn

from churngate.data.release import Release
from churngate.servers.process import HOST, listen
from churngate.servers.serving import answers, caller, routes
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.routes import ServedModel, application
from tests.servers.processes import PATIENCE

pytestmark = pytest.mark.slow

SMALL, MEDIUM, LARGE = 100, 30_000, 8_000_000


def soon(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def body_of(name, size=SMALL, rows=1, **more):
    return json.dumps({"inputs": {"name": [name] * rows}} | more).ljust(size).encode()


class Server:
    """Scores a row named "held" only once `free` is set. A row named "long" gets a long answer."""

    def __init__(self, stack):
        self.stack, self.free, self.scored, self.recorded = stack, threading.Event(), [], []
        loaded = Loaded(SimpleNamespace(number=1), Release(SimpleNamespace(predict=self.predict)))
        recorder = SimpleNamespace(add=self.record, is_behind=False, health=dict)
        self.model = ServedModel(SimpleNamespace(name="m", loaded=loaded), recorder, 0, None, LARGE)
        listener = stack.enter_context(listen(0))
        self.port = listener.getsockname()[1]
        config = uvicorn.Config(application([self.model], ["*"]), log_config=None, timeout_graceful_shutdown=0.05)
        self.uvicorn = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.uvicorn.run, args=([listener],))
        self.thread.start()

    def predict(self, frame):
        self.scored.append(name := frame["name"][0])
        if name == "held":
            self.free.wait(PATIENCE)
        return pd.DataFrame({"name": np.full(len(frame), "x" * 4000 if name == "long" else name, dtype=object)})

    def record(self, scored):
        self.recorded.append(scored.name)

    def send(self, body, path="/invocations", length=None):
        connection = self.stack.enter_context(closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE)))
        headers = {"Content-Type": "application/json"} | ({"Content-Length": length} if length else {})
        connection.request("POST", path, body, headers)
        return connection

    def ask(self, body, **options):
        return self.send(body, **options).getresponse()

    def hold(self, size=SMALL):
        before = len(self.scored)
        connection = self.send(body_of("held", size))
        soon(lambda: len(self.scored) > before)
        return connection

    def has_waiting(self, *counts):
        soon(lambda: tuple(lane.requests for lane in self.model.lanes) == counts)


@pytest.fixture(scope="module")
def running():
    with ExitStack() as stack:
        yield (server := Server(stack))
        server.uvicorn.should_exit = True
        server.thread.join()


@pytest.fixture
def server(running, monkeypatch):
    def answer(loaded, body, media_type, _recorder, _reasons, *limits):
        made = answers.answer(loaded, body.replace(b'"reasons"', b'"ignored"'), media_type, None, 0, *limits)
        return answers.Answer(made.content, SimpleNamespace(name=json.loads(body)["inputs"]["name"][0], size=0))

    monkeypatch.setattr(routes, "answer", answer)
    running.scored, running.recorded, running.free = [], [], threading.Event()
    with ExitStack() as running.stack:
        yield running
        running.free.set()
    running.has_waiting(0, 0, 0)
    soon(lambda: not any(lane.body_bytes or lane.unsent_bytes for lane in running.model.lanes))


def test_a_request_whose_caller_has_gone_is_not_scored_and_one_under_way_is_not_recorded(server):
    callers = [server.hold(), *(server.send(body_of("gone")) for _ in range(5))]
    server.has_waiting(6, 0, 0)
    for connection in callers:
        connection.close()
    server.has_waiting(0, 0, 0)
    server.free.set()
    assert json.load(server.ask(body_of("next"))) == {"predictions": [{"name": "next"}], "version": 1}
    soon(lambda: server.recorded)
    assert (server.scored, server.recorded) == (["held", "next"], ["next"])


def test_beyond_so_many_requests_it_answers_503_and_the_connection_serves_again(server, monkeypatch):
    monkeypatch.setattr(server.model.lanes[0], "most_requests", 2)
    waiting = [server.hold(), server.send(body_of("second"))]
    server.has_waiting(2, 0, 0)
    refusal = (connection := server.send(body_of("third"))).getresponse()
    assert refusal.status == 503 and 1 <= int(refusal.headers["Retry-After"]) <= 5
    assert json.load(refusal)["error_code"] == "SERVICE_UNAVAILABLE"
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200
    server.free.set()
    assert [one.getresponse().status for one in waiting] == [200, 200]


@pytest.mark.parametrize("has_length", [True, False])
def test_bodies_still_to_come_count_and_a_client_that_sends_everything_first_gets_its_503(server, has_length):
    for _ in range(8):
        server.send(b"{", length=LARGE)
    server.has_waiting(0, 0, 8)
    # urllib asks to close the connection, which resets it if any of the body is unread.
    body = body_of("large", LARGE)
    url, headers = f"http://{HOST}:{server.port}/invocations", {"Content-Type": "application/json"}
    request = urllib.request.Request(url, body if has_length else iter([body]), headers)
    with pytest.raises(urllib.error.HTTPError, match="503") as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE)
    refusal.value.close()
    assert server.ask(body_of("small")).status == 200


def test_a_sender_that_trickles_loses_its_place(server, monkeypatch):
    monkeypatch.setattr(caller, "PATIENCE_SECONDS", 0.1)
    connection = server.send(b"{", length=MEDIUM)
    connection.sock.settimeout(0.02)
    for _ in range(MEDIUM // 10):
        try:
            assert connection.sock.recv(100).startswith(b"HTTP/1.1 408")
            break
        except TimeoutError:
            connection.sock.sendall(b" ")
    else:
        pytest.fail("it was never refused")
    server.has_waiting(0, 0, 0)


def test_an_unread_answer_holds_up_its_lane_only_for_a_time_and_is_not_recorded(server, monkeypatch):
    monkeypatch.setattr(caller, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(server.model.lanes[1], "most_bytes", 1_000_000)
    deaf = server.send(body_of("long", MEDIUM, rows=5000))
    deaf.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
    soon(lambda: server.scored)
    assert server.ask(body_of("next", MEDIUM)).status == 200
    with pytest.raises(http.client.IncompleteRead):
        deaf.getresponse().read()
    assert server.recorded == ["next"]


def test_a_long_answer_arrives_whole_and_one_too_long_is_refused(server):
    assert json.load(server.ask(body_of("long", rows=2001)))["predictions"] == [{"name": "x" * 4000}] * 2001
    refusal = server.ask(body_of("long", rows=33_000))
    assert (refusal.status, "the answer would be over 128 MB" in json.load(refusal)["message"]) == (413, True)


def test_a_small_request_waits_neither_for_large_ones_nor_for_reasons(server):
    server.hold(LARGE)
    assert server.ask(body_of("medium", MEDIUM)).status == 200
    server.hold(MEDIUM)
    server.send(body_of("asked"), path="/invocations?reasons=1")
    server.send(body_of("asked", params={"reasons": 1}))
    server.has_waiting(0, 3, 1)
    assert server.ask(body_of("small")).status == 200


def test_only_small_requests_are_scored_while_the_ledger_is_behind(server, monkeypatch):
    monkeypatch.setattr(server.model.recorder, "is_behind", True)
    medium = server.send(body_of("medium", MEDIUM))
    server.has_waiting(0, 1, 0)
    assert (server.ask(body_of("small")).status, server.scored) == (200, ["small"])
    server.model.recorder.is_behind = False
    assert medium.getresponse().status == 200


def test_a_request_that_a_stop_cannot_wait_for_gets_503(server):
    held = server.hold()
    server.uvicorn.should_exit = True
    assert held.getresponse().status == 503
