"""Fits, passes over a table and scoring, on a real Dask scheduler with two worker processes."""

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

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy.special import expit

from benchmarks.generated import stream
from churngate.config import Settings
from churngate.data.splitting.keys import keys_of_ids
from churngate.data.splitting.splits import is_gate_key
from churngate.errors import ChurngateError
from churngate.ledger import Ledger
from churngate.model.tabular import limits
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.cluster import connection
from churngate.pipeline.runtime import Runtime
from churngate.tables import parts, read
from churngate.training import fits as training
from churngate.workflows.backtest import backtest
from tests.servers.driver import forked
from tests.servers.prefect_api import FINAL, HomeLogin, PrefectApi
from tests.servers.processes import PATIENCE, eventually
from tests.servers.truths import ROWS, easy, easy_promotion, flow_run_of, mlflow_runs
from tests.support.needs import free_port, library
from tests.support.own import write_models
from tests.support.pipeline import EMPTY_SUITE, as_champion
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
    cluster.doom_a_worker("churngate.pipeline.cluster.fits", "fit")
    assert retrained(project, f"{name}-wounded", "--scheduler", cluster.address) == local
    assert len(cluster.workers) == 1
    flow_run = flow_run_of(mlflow_runs(project)[0])
    eventually(lambda: all(task["state_type"] in FINAL for task in prefect.tasks(flow_run)), "every fit to be closed")


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_a_file_of_one_large_row_group_is_ranked_and_recorded_by_parts(project, cluster, monkeypatch):
    project.promote(table(ROWS), *easy(), "--top", 100)
    table(ROWS).to_parquet(file := project.folder / "one.parquet")
    local, before = project.predict(file), executed(cluster)
    monkeypatch.setattr(limits, "BATCH_ROWS", ROWS // 40)
    monkeypatch.setattr(read, "read_parquet", None)
    remote = project.predict(file, "--scheduler", cluster.address, "--max-rows", 1000, "--record")
    pd.testing.assert_frame_equal(remote.drop(columns="previous"), local, check_exact=True)
    assert executed(cluster) >= before + 5
    assert Ledger.of(Settings(name=project.name)).read(["decision"])["decision"].sum() == 100


LARGE = {"target": "y", "id": "id", "model": "xgboost", "max_rows": 3000}
QUICK = {"n_estimators": 40, "learning_rate": 0.3}


def executed(cluster):
    return sum(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def shops(rows=30_000, seed=0):
    """Return a table whose many shops each have a risk of their own, which a tenth of its rows cannot teach."""
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=rows), rng.integers(150, size=rows)
    y = rng.random(rows) < expit(x + np.sin(3 * x) + np.sin(shop**2.0) - 1)
    return pd.DataFrame({"id": np.arange(rows), "x": x, "shop": [f"shop {one}" for one in shop], "y": y * 1})


def on_cluster(cluster, source, champion=None, runtime=Runtime, **values):
    """Retrain on a table that is sampled; with no cluster, here."""
    library("xgboost")
    settings = Settings(**{"suite": EMPTY_SUITE, "xgboost": QUICK} | LARGE | values)
    with connection.cluster_at(cluster and cluster.address) as connected:
        return pipeline.retrain(str(source), settings, as_champion(champion), runtime(cluster=connected))


def saved(frame, folder):
    frame.to_parquet(folder / "large.parquet", row_group_size=5000)
    return folder / "large.parquet"


def brier_of(run, frame):
    return ((run.model.predict(frame)["probability"] - frame["y"]) ** 2).mean()


def test_xgboost_learns_from_every_row_that_the_workers_read(cluster, tmp_path, monkeypatch):
    file, unseen = saved(frame := shops(), tmp_path), shops(5000, seed=1)
    local = on_cluster(None, file, monotone=["x:+"])
    monkeypatch.setattr(read, "read_parquet", None)
    run = on_cluster(cluster, file, suite=None, monotone=["x:+"])
    assert run.verdict.outcome == "promoted" and "on the cluster" in run.verdict.notes[0]
    assert run.dataset.frame.equals(local.dataset.frame)
    assert run.release.fingerprint.split("-")[:2] == [local.release.fingerprint.split("-")[0], "whole"]
    outside_the_gate = (~is_gate_key(keys_of_ids(frame["id"].astype(str)))).sum()
    assert run.verdict.rows["taught"] == pytest.approx(outside_the_gate - len(run.splits.train) / 5, abs=2)
    assert local.verdict.rows["taught"] == len(local.splits.train)
    assert brier_of(run, unseen) < 0.97 * brier_of(local, unseen)
    along = pd.DataFrame({"x": np.linspace(-3, 3, 200), "shop": "shop 7"})
    assert run.model.predict(along)["probability"].is_monotonic_increasing


def test_large_and_small_parts_in_turn_are_spread_evenly(cluster):
    sizes, rows = [750, 250] * 6, dict.fromkeys(cluster.workers, 0)
    with connection.cluster_at(cluster.address) as own:
        own.connect()
        for size, place in zip(sizes, own.spread(sizes), strict=True):
            rows[place["workers"][0]] += size
    assert list(rows.values()) == [3000, 3000]


def test_a_worker_that_is_killed_while_xgboost_fits_ends_the_run_at_once(cluster, tmp_path):
    library("xgboost")
    cluster.doom_a_worker("churngate.pipeline.cluster.boosting:_Reporter", "after_iteration")
    with pytest.raises(ChurngateError, match="worker was lost") as failure:
        on_cluster(cluster, saved(shops(8000), tmp_path))
    assert failure.value.exit_code == 1


@pytest.mark.exhaustive
def test_after_a_lost_fit_the_champion_is_untouched_and_the_next_run_is_promoted(project, cluster):
    library("xgboost")
    flags = ("--target", "y", "--id", "id", "--model", "xgboost", "--set", "xgboost.n_estimators=60", "--json")
    assert project.command("run", saved(shops(5000), project.folder), *flags).code == 0
    file, before = saved(shops(), project.folder), project.predict(shops(500))
    flags += ("--max-rows", 10_000, "--max-churn", 0.4, "--scheduler", cluster.address)
    cluster.doom_a_worker("churngate.pipeline.cluster.boosting:_Reporter", "after_iteration")
    failed = project.command("run", file, *flags)
    assert failed.code == 1 and "worker was lost" in failed.err and "Traceback" not in failed.err
    assert project.predict(shops(500)).equals(before)
    cluster.fill()
    verdict = project.command("run", file, *flags).json
    assert (verdict["outcome"], verdict["version"]) == ("promoted", 2), verdict["reason"]
    assert verdict["rows"]["taught"] > 20_000


@pytest.mark.exhaustive
@pytest.mark.parametrize("step", ["data.sampling:Sampler draws", "pipeline.cluster.blocks:BlockMaker __call__"])
def test_a_worker_that_is_killed_while_it_reads_costs_only_a_retry(cluster, tmp_path, step):
    whole = on_cluster(cluster, file := saved(shops(), tmp_path))
    cluster.doom_a_worker(*f"churngate.{step}".split())
    wounded = on_cluster(cluster, file)
    assert len(cluster.workers) == 1 and wounded.verdict.rows == whole.verdict.rows
    assert brier_of(wounded, shops(seed=1)) == pytest.approx(brier_of(whole, shops(seed=1)), rel=0.01)


@pytest.mark.exhaustive
def test_a_run_does_not_wait_for_ever_when_no_worker_is_left(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 2)

    def doom():
        parts.ParquetPart.is_as_listed = lambda _: os.kill(os.getpid(), signal.SIGKILL)

    cluster.client.run(doom)
    with pytest.raises(ChurngateError, match="no Dask worker is left"):
        on_cluster(cluster, saved(shops(), tmp_path))


@pytest.mark.exhaustive
def test_in_time_the_refit_learns_from_the_newest_rows_too_and_a_csv_file_passes_through_the_command(cluster, tmp_path):
    frame = shops().assign(day=np.arange(30_000) / 300)
    frame.to_csv(tmp_path / "large.csv", index=False)
    runs = [on_cluster(cluster, file, time="day") for file in (saved(frame, tmp_path), tmp_path / "large.csv")]
    for run in runs:
        assert run.verdict.rows["taught"] == pytest.approx(30_000 - len(run.splits.refit) / 5, abs=2)
        assert run.judged.taught == pytest.approx(24_000 - len(run.splits.train) / 5, rel=0.03)
        assert run.judged.model.links[0].provenance.until < run.splits.gate.times.min()
        assert run.model.links[0].provenance.until == frame["day"].max()
    assert brier_of(runs[0], shops(seed=1)) == pytest.approx(brier_of(runs[1], shops(seed=1)), rel=0.01)


@pytest.mark.exhaustive
def test_weights_and_treated_rows_reach_the_fit_and_the_ledgers_offers_keep_it_to_the_sample(cluster, tmp_path):
    frame, rng = shops(), np.random.default_rng(5)
    # In some shops the light rows all have a yes, and in others most rows were treated and have a no.
    is_light, is_treated = (
        frame["shop"].isin([f"shop {one}" for one in range(first, first + 20)]) & (rng.random(len(frame)) < 0.7)
        for first in (0, 20)
    )
    spoilt = frame.assign(y=frame["y"].mask(is_light, 1).mask(is_treated, 0), w=np.where(is_light, 0.001, 1.5))
    file = saved(spoilt.assign(offered=is_treated * 1), tmp_path)
    run = on_cluster(cluster, file, weight="w", treated="offered")
    found = run.model.predict(frame)["probability"]
    for rows in (is_light, is_treated):
        assert found[rows].mean() == pytest.approx(frame["y"][rows].mean(), abs=0.05)

    class WithOffers(Runtime):
        def has_offers(self, settings):
            return True

    run = on_cluster(cluster, file, runtime=WithOffers, weight="w", treated="offered")
    assert run.verdict.rows["taught"] == len(run.splits.train)
    assert any("the ledger's offers" in note for note in run.verdict.notes)


@pytest.mark.exhaustive
def test_other_kinds_fit_the_sample_as_they_do_locally_and_any_way_to_the_budget_counts_its_rows(cluster, tmp_path):
    file = saved(frame := shops(), tmp_path)
    local, remote = (on_cluster(where, file, model="linear") for where in (None, cluster))
    assert remote.model.predict(frame).equals(local.model.predict(frame)) and remote.verdict.rows == local.verdict.rows
    assert on_cluster(cluster, file, local, model="linear") is None
    best = on_cluster(cluster, file, local, compare=["linear"], method="standalone", max_churn=0.12)
    assert best.candidate.method == "standalone" and best.model.scorer.kind == "xgboost"
    assert (best.verdict.rows["taught"] > 20_000) == (best.candidate.chosen.method != "standalone (hard)")


@pytest.mark.exhaustive
def test_offers_in_a_real_ledger_keep_xgboost_to_the_sample(project, cluster):
    library("xgboost")
    flags = ("--target", "y", "--id", "id", "--set", "xgboost.n_estimators=10", "--json")
    assert project.command("run", saved(shops(5000), project.folder), *flags, "--model", "linear").code == 0
    project.predict(shops(500), "--record", "--control", "20%")
    flags += ("--model", "xgboost", "--max-rows", 6000, "--scheduler", cluster.address, "--dry-run")
    done = project.command("run", saved(shops(), project.folder), *flags)
    assert "the ledger's offers" in done.err and done.json["rows"]["taught"] < 6000


@pytest.mark.exhaustive
def test_a_run_ends_when_its_scheduler_is_killed(tmp_path):
    with ExitStack() as exits:
        (own := Cluster(tmp_path, exits)).fill()
        scheduler = own.client.run_on_scheduler(os.getpid)

        def doom():
            parts.ParquetPart.is_as_listed = lambda _: os.kill(scheduler, signal.SIGKILL) or True

        own.client.run(doom)
        own.client.close()
        with pytest.raises(ChurngateError, match=r"scheduler at .* was lost"):
            on_cluster(own, saved(shops(), tmp_path))
