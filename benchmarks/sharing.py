"""Retrains that share the cores: two at once against one alone, and one on two Dask workers against a local one."""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import load, parser, show
from benchmarks.speed import CHURNGATE, MILLION, measure, mixed, row
from churngate.config.environment import prepare_environment

# As in a notebook, scikit-learn has loaded OpenMP before churngate is imported.
FROM_PYTHON = """
import sys, sklearn.ensemble, churngate
churngate.run("all.csv", target="y", model=sys.argv[1])
"""


def write_tables(table):
    if table == "million":
        mixed(MILLION // 2, "half.csv")
        mixed(MILLION, "all.csv")
    else:
        frame = load(table)
        frame.head(len(frame) // 2).to_csv("half.csv", index=False)
        frame.to_csv("all.csv", index=False)


def command(file, kind, *flags):
    return [*CHURNGATE, "run", file, "--target", "y", "--model", kind, *flags]


def in_home(home, arguments):
    measure("env", f"CHURNGATE_HOME={home}", *arguments, codes=(0, 4))


def crown(kind):
    """Give two homes a champion that saw half of the rows, and keep a copy of each."""
    for home in ("0", "1"):
        for folder in (home, f"saved-{home}"):
            shutil.rmtree(folder, ignore_errors=True)
        in_home(home, command("half.csv", kind))
        shutil.copytree(home, f"saved-{home}")


def seconds(arguments, at_once=1):
    """Return the time until the last of some retrains has ended. Each has a home, so none waits for a lock."""
    homes = list(map(str, range(at_once)))
    for home in homes:
        shutil.rmtree(home)
        shutil.copytree(f"saved-{home}", home)
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(in_home, homes, [arguments] * at_once))
    took = time.perf_counter() - started
    print(f"{at_once} at once: {took:.1f} s", file=sys.stderr)
    return took


def together(options):
    for kind in options.kinds:
        crown(kind)
        arguments = [sys.executable, "-c", FROM_PYTHON, kind] if options.from_python else command("all.csv", kind)
        rounds = [(seconds(arguments, at_once=2), seconds(arguments)) for _ in range(options.rounds)]
        two, one = map(median, zip(*rounds, strict=True))
        yield row(f"two retrains at once, {kind}, s", two, "one alone", one)


def on_dask(options):
    from distributed import LocalCluster

    kind = options.kinds[0]
    crown(kind)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = ("--scheduler", cluster.scheduler_address)
        # A standing cluster has imported the libraries. Two kinds give each worker a fit.
        seconds(command("all.csv", kind, "--compare", "linear", *remote))
        for name, flags in {"retrain": (), "search": ("--method", "standalone", "--max-churn", 0.01)}.items():
            local = command("all.csv", kind, *flags)
            rounds = [(seconds([*local, *remote]), seconds(local)) for _ in range(options.rounds)]
            there, here = map(median, zip(*rounds, strict=True))
            yield row(f"a {name} on two Dask workers, {kind}, s", there, "local", here)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=["together", "dask"], help="default: together dask")
    arguments.add_argument("--table", default="telco", help="a public table, or `million` for 1M made-up rows")
    arguments.add_argument("--kinds", nargs="+", default=["trees"], help="kinds of model; `dask` takes the first")
    arguments.add_argument("--from-python", action="store_true", help="in `together`, call churngate.run")
    arguments.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    options = arguments.parse_args()
    prepare_environment()
    # The figures are those of a user who has set nothing.
    for variable in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        os.environ.pop(variable, None)
    os.environ["CHURNGATE_DATA"] = str(Path(os.environ.get("CHURNGATE_DATA", ".")).resolve())
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
        write_tables(options.table)
        rows = [found for part in options.parts for found in {"together": together, "dask": on_dask}[part](options)]
    show({"sharing the cores": pd.DataFrame(rows)}, options.json)
