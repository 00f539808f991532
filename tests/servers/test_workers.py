"""Workers that stall, die or lose their parent. `test_serve.py` has their usual work."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from churngate.config import Settings
from churngate.ledger import Ledger
from churngate.servers.process import listen
from churngate.servers.up import _own_model_server
from tests.servers.processes import PATIENCE, command_lines, descendants, eventually, service, wait_until_gone
from tests.servers.truths import easy_promotion
from tests.support.project import table

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]

RECORDS = json.loads(table(200).drop(columns="left").to_json(orient="records"))


@contextmanager
def serving(project, *flags):
    command = ["churngate", "serve", "--name", project.name, "--port", "0", "--workers", "2", "--record", *flags]
    # The workers must not import this.
    (project.folder / "signal.py").write_text("raise SystemExit('imported from the project folder')")
    with service(command, {}, project.folder, project.folder / "serve.log") as server:
        server.url = server.wait_for(lambda: re.search(r"(http://\S+)/invocations", server.output), "its address")[1]
        yield server


def wait_until_serving(server, version, *numbers):
    lines = [rf"worker {number}: \S+ serving version {version}" for number in numbers]
    server.wait_for(lambda: all(re.search(line, server.output) for line in lines), lines)


def workers_of(server):
    return [process for process in server.family if "spawn_main" in " ".join(process.cmdline())]


@contextmanager
def stopped(worker):
    """Leave the callers to the other worker."""
    worker.suspend()
    try:
        yield
    finally:
        worker.resume()


def get(server, path):
    return httpx.get(server.url + path, timeout=PATIENCE).json()


def ask(server, records):
    with httpx.Client(base_url=server.url, timeout=PATIENCE) as client, ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda one: client.post("/invocations", json={"inputs": [one]}).json(), records))


def test_each_follows_and_records_health_tells_of_all_and_none_outlives_a_killed_parent(project, tmp_path):
    easy_promotion(project)
    with serving(project, "--ledger", str(place := tmp_path / "ledger")) as server:
        wait_until_serving(server, 1, 1, 2)
        first, second = workers_of(server)
        with stopped(second):
            easy_promotion(project)
            eventually(lambda: get(server, "/version")["version"] == 2, "the first to follow")
            assert not get(server, "/version")["current"]
        eventually(lambda: get(server, "/version")["current"], "the second to follow")

        place.write_text("a file in the folder's place")
        with stopped(second):
            ask(server, RECORDS[:7])
            eventually(lambda: get(server, "/health")["recording"] == "failing", "a write to fail")
        with stopped(first):
            assert get(server, "/health") == {"recording": "failing", "waiting_rows": 7, "lost_rows": 0}
        first.kill()
        wait_until_serving(server, 2, 3)
        assert get(server, "/health") == {"recording": "ok", "waiting_rows": 0, "lost_rows": 7}
        place.unlink()

        answers = []
        for worker, records in zip(workers_of(server), (RECORDS[:100], RECORDS[100:]), strict=True):
            with stopped(worker):
                answers += ask(server, records)
        family = server.family
        server.process.kill()
        wait_until_gone(family)
    recorded = Ledger.of(Settings(name=project.name, ledger=str(place))).read()
    served = [
        (str(row["subscriber"]), one["predictions"][0]["probability"])
        for row, one in zip(RECORDS, answers, strict=True)
    ]
    assert sorted(zip(recorded["id"], recorded["probability"], strict=True)) == sorted(served)
    assert "Traceback" not in server.output


def test_ctrl_c_ends_them_all_quietly(project):
    with serving(project) as server:
        server.wait_for(lambda: server.output.count("recording in") == 2, "both workers")
        family = server.family
        # Ctrl-C reaches every process of the terminal's job.
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        assert command_lines(family) == []
    assert server.output.endswith("stopped\n") and "Traceback" not in server.output


def test_up_starts_as_many_and_stops_them(project):
    settings = Settings(name=project.name, workers=2)
    with _own_model_server(listen(0), [settings], settings) as server:
        lines = [f"worker {number}: warning: {project.name} waits for a champion" for number in (1, 2)]
        eventually(lambda: all(line in server.log.read_text() for line in lines), lines)
        family = descendants(server.process.pid)
    assert command_lines(family) == []


def test_workers_that_cannot_start_end_the_server_with_their_error(project):
    (project.folder / "churngate.toml").write_text('data = "tables"\nledger = "tables/ledger"\n')
    with serving(project) as server:
        assert server.process.wait(PATIENCE) == 1
    assert "the ledger would be inside the table" in server.output and "Traceback" not in server.output
