"""What `--tune` gains over the defaults on unseen rows, beside default CatBoost and FLAML.

churngate is given at most `--rows` of a table, and at most half of it. All the other rows are unseen. The rivals learn
from churngate's training rows, and FLAML gets as many CPU seconds as the tuned retrain took. Each uses one thread.
"""

import sys
import time
import warnings
from contextlib import chdir
from itertools import product
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import TABLES, each, parser, retrain, show, shuffled


def timed(function, *arguments, **options):
    started = time.process_time()
    with threadpool_limits(1):
        return function(*arguments, **options), time.process_time() - started


def catboost(train, labels, unseen, seed):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(random_seed=seed, thread_count=1, silent=True, allow_writing_files=False)
    model.fit(train, labels, cat_features=list(train.select_dtypes("category")))
    return model.predict_proba(unseen)[:, 1]


def flaml(train, labels, unseen, seed, seconds):
    from flaml import AutoML

    def brier(rows, outcomes, estimator, *_, **__):
        return float(np.mean((estimator.predict_proba(rows)[:, 1] - outcomes) ** 2)), {}

    model = AutoML(task="classification", metric=brier, seed=seed, n_jobs=1, verbose=0, mlflow_logging=False)
    # FLAML's budget is by the wall clock, which other processes would eat into. So its clock is the CPU's here.
    with TemporaryDirectory() as scratch, chdir(scratch), patch("time.time", time.process_time):
        with warnings.catch_warnings(action="ignore"):
            model.fit(train, labels, time_budget=seconds)
        return model.predict_proba(unseen)[:, 1]


def one_table(name, seed, options):
    frame = shuffled(name, seed)
    given = min(options.rows, len(frame) // 2)
    table, unseen = frame.head(given), frame.tail(-given)
    settings = {"target": "y", "id": "id", "seed": seed, "model": options.model}
    plain = retrain(table, **settings)
    tuned, seconds = timed(retrain, table, **settings, tune=options.trials)
    found = {"tuned": (tuned.model.score(unseen).probability, seconds)}
    if options.rivals:
        features = frame.drop(columns=["y", "id"])
        features = features.astype(dict.fromkeys(features.select_dtypes("str"), "category"))
        at = tuned.splits.train.frame.index
        rows = features.loc[at], frame.loc[at, "y"], features.tail(-given), seed
        found |= {"CatBoost": timed(catboost, *rows), "FLAML": timed(flaml, *rows, seconds)}
    labels, tuning = unseen["y"].to_numpy(), tuned.verdict.tuning[0]
    losses = (plain.model.score(unseen).probability - labels) ** 2
    result = {"table": name, "seed": seed, "training rows": len(tuned.splits.train), "unseen rows": len(unseen)}
    result |= {"settings": tuning.outcome, "default Brier": losses.mean()}
    for who, (probability, took) in found.items():
        gains = (losses - (probability - labels) ** 2) / losses.mean()
        result |= {f"{who} gain": gains.mean(), f"{who} error": gains.std() / len(gains) ** 0.5, f"{who} s": took}
    print(result, tuning.sentence, file=sys.stderr, flush=True)
    return result


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[10])
    arguments.add_argument("--tables", nargs="+", default=TABLES)
    arguments.add_argument("--rows", type=int, default=6_000)
    arguments.add_argument("--trials", type=int, default=30)
    arguments.add_argument("--model", default="trees")
    arguments.add_argument("--no-rivals", dest="rivals", action="store_false")
    options = arguments.parse_args()
    cases = [(name, seed, options) for seed, name in product(options.seeds, options.tables)]
    runs = pd.DataFrame(each(one_table, cases))
    summary = runs.filter(regex=" (gain|s)$").agg(["mean", "min"]).rename_axis("of all runs").reset_index()
    show({"gains in Brier score over the defaults, and CPU seconds": runs, "summary": summary}, options.json)
