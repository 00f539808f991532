"""A year of weekly releases: 52 retrains as a table grows from a quarter to the whole, at a budget of 1%."""

import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import each, parser, retrain, show, shuffled
from churngate.model import store

BUDGET = 0.01


def size(model):
    with TemporaryDirectory() as folder:
        store.save(model, Path(folder))
        return sum(file.stat().st_size for file in Path(folder).iterdir())


def seconds(model, frame):
    return min(timeit.repeat(lambda: model.predict(frame), number=1, repeat=5))


def year(name):
    """Every candidate becomes the champion. A fifth of the rows is set aside first, and no run ever reads it."""
    frame = shuffled(name, 0)
    untouched, frame = frame.head(len(frame) // 5), frame.tail(-(len(frame) // 5))
    run, before, churns, plain_churns = None, None, [], []
    for rows in np.linspace(len(frame) / 4, len(frame), 52).astype(int):
        run = retrain(frame.head(rows), run, target="y", id="id", max_churn=BUDGET)
        champion = run.model
        now = champion.predict(untouched)["decision"], run.baseline.predict(untouched)["decision"]
        if before:
            churns.append((now[0] != before[0]).mean())
            plain_churns.append((now[1] != before[1]).mean())
        before = now
    ours, plain = (
        ((model.predict(untouched)["probability"] - untouched["y"]) ** 2).mean() for model in (champion, run.baseline)
    )
    batch = untouched.sample(200_000, replace=True, random_state=0)
    return {
        "table": name,
        "steps within budget": int(np.sum(np.array(churns) <= BUDGET)),
        "mean churn": np.mean(churns),
        "worst churn": max(churns),
        "plain mean churn": np.mean(plain_churns),
        "Brier / plain": ours / plain,
        "links": len(champion.links),
        "scoring / single": seconds(champion, batch) / seconds(run.baseline, batch),
        "size / single": size(champion) / size(run.baseline),
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    rows = each(year, [("adult",), ("magic",)])
    show({"a year": pd.DataFrame(rows)}, options.json)
