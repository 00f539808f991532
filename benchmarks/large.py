"""Retrains on tables that are larger than memory: their peak, their time, and what the sample costs in Brier score.

The tables are generated Parquet folders with an id, 17 numbers and 3 categories. A larger one adds files.
"""

import json
import os
import resource
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import parser, show
from benchmarks.speed import CHURNGATE, MILLION, measure

FLAGS = ("--target", "y", "--id", "id", "--json")
UNSEEN = 10_000


def part(number):
    """Return a million rows, and each one's true probability."""
    rng = np.random.default_rng(number)
    x, codes = rng.standard_normal((17, MILLION), dtype=np.float32), rng.integers((3, 8, 40), size=(MILLION, 3)).T
    odds = x[0] - 0.6 * x[1] + 0.5 * x[2] * x[3] + np.sin(2 * x[4]) + 0.4 * np.abs(x[5]) + 0.15 * x[6:12].sum(axis=0)
    truth = expit(odds + 0.4 * (codes[0] == 0) * x[12] + 0.3 * np.sin(codes[2]) - 1.5)
    columns = {"id": number * MILLION + np.arange(MILLION)} | {f"x{at}": values for at, values in enumerate(x)}
    names = pd.array([f"name {code}" for code in range(40)], dtype="str")
    columns |= {f"c{at}": names.take(values) for at, values in enumerate(codes)}
    return pd.DataFrame(columns | {"y": (rng.random(MILLION) < truth).astype(np.int8)}), truth


def table(millions):
    """Return a folder of so many million rows."""
    Path("parts").mkdir(exist_ok=True)
    (folder := Path(f"table-{millions}")).mkdir(exist_ok=True)
    for number in range(millions):
        if not (file := Path("parts", f"{number}.parquet")).exists():
            part(number)[0].to_parquet(file, row_group_size=250_000, use_dictionary=["c0", "c1", "c2"])
        if not (folder / file.name).exists():
            os.link(file, folder / file.name)
    return folder


def processor_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def retrain(millions, *flags):
    """Challenge version 1, score a million rows that no table has, and put the home back as it was."""
    folder = table(millions)
    shutil.copytree(".churngate", "saved")
    before = processor_seconds()
    seconds, peak, output = measure(*CHURNGATE, "run", folder, *FLAGS, *flags, codes=(0, 4))
    used, verdict = processor_seconds() - before, json.loads(output)
    measure(*CHURNGATE, "predict", "unseen.parquet", "--name", "y", "--version", 2, "--output", "scores.parquet")
    unseen, truth = part(UNSEEN)
    errors = (pd.read_parquet("scores.parquet")["probability"] - unseen["y"]) ** 2
    shutil.rmtree(".churngate")
    Path("saved").rename(".churngate")
    print(millions, verdict["outcome"], seconds, used, peak, errors.mean(), verdict["notes"][:1], flush=True)
    return {
        "million rows": millions,
        "flags": " ".join(flags),
        "outcome": verdict["outcome"],
        "taught": verdict["rows"].get("taught", verdict["rows"]["train"]),
        "peak GB": peak,
        "seconds": seconds,
        "processor seconds": used,
        "Brier x 100": 100 * errors.mean(),
        "over the true probabilities', %": 100 * (errors.mean() / ((truth - unseen["y"]) ** 2).mean() - 1),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--millions", type=int, nargs="*", default=[20, 60])
    arguments.add_argument("--whole", type=int, nargs="*", default=[20], help="sizes to fit with no sample too")
    arguments.add_argument("--trees", type=int, nargs="*", default=[1200], help="limits to try on the first size")
    arguments.add_argument("--folder", help="keep the tables and the champion here, for another run")
    options = arguments.parse_args()
    with TemporaryDirectory() as scratch, chdir(options.folder or scratch):
        os.environ["CHURNGATE_HOME"] = str(Path(".churngate").resolve())
        if not Path(".churngate").exists():
            part(UNSEEN)[0].to_parquet("unseen.parquet")
            measure(*CHURNGATE, "run", table(3), *FLAGS)
        found = [retrain(size) for size in options.millions]
        found += [retrain(options.millions[0], "--set", f"trees.max_iter={most}") for most in options.trees]
        found += [retrain(size, "--max-rows", str(size * MILLION)) for size in options.whole]
    show({"large tables": pd.DataFrame(found)}, options.json)
