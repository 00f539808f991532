"""A year of weekly releases: 52 retrains as a table grows from a quarter to the whole, under each policy."""

import timeit
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import POLICIES, SharedFits, each, moved, parser, retrain, show, shuffled
from churngate.model import store
from churngate.model.policies.ties import tie_order


def size(model):
    with TemporaryDirectory() as folder:
        store.save(model, Path(folder))
        return sum(file.stat().st_size for file in Path(folder).iterdir())


def seconds(model, frame):
    return min(timeit.repeat(lambda: model.predict(frame), number=1, repeat=3))


def year(name):
    """Every candidate becomes the champion. A fifth of the rows is set aside first, and no run learns from it."""
    frame = shuffled(name, 0)
    aside, frame = frame.head(len(frame) // 5), frame.tail(-(len(frame) // 5))
    aside, runs, served = aside.iloc[tie_order(aside, "id")], {}, {policy: [] for policy in POLICIES}
    for rows in np.linspace(len(frame) / 4, len(frame), 52).astype(int):
        options = {"target": "y", "id": "id", "runtime": SharedFits()}
        for policy, (settings, _) in POLICIES.items():
            population = aside.drop(columns="y") if "population" in policy else None
            run = runs[policy] = retrain(
                frame.head(rows), runs.get(policy), population=population, **options, **settings
            )
            served[policy].append([model.score(aside) for model in (run.model, run.baseline)])
    return [{"table": name} | summary(policy, runs[policy], served[policy], aside) for policy in POLICIES]


def summary(policy, run, served, aside):
    ours, plain = zip(*served, strict=True)
    own, plains = (np.array([moved(policy, *pair) for pair in pairwise(weeks)]) for weeks in (ours, plain))
    brier, precision = (
        [np.mean([measure(week) for week in weeks]) for weeks in (ours, plain)]
        for measure in (lambda p: np.mean((p.probability - aside["y"]) ** 2), lambda p: aside["y"][p.decision].mean())
    )
    batch = aside.sample(200_000, replace=True, random_state=0)
    return {
        "policy": policy,
        "steps within budget": int(np.sum(own <= POLICIES[policy][1])),
        "mean": own.mean(),
        "worst": own.max(),
        "plain mean": plains.mean(),
        "Brier / plain": brier[0] / brier[1],
        "precision - plain": precision[0] - precision[1],
        "links": len(run.model.links),
        "scoring / single": seconds(run.model, batch) / seconds(run.baseline, batch),
        "size / single": size(run.model) / size(run.baseline),
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    rows = each(year, [("adult",), ("magic",)])
    show({"a year": pd.DataFrame(chain(*rows))}, options.json)
