"""What the watcher in `training/threads.py` gains over OpenMP's own two ways to wait, alone and side by side."""

import os
import subprocess
import sys
from statistics import median

import pandas as pd

from benchmarks.common import parser, show

# Each process says when it is ready and waits for a line, so that the fits overlap.
FIT = """
import time, numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from churngate.training.threads import openmp_threads
rows = np.random.default_rng(0).normal(size=(100_000, 20))
input("ready\\n")
start = time.perf_counter()
with openmp_threads(rows.size):
    HistGradientBoostingClassifier(max_iter=100, early_stopping=False).fit(rows, rows[:, 0] * rows[:, 1] > rows[:, 2])
print(time.perf_counter() - start)
"""
# Setting either variable turns the watcher off. 300,000 is GNU OpenMP's default.
WAYS = {"watched": {}, "spinning": {"GOMP_SPINCOUNT": "300000"}, "sleeping": {"OMP_WAIT_POLICY": "passive"}}


def seconds(variables, count):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    fits = [subprocess.Popen([sys.executable, "-c", FIT], env=inherited | variables, **pipes) for _ in range(count)]
    for fit in fits:
        fit.stdout.readline()
    for fit in fits:
        fit.stdin.write("\n")
    return max(float(fit.communicate()[0]) for fit in fits)


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    times = {
        case: {way: median(seconds(variables, count) for _ in range(3)) for way, variables in WAYS.items()}
        for case, count in (("alone", 1), ("two at once", 2))
    }
    show({"seconds": pd.DataFrame(times).reset_index(names="threads")}, options.json)
