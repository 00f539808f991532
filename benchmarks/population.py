"""A retrain whose population is too large to hold: its peak, its time, and how much of the budget it spends.

Each is a process of its own that runs the pipeline alone, with a linear model on 100,000 rows.
"""

import resource
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import parser, show
from benchmarks.large import part, table
from churngate.config import Settings
from churngate.pipeline.retrain import retrain

POLICIES = {"threshold": {"max_churn": 0.01}, "list": {"top": "5%", "max_turnover": 0.05}}


def release(millions, policy):
    rows, settings = part(10_000)[0][:100_000].copy(), Settings(target="y", id="id", model="linear", **POLICIES[policy])
    champion = retrain(rows[:10_000], settings).numbered(1)
    verdict = retrain(rows, settings, champion, population=f"table-{millions}").verdict
    used, check = resource.getrusage(resource.RUSAGE_SELF), "turnover" if policy == "list" else "churn"
    return {
        "policy": policy,
        "rows counted": verdict.churn_rows,
        "budget spent %": 100 * verdict.churn[check] / POLICIES[policy][f"max_{check}"],
        "peak GB": used.ru_maxrss / 2**20,
        "processor seconds": used.ru_utime + used.ru_stime,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--millions", type=int, nargs="*", default=[4, 12])
    options = arguments.parse_args()
    with (
        TemporaryDirectory() as scratch,
        chdir(scratch),
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for size in options.millions:
            pool.submit(table, size).result()
        found = [pool.submit(release, size, policy).result() for policy in POLICIES for size in options.millions]
    show({"a large population": pd.DataFrame(found)}, options.json)
