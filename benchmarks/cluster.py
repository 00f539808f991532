"""A retrain that learns from every row on a local Dask cluster, against a script that only reads and fits.

Each gets a new cluster. Processor time is that of every process: the command, the scheduler and the workers.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pandas as pd
import psutil
from distributed import LocalCluster

from benchmarks.common import parser, show
from benchmarks.large import FLAGS, table
from benchmarks.speed import CHURNGATE, RIVALS, measure

# Each step, and how the line that ends it begins.
OURS = {
    "start, count and sample": "read ",
    "check every row": "validated ",
    "split, and load the rows": "the workers hold ",
    "fit": "trained ",
}
BARE = {"start, and load the rows": "read", "fit": "fitted"}


def processor_seconds():
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def peak_gb(pid):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0.0


def on_a_cluster(name, command, steps, options):
    """Run a command, in which {} is the scheduler. Return its totals, the times of its steps, and its output."""
    size = {"n_workers": options.workers, "threads_per_worker": 1, "memory_limit": options.memory}
    with LocalCluster(**size, host="127.0.0.1", dashboard_address=None) as cluster, TemporaryFile("w+") as output:
        command = [str(word).replace("{}", cluster.scheduler_address) for word in command]
        marks, peak = {"": (time.monotonic(), processor_seconds())}, 0.0
        with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                print(line, end="", file=sys.stderr, flush=True)
                peak = max(peak, peak_gb(process.pid))
                if ended := next((step for step, start in steps.items() if line.startswith(start)), None):
                    marks[ended] = time.monotonic(), processor_seconds()
        marks["the rest"] = time.monotonic(), processor_seconds()
        assert process.returncode == 0
        workers = max(peak_gb(nanny.pid) for nanny in cluster.workers.values())
        output.seek(0)
        times = pd.DataFrame(marks, ["seconds", "processor seconds"]).T.diff().iloc[1:]
        totals = {"run": name, **times.sum(), "command's peak GB": peak, "a worker's peak GB": workers}
        return totals, times.reset_index(names="step").assign(run=name), output.read()


def rounds_of_champion(most):
    """Return how many rounds its fit ran for, with those that it dropped for gaining nothing."""
    from churngate.config import Settings
    from churngate.training.boosters import trees_in
    from churngate.workflows.predict import load

    settings = Settings(name="y")
    trees = trees_in(load(settings).predictor.scorer.estimator)
    return min(most, trees + settings.xgboost.early_stopping_rounds)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--millions", type=int, default=6)
    arguments.add_argument("--workers", type=int, default=2)
    arguments.add_argument("--memory", default="1.3GB", help="of each worker")
    arguments.add_argument("--trees", type=int, default=400, help="the most")
    arguments.add_argument("--folder", help="keep the tables here, for another run")
    options = arguments.parse_args()
    flags = (*FLAGS, "--model", "xgboost", "--max-rows", 300_000, "--set", f"xgboost.n_estimators={options.trees}")
    with TemporaryDirectory() as scratch, chdir(options.folder or scratch):
        os.environ["CHURNGATE_HOME"] = str(Path(scratch, "home"))
        measure(*CHURNGATE, "run", table(1), *flags, "--max-rows", 100_000)
        folder = table(options.millions).resolve()
        ours = on_a_cluster("churngate", [*CHURNGATE, "run", folder, *flags, "--scheduler", "{}"], OURS, options)
        verdict, rounds = json.loads(ours[2]), rounds_of_champion(options.trees)
        bare = on_a_cluster("bare", [sys.executable, RIVALS / "xgboost_dask.py", folder, "{}", rounds], BARE, options)
    found = {"outcome": verdict["outcome"], "rounds": rounds} | {
        key: verdict["rows"][key] for key in ("table", "taught")
    }
    found |= {f"ratio of {key}": ours[0][key] / bare[0][key] for key in ("seconds", "processor seconds")}
    tables = {"the retrain": pd.DataFrame([found]), "totals": pd.DataFrame([ours[0], bare[0]])}
    show(tables | {"steps": pd.concat([ours[1], bare[1]])}, options.json)
