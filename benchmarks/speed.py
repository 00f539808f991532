"""Speed and memory, each as a ratio to a rival measured in the same run."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import adult, parser, show
from churngate.config import Settings
from churngate.config.environment import prepare_environment
from churngate.tables import write_table

RIVALS = Path(__file__).with_name("rivals").resolve()
CHURNGATE = [sys.executable, "-m", "churngate"]
MILLION = 1_000_000


# A process inherits its parent's peak memory, so a small one stands in between and does the measuring.
STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, code)
"""


def measure(*command, codes=(0,)):
    """Return a process's seconds, its peak memory in GB, and its output."""
    done = subprocess.run([sys.executable, "-S", "-c", STOPWATCH, *map(str, command)], capture_output=True, text=True)
    *output, last = done.stdout.splitlines()
    seconds, kilobytes, code = map(float, last.split())
    assert code in codes, done.stderr
    return seconds, kilobytes * 1024 / 1e9, "\n".join(output)


def rival(name, *arguments):
    return measure(sys.executable, RIVALS / f"{name}.py", *arguments)


def row(what, ours, against, theirs):
    return {"what": what, "churngate": ours, "against": against, "rival": theirs, "ratio": ours / theirs}


def retrain(file, *flags):
    """Challenge version 1, and put the home back as it was."""
    shutil.copytree(".churngate", "saved")
    seconds, memory, output = measure(*CHURNGATE, "run", file, "--target", "y", "--json", *flags, codes=(0, 4))
    print(
        f"{file}: {json.loads(output)['outcome']} by {json.loads(output)['method']} in {seconds:.1f} s", file=sys.stderr
    )
    shutil.rmtree(".churngate")
    Path("saved").rename(".churngate")
    return seconds, memory


def small():
    frame = adult()
    frame.to_csv("adult.csv", index=False)
    frame.head(len(frame) // 2).to_csv("half.csv", index=False)
    measure(*CHURNGATE, "run", "half.csv", "--target", "y")
    rival("usual", "half.csv")
    rounds = [(retrain("adult.csv")[0], rival("floor")[0], rival("usual", "adult.csv")[0]) for _ in range(3)]
    ours, floor, usual = map(median, zip(*rounds, strict=True))
    yield row("retrain on Adult, s", ours, "the floor", floor)
    yield row("retrain on Adult, s", ours, "the usual script", usual)


def mixed(rows, file):
    """Write 20 features: ten floats, four integers, five categories and a boolean."""

    def piece(number):
        rng, count = np.random.default_rng(number), MILLION // 4
        floats, whole = rng.normal(size=(10, count)).round(3), rng.poisson([[1], [5], [30], [200]], (4, count))
        codes = [rng.integers(size, size=count) for size in (3, 5, 12, 50, 200)]
        odds = (
            floats[0]
            + floats[1] * floats[2] / 2
            + np.sin(2 * floats[3])
            + whole[0] / 3
            + codes[1] % 2
            + codes[3] % 3 / 3
            - 2
        )
        columns = {
            "id": np.arange(count) + number * count,
            "flag": rng.random(count) < 0.3,
            "y": (rng.random(count) < expit(odds)) * 1,
        }
        floats[4, rng.random(count) < 0.1] = np.nan
        columns |= {f"x{at}": values for at, values in enumerate([*floats, *whole])}
        return pd.DataFrame(
            columns | {f"c{at}": np.char.add("level", values.astype(str)) for at, values in enumerate(codes)}
        )

    write_table(map(piece, range(4 * rows // MILLION)), Path(file))


def large(ten_million):
    mixed(MILLION // 2, "half.csv")
    mixed(MILLION, "1m.csv")
    measure(*CHURNGATE, "run", "half.csv", "--target", "y", "--id", "id")
    rival("floor")
    flags = ("--id", "id", "--max-churn", 0.01)
    seconds, memory = retrain("1m.csv", *flags)
    trees = Settings().trees.model_dump_json()
    yield row(
        "retrain on 1M rows, s",
        seconds,
        "the floor, a read and a fit",
        rival("floor")[0] + float(rival("bare", "fit", "1m.csv", "bare.pickle", trees)[2]),
    )
    yield row("retrain on 1M rows, GB", memory, "1 GB", 1)

    rounds = [(predict("1m.csv")[0], rival("bare", "predict", "1m.csv", "bare.pickle", "out.csv")[0]) for _ in range(3)]
    predicting, bare = map(median, zip(*rounds, strict=True))
    yield row("predict on 1M rows, s", predicting, "the bare estimator", bare)
    if ten_million:
        mixed(10 * MILLION, "10m.csv")
        more_seconds, more_memory = retrain("10m.csv", *flags)
        yield row("retrain on 10M rows, s", more_seconds, "1M rows", seconds)
        yield row("retrain on 10M rows, GB", more_memory, "16 GB", 16)


def predict(file):
    return measure(*CHURNGATE, "predict", file, "--name", "y", "--output", "out.csv")


def flat():
    for rows, file in [(MILLION // 4, "some.csv"), (MILLION, "1m.csv"), (10 * MILLION, "10m.csv")]:
        mixed(rows, file)
    measure(*CHURNGATE, "run", "some.csv", "--target", "y", "--id", "id")
    yield row("predict on 10M rows, GB", predict("10m.csv")[1], "1M rows", predict("1m.csv")[1])
    measure(*CHURNGATE, "run", "some.csv", "--target", "y", "--top", "5%", "--change-policy")
    yield row("a list of 10M rows, GB", predict("10m.csv")[1], "1M rows", predict("1m.csv")[1])


def one_row():
    import mlflow
    from mlflow.models import infer_signature

    from benchmarks.common import retrain
    from benchmarks.rivals.usual import train
    from churngate.model import store
    from churngate.tracking.packaging import STORED, package

    frame, rows, run = adult(), adult("adult.test").drop(columns="y").head(1000), None
    for size in np.linspace(12_000, len(frame), 9).astype(int):
        run = retrain(frame.head(size), run, target="y", method="hold", max_churn=0.01)
    model = run.model
    pipeline = train.fn(frame).estimator.estimator
    options = {"serialization_format": "cloudpickle", "pip_requirements": [], "pyfunc_predict_fn": "predict_proba"}
    mlflow.sklearn.save_model(pipeline, "plain", signature=infer_signature(rows), **options)
    models = [mlflow.pyfunc.load_model(str(folder)) for folder in ("plain", package(model, {}, Path.cwd()))]
    models.append(store.load(Path("model", STORED)).for_server())
    times = np.empty((len(rows), 3))
    for at, which in np.ndindex(times.shape):
        request, started = rows.iloc[[at]], time.perf_counter()
        models[which].predict(request)
        times[at, which] = 1000 * (time.perf_counter() - started)
    for label, share in {"median": 0.5, "99th percentile": 0.99}.items():
        plain, pyfunc, direct = np.quantile(times, share, axis=0)
        yield row(f"one row, {len(model.links)} links, {label}, ms", direct, "a plain pipeline", plain)
        yield row("the same, through MLflow's pyfunc", pyfunc, "a plain pipeline", plain)


def gate():
    rng = np.random.default_rng(0)
    new = rng.beta(1, 3, MILLION)
    old = np.clip(new + rng.normal(0, 0.03, MILLION), 0, 1)
    pd.DataFrame({"old": old, "new": new, "y": (rng.random(MILLION) < new) * 1}).to_csv("scores.csv", index=False)
    churn = (*CHURNGATE, "gate", "column:old", "column:new", "scores.csv")
    commands = [
        churn,
        (*churn, "--target", "y"),
        (sys.executable, "-c", "import pandas; pandas.read_csv('scores.csv')"),
    ]
    rounds = [[measure(*command)[0] for command in commands] for _ in range(5)]
    unlabelled, labelled, pandas = map(median, zip(*rounds, strict=True))
    yield row("gate on 1M rows, s", unlabelled, "import pandas and read", pandas)
    yield row("gate on 1M rows with labels, s", labelled, "import pandas and read", pandas)


def start():
    commands = [
        (*CHURNGATE, "--help"),
        (*CHURNGATE, "run", "t.csv", "--max-churn", 7),
        (sys.executable, "-c", "import pandas"),
    ]
    rounds = [[measure(*command, codes=(0, 2))[0] for command in commands] for _ in range(9)]
    helped, refused, pandas = map(median, zip(*rounds, strict=True))
    yield row("--help, s", helped, "import pandas", pandas)
    yield row("an error in a flag, s", refused, "import pandas", pandas)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "parts", nargs="*", default=["start", "gate", "small", "one-row", "large", "flat"], help="default: all"
    )
    arguments.add_argument("--ten-million", action="store_true", help="add a retrain on 10M rows to `large`")
    options = arguments.parse_args()
    parts = {
        "start": start,
        "gate": gate,
        "small": small,
        "one-row": one_row,
        "flat": flat,
        "large": lambda: large(options.ten_million),
    }
    prepare_environment()
    for variable in ("CHURNGATE_HOME", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
        os.environ.pop(variable, None)
    os.environ["CHURNGATE_DATA"] = str(Path(os.environ.get("CHURNGATE_DATA", ".")).resolve())
    rows = []
    for part in options.parts:
        with TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
            rows += parts[part]()
    show({"speed and memory": pd.DataFrame(rows)}, options.json)
