"""Requests a second: `churngate serve` against `mlflow models serve` on a plain pipeline, one row of Adult each.

Each server is one process, and they are measured in turns. The callers run in this process, on the same cores.
"""

import http.client
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import adult, parser, retrain, show
from churngate.config.environment import prepare_environment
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


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--retrains", type=int, default=9, help="retrains that make the chain; default: 9")
    arguments.add_argument("--seconds", type=float, default=5, help="length of a turn; default: 5")
    arguments.add_argument("--rounds", type=int, default=3, help="turns of each server; default: 3")
    options = arguments.parse_args()
    with in_scratch_home():
        results = pd.DataFrame(compare(options.retrains, options.seconds, options.rounds))
    show({"serving": results}, options.json)
