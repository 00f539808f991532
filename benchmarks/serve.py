"""Requests a second: `churngate serve` against `mlflow models serve` on a plain pipeline, one row of Adult each.

Each server is one process, and they are measured in turns. The callers run in this process, on the same cores.
With --overload, a thousand callers call `churngate serve` at once instead, and every answer is checked.
"""

import http.client
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from benchmarks.common import adult, parser, retrain, show
from benchmarks.crowd import Request, crowd
from churngate.config import Settings
from churngate.config.environment import prepare_environment
from churngate.ledger import Ledger
from churngate.servers.process import HOST, child, listen


def save_champion(retrains):
    """Make a chain the champion of `adult`, and return its number of links."""
    from churngate.tracking.client import connect
    from churngate.tracking.packaging import package
    from churngate.tracking.registry import CHAMPION, Record, Registry

    frame, run = adult(), None
    for size in np.linspace(len(frame), 12_000, retrains).astype(int)[::-1]:
        run = retrain(frame.head(size), run, target="y", method="hold", max_churn=0.01)
    folder = package(run.model, {"suite": None, "profile": None}, Path.cwd())
    client = connect()
    owner = client.create_run(client.create_experiment("adult")).info.run_id
    version = Registry(client, "adult").register(owner, folder.as_uri(), Record("passed"))
    client.set_registered_model_alias("adult", CHAMPION, str(version))
    return len(run.model.links)


def save_plain_pipeline(rows):
    import mlflow
    from mlflow.models import infer_signature

    from benchmarks.rivals.usual import train

    options = {"serialization_format": "cloudpickle", "pip_requirements": [], "pyfunc_predict_fn": "predict_proba"}
    mlflow.sklearn.save_model(
        train.fn(adult()).estimator.estimator, "plain", signature=infer_signature(rows), **options
    )


@contextmanager
def in_scratch_home():
    prepare_environment()
    for variable in ("CHURNGATE_HOME", "CHURNGATE_SERVE_TOKEN", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
        os.environ.pop(variable, None)
    os.environ["CHURNGATE_DATA"] = str(Path(os.environ.get("CHURNGATE_DATA", ".")).resolve())
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
        yield


def start(stack, name, *command):
    """Start a server, and return its port."""
    with listen(0) as free:
        port = free.getsockname()[1]
    # MLflow starts uvicorn by its name.
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    stack.enter_context(child(name, ["-m", name, *command, "--port", str(port)], path)).wait_until_healthy(
        port, "/ping"
    )
    return port


def load(port, bodies, callers, seconds):
    """Have each caller send one request after another. Return requests a second, and two quantiles in ms."""

    def call(first):
        times = []
        with closing(http.client.HTTPConnection(HOST, port)) as connection:
            for body in cycle(bodies[first::callers]):
                if (sent := time.perf_counter()) > started + seconds:
                    break
                connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
                answer = connection.getresponse().read()
                times.append(1000 * (time.perf_counter() - sent))
                assert len(json.loads(answer).get("predictions", ())) == 1, answer
        return times

    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as threads:
        times = np.concatenate(list(threads.map(call, range(callers))))
    return len(times) / (time.perf_counter() - started), *np.quantile(times, [0.5, 0.99])


def compare(retrains, seconds, rounds):
    rows = adult("adult.test").drop(columns="y").head(1000)
    bodies = [json.dumps({"dataframe_records": [record]}).encode() for record in rows.to_dict("records")]
    links = save_champion(retrains)
    save_plain_pipeline(rows)
    with ExitStack() as stack:
        ports = [
            start(stack, "churngate", "serve", "--name", "adult"),
            start(stack, "mlflow", "models", "serve", "--model-uri", "plain", "--env-manager", "local"),
        ]
        for port in ports:
            load(port, bodies, 1, 1)
        for callers in (1, 8):
            turns = [[load(port, bodies, callers, seconds) for port in ports] for _ in range(rounds)]
            figures = zip(("requests a second", "median, ms", "99th percentile, ms"), *np.median(turns, 0), strict=True)
            for what, ours, rival in figures:
                case = {"links": links, "callers": callers, "what": what}
                yield case | {"churngate": ours, "rival": rival, "ratio": ours / rival}


def requests_of_each_size():
    """Return some requests of each kind. Their right answers are those of `predict`, in this process."""
    import churngate

    rows = adult("adult.test").drop(columns="y")

    def request(start, count, reasons=0, form="csv"):
        own = rows.iloc[np.arange(start, start + count) % len(rows)].reset_index(drop=True)
        body = own.to_csv(index=False) if form == "csv" else json.dumps({"inputs": own.to_dict("list")})
        results = churngate.predict(own, name="adult", reasons=reasons)
        right = results.astype(object).where(results.notna(), None).to_dict("records")
        return Request(f"/invocations?reasons={reasons}", body.encode(), form, {"predictions": right, "version": 1})

    return {
        "one row": [request(start, 1, form="json") for start in range(8)],
        "10 rows with reasons": [request(start, 10, reasons=3) for start in (0, 10)],
        "0.3 MB": [request(start, 3000) for start in (0, 1)],
        "2 MB": [request(start, 20_000) for start in (0, 1)],
        "15 MB": [request(0, 150_000), request(1, 110_000, form="json")],
    }


CROWDS = {
    "mixed": {"one row": 800, "10 rows with reasons": 50, "0.3 MB": 120, "15 MB": 30},
    "all large": {"2 MB": 1000},
}


def peak_megabytes(port):
    """Return the sum of the peaks of a server's processes, which Linux keeps."""
    guard = next(child for child in psutil.Process().children() if str(port) in child.cmdline())
    statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in guard.children(recursive=True)]
    return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6


def overload(seconds, workers):
    """Send each crowd to one server that records. Any answer but the right one or 503 ends the benchmark."""
    save_champion(1)
    requests, kinds, crowds, rows = requests_of_each_size(), [], [], 0
    with ExitStack() as stack:
        port = start(stack, "churngate", "serve", "--name", "adult", "--record", "--workers", str(workers))
        for name, callers in CROWDS.items():
            calls, checks = crowd(port, {kind: (count, requests[kind]) for kind, count in callers.items()}, seconds)
            rows += calls["rows"].sum()
            for kind, own in calls.groupby("kind", sort=False):
                right, refused = (own.loc[own["status"] == status, "seconds"] for status in (200, 503))
                counts = {"callers": callers[kind], "right": len(right), "503": len(refused)}
                times = {"median to an answer, s": right.median(), "median to a 503, s": refused.median()}
                kinds.append({"crowd": name, "request": kind} | counts | times)
            health = {"/health median, s": np.median(checks), "/health slowest, s": max(checks)}
            crowds.append({"crowd": name, "peak so far, MB": peak_megabytes(port)} | health)
    recorded = len(Ledger.of(Settings(name="adult")).read(["time"]))
    assert recorded == rows, f"{rows} rows were answered, and {recorded} recorded"
    ledger = pd.DataFrame([{"rows answered": rows, "rows recorded": recorded}])
    return {"callers": pd.DataFrame(kinds), "server": pd.DataFrame(crowds), "ledger": ledger}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--retrains", type=int, default=9, help="retrains that make the chain; default: 9")
    arguments.add_argument("--seconds", type=float, default=5, help="length of a turn; default: 5")
    arguments.add_argument("--rounds", type=int, default=3, help="turns of each server; default: 3")
    arguments.add_argument("--overload", action="store_true", help="send crowds, each for three turns' length")
    arguments.add_argument("--workers", type=int, default=1, help="the server's, with --overload; default: 1")
    options = arguments.parse_args()
    with in_scratch_home():
        if options.overload:
            tables = overload(3 * options.seconds, options.workers)
        else:
            tables = {"serving": pd.DataFrame(compare(options.retrains, options.seconds, options.rounds))}
    show(tables, options.json)
