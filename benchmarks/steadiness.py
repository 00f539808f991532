"""How many decisions a plain retrain flips, when it has a quarter more rows than the model before it.

To compare two versions of churngate, run this with the older one's `src` on PYTHONPATH and save its `--json`. Then
give that file to `--against`.
"""

import json
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from benchmarks.common import TABLES, each, parser, retrain, show, shuffled


def one_retrain(name, seed, settings):
    """Set a fifth of a table aside to score on. One model is given the rest, and the other four fifths of that."""
    frame = shuffled(name, seed)
    test, table = frame.head(len(frame) // 5), frame.tail(-(len(frame) // 5))
    started = time.process_time()
    old, new = (
        retrain(rows, target="y", id="id", **settings).model for rows in (table.head(len(table) * 4 // 5), table)
    )
    seconds, (before, after) = time.process_time() - started, (old.score(test), new.score(test))
    log_odds = logit(after.probability.clip(1e-6, 1 - 1e-6))[:, None]
    return {
        "table": name,
        "seed": seed,
        "flips": after.differs_from(before).mean(),
        "Brier": np.mean([(one.probability - test["y"]) ** 2 for one in (before, after)]),
        # Above 1, the probabilities are too timid.
        "slope": LogisticRegression().fit(log_odds, test["y"]).coef_.item(),
        "kB": len(new.links[0].scorer.estimator.content) / 1000,
        "CPU seconds": seconds,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14])
    arguments.add_argument("--tables", nargs="+", default=TABLES)
    arguments.add_argument("--settings", type=json.loads, default={}, help='such as {"model": "lightgbm"}')
    arguments.add_argument("--against", type=Path, help="the JSON of another run, with the same seeds")
    options = arguments.parse_args()
    runs = pd.DataFrame(each(one_retrain, product(options.tables, options.seeds, [options.settings])))
    means = runs.drop(columns="seed").groupby("table", sort=False).mean()
    tables = {"runs": runs} if options.json else {}
    tables["means"] = means.reset_index()
    if options.against:
        others = pd.DataFrame(json.loads(options.against.read_text())["runs"]).set_index(["table", "seed"])
        theirs = others.loc[list(zip(runs["table"], runs["seed"], strict=True))].groupby("table", sort=False).mean()
        ratios = (means / theirs).drop(columns="slope")
        ratios.loc["mean"] = ratios.mean()
        tables |= {"the other run": theirs.reset_index(), "ratios": ratios.reset_index()}
    show(tables, options.json)
