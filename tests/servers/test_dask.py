"""Fits and scoring on a real Dask scheduler with two worker processes."""

import os
import pickle
import pkgutil
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import pandas as pd
import pytest
from distributed import Client

from benchmarks.generated import stream
from churngate.config import Settings
from churngate.ledger import Ledger
from churngate.training import fits as training
from churngate.workflows.backtest import backtest
from tests.servers.driver import forked
from tests.servers.prefect_api import FINAL, HomeLogin, PrefectApi
from tests.servers.processes import PATIENCE, eventually
from tests.servers.truths import ROWS, easy, easy_promotion, flow_run_of, mlflow_runs
from tests.support.needs import free_port
from tests.support.own import write_models
from tests.support.project import table

pytestmark = pytest.mark.slow

# Two kinds of model, under a budget so far below a plain retrain's churn that the search takes several fits.
SEARCH = {"model": "trees", "compare": "linear", "method": "standalone", "max_churn": 0.005, "seed": 0}


class Cluster:
    def __init__(self, folder, exits):
        self.folder, self.exits, self.port = folder, exits, free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.start("scheduler", "--port", str(self.port))
        self.client = exits.enter_context(Client(self.address, timeout=PATIENCE, set_as_default=False))

    def start(self, command, *arguments):
        """Start `dask scheduler` or `dask worker`."""
        arguments = [*arguments, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.exits.enter_context(forked(f"distributed.cli.dask_{command}:main", arguments, self.folder / "dask.log"))

    @property
    def workers(self):
        return sorted(self.client.nthreads())

    def fill(self):
        for _ in range(2 - len(self.workers)):
            self.start("worker", self.address, "--nthreads", "1", "--no-nanny")
        self.client.wait_for_workers(2, timeout=PATIENCE)

    def doom_a_worker(self, module, function):
        """Have the first worker that finishes this function for the second time die before it can answer."""
        token = self.folder / f"doomed-{function}"
        token.touch()

        def wrap():
            target = pkgutil.resolve_name(module)
            original, calls = getattr(target, function), []

            def doomed(*args, **kwargs):
                calls.append(original(*args, **kwargs))
                with suppress(FileNotFoundError):
                    if len(calls) == 2:
                        token.unlink()
                        os.kill(os.getpid(), signal.SIGKILL)
                return calls[-1]

            setattr(target, function, doomed)

        self.client.run(wrap)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ExitStack() as exits:
        yield Cluster(tmp_path_factory.mktemp("dask"), exits)


@pytest.fixture
def cluster(running):
    running.fill()
    return running


@contextmanager
def metered(port):
    """Yield an address that leads to a port, and the sizes of all that is sent to it."""
    sent = []

    def pump(source, sink, sizes):
        with suppress(OSError):
            while data := source.recv(65536):
                sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as onward:
                threading.Thread(target=pump, args=(self.request, onward, sent), daemon=True).start()
                pump(onward, self.request, [])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.server_address[1]}", sent
        server.shutdown()


def retrained(project, name, *flags):
    """Return the verdict and the predictions of a search for a challenger, under a name of its own."""
    project.name = name
    project.promote(table(ROWS), *easy(seed=0))
    verdict = project.run(table(30_000), *easy(**SEARCH), "--set", "trees.max_iter=5", *flags).json
    facts = {key: verdict[key] for key in ("outcome", "method", "model", "calibrator", "checks", "metrics", "churn")}
    return facts, project.predict(table(2_000), "--version", 2).to_dict()


@pytest.mark.exhaustive
def test_fits_equal_the_local_ones_with_the_data_sent_once(project, cluster, shared_home, monkeypatch):
    name, prefect, encoded = project.name, PrefectApi(shared_home[1], HomeLogin(shared_home[0])), []
    local = retrained(project, f"{name}-local")

    encode = training.encode
    monkeypatch.setattr(training, "encode", lambda *args: encoded.append(encode(*args)) or encoded[-1])
    before = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    with metered(cluster.port) as (address, sent):
        assert retrained(project, f"{name}-dask", "--scheduler", address) == local
    after = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] for worker in cluster.workers)
    sizes = [len(pickle.dumps(data)) for data in encoded[-2:]]
    assert sum(sizes) * 0.9 < sum(sent) < sum(sizes) + min(sizes) * 0.9
    flow_run = flow_run_of(mlflow_runs(project)[0])
    assert sum(task["name"].startswith("fit") for task in prefect.tasks(flow_run)) >= 4


@pytest.mark.exhaustive
def test_fits_equal_the_local_ones_even_if_a_worker_dies(project, cluster, shared_home):
    name, prefect = project.name, PrefectApi(shared_home[1], HomeLogin(shared_home[0]))
    local = retrained(project, f"{name}-local")
    cluster.doom_a_worker("churngate.pipeline.cluster", "fit")
    assert retrained(project, f"{name}-wounded", "--scheduler", cluster.address) == local
    assert len(cluster.workers) == 1
    flow_run = flow_run_of(mlflow_runs(project)[0])
    eventually(lambda: all(task["state_type"] in FINAL for task in prefect.tasks(flow_run)), "every fit to be closed")


def test_a_backtest_is_the_same_with_its_fits_on_the_cluster(cluster):
    frame, settings = stream("sudden", 3000, 0), {"target": "y", "time": "t", "model": "linear", "tune": 5}
    before = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    remote = backtest(frame, Settings(**settings, scheduler=cluster.address), periods=2)
    after = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(after.values()) >= sum(before.values()) + 6
    assert remote.to_dict() == backtest(frame, Settings(**settings), periods=2).to_dict()


@pytest.mark.exhaustive
def test_a_list_from_a_parquet_folder_is_the_local_one(project, cluster):
    project.promote(table(ROWS), *easy(), "--top", 100)
    folder = parquet_folder(project, table(ROWS))
    remote = project.predict(folder, "--scheduler", cluster.address)
    pd.testing.assert_frame_equal(remote, project.predict(folder), check_exact=True)
    assert remote["decision"].sum() == 100


@pytest.mark.exhaustive
def test_a_users_model_is_fitted_on_workers_that_do_not_have_its_files(project, cluster):
    write_models(project.folder)
    flags = ("--model", "models.py:pipeline", "--dry-run")
    local = project.run(table(1500), *flags)
    before = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    remote = project.run(table(1500), *flags, "--scheduler", cluster.address)
    assert sum(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > sum(before.values())
    assert remote.json["checks"] == local.json["checks"]


@pytest.mark.exhaustive
def test_a_cluster_outlives_the_embedded_server_of_each_run(cluster, tmp_path):
    table(1500).to_csv(tmp_path / "table.csv", index=False)
    alone = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "CHURNGATE_"))}
    command = [sys.executable, "-m", "churngate", "run", "table.csv", "--target", "left", "--dry-run"]
    for _ in range(2):
        done = subprocess.run([*command, "--scheduler", cluster.address], cwd=tmp_path, env=alone, capture_output=True)
        assert done.returncode == 0, done.stderr


def parquet_folder(project, rows):
    rows.to_parquet(project.folder / "parts", partition_cols=["region", "plan"], index=False)
    return project.folder / "parts"


@pytest.mark.exhaustive
@pytest.mark.parametrize("worker_dies", [False, True])
def test_a_parquet_folder_is_scored_as_it_is_locally(project, cluster, worker_dies):
    project.promote(table(ROWS), *easy(model="trees"), "--set", "trees.max_iter=20")
    folder = parquet_folder(project, table(ROWS))
    local = project.predict(folder)
    assert len(local) == ROWS
    if worker_dies:
        cluster.doom_a_worker("churngate.workflows.predict:BatchScorer", "score")
    scored = project.predict(folder, "--scheduler", cluster.address, "--record")
    pd.testing.assert_frame_equal(scored.drop(columns="previous"), local, check_exact=True)
    recorded = Ledger.of(Settings(name=project.name)).read(["id", "probability"])
    assert recorded["id"].tolist() == local["subscriber"].astype(str).tolist()
    assert recorded["probability"].equals(local["probability"])
    assert len(cluster.workers) == 2 - worker_dies


@pytest.mark.exhaustive
def test_a_bad_part_is_named_and_nothing_is_written(project, running):
    if not running.workers:
        running.fill()
    easy_promotion(project)
    folder = parquet_folder(project, table(ROWS).assign(usage_hours="plenty"))
    result = project.command("predict", folder, "--output", "scores.csv", "--scheduler", running.address)
    assert result.code == 3
    assert "in region=" in result.err and "usage_hours" in result.err
    assert not (project.folder / "scores.csv").exists()
