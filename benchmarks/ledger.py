"""What recording costs `predict` on a million rows, with no history, with a month of it, and with 24."""

import os
import resource
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import parser, show
from benchmarks.speed import CHURNGATE, MILLION, measure, mixed
from churngate.config import Settings
from churngate.config.environment import prepare_environment
from churngate.data.splitting.keys import keys_of_ids
from churngate.ledger import Ledger

AT = pd.Timestamp("2025-01-01")
# So many ids are new each month. One that was never seen makes a scoring search every file.
NEW_IDS = 50_000
CASES = {"not recorded": None, "recorded": 0, "after 1 month": 1, "after 24 months": 24}


def ledger_of(months):
    return Ledger.of(Settings(name="y", ledger=f"months-{months}"))


def predict(months):
    """Return a scoring's seconds, its seconds of CPU and its GB, and leave the ledger as it was."""
    flags = [] if months is None else ["--record", "--at", AT.date(), "--ledger", f"months-{months}"]
    if months is not None and ledger_of(months).exists():
        ledger_of(months).erase(start=AT.timestamp() / 86_400)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, memory, _ = measure(*CHURNGATE, "predict", "1m.csv", "--name", "y", "--output", "out.csv", *flags)
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, memory


def prepare():
    """Train a model, and write the earlier months straight into two ledgers."""
    mixed(MILLION, "1m.csv")
    pd.read_csv("1m.csv", nrows=50_000).to_csv("some.csv", index=False)
    measure(*CHURNGATE, "run", "some.csv", "--target", "y", "--id", "id")
    predict(0)
    entries, random = ledger_of(0).read(cells=True), np.random.default_rng(0)
    entries = entries.astype({name: "category" for name in entries if name.startswith(("cell_c", "cell_flag"))})
    for ago in range(24, 0, -1):
        ids = pd.Series(np.arange(MILLION) - ago * NEW_IDS).astype("str")
        time = (AT - pd.DateOffset(months=ago)).timestamp() / 86_400
        yes = random.permutation(entries["decision"].to_numpy())
        month = entries.assign(id=ids, key=keys_of_ids(ids), time=time, decision=yes, action=yes, unheld=yes)
        for months in (months for months in (1, 24) if ago <= months):
            with ledger_of(months).recording() as recording:
                recording.add(month)


def compare(rounds):
    runs = np.array([[predict(months) for months in CASES.values()] for _ in range(rounds)])
    found = pd.DataFrame(np.median(runs, axis=0), list(CASES), ["seconds", "CPU seconds", "GB"])
    found["ratio"] = found["seconds"] / found["seconds"].iloc[0]
    found["CPU ratio"] = found["CPU seconds"] / found["CPU seconds"].iloc[0]
    folders = [Path(f"months-{months}") for months in CASES.values()]
    found["MB on disk"] = [sum(file.stat().st_size for file in one.rglob("*.parquet")) // 10**6 for one in folders]
    return found.reset_index(names="scoring")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=3, help="of each scoring; the median is shown")
    options = arguments.parse_args()
    prepare_environment()
    for variable in ("CHURNGATE_HOME", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
        os.environ.pop(variable, None)
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
        prepare()
        show({"recording": compare(options.runs)}, options.json)
