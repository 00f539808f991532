"""What the gate's rows and the folds cost: churngate's Brier score against LightGBM's when it learns from every row."""

from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from benchmarks.common import TABLES, each, parser, retrain, show, shuffled

SEEDS = range(3)


def against_lightgbm(name, rows, seed):
    """Set a fifth of a table aside to score on, and give both the rest, or `rows` of it."""
    frame = shuffled(name, seed)
    test, table = frame.head(len(frame) // 5), frame.tail(-(len(frame) // 5)).iloc[:rows]
    features = frame.drop(columns=["y", "id"])
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude=["number", "bool"]), "category"))
    rival = LGBMClassifier(random_state=seed, verbose=-1).fit(features.loc[table.index], table["y"])
    probabilities = {
        "LightGBM": rival.predict_proba(features.loc[test.index])[:, 1],
        "churngate": retrain(table, target="y", id="id", seed=seed).model.score(test).probability,
    }
    briers = {model: np.mean((p - test["y"]) ** 2) for model, p in probabilities.items()}
    return {"table": name, "rows": "all" if rows is None else str(rows)} | briers


def promotions(name, rows, seed):
    """Retrain on `rows` rows, against a champion that saw half of them."""
    frame, settings = shuffled(name, seed).head(rows), {"target": "y", "id": "id", "seed": seed}
    verdict = retrain(frame, retrain(frame.head(rows // 2), **settings), **settings).verdict
    return {
        "rows": rows,
        "first model promoted": retrain(frame, **settings).verdict.outcome == "promoted",
        "retrain promoted": verdict.outcome == "promoted",
        "retrain changes decisions": verdict.churn["churn"] > 0,
        "churn": verdict.churn["churn"],
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    briers = pd.DataFrame(each(against_lightgbm, product((*TABLES, "german"), (None, 3000), SEEDS)))
    briers = briers.groupby(["rows", "table"], sort=False).mean().eval("ratio = churngate / LightGBM").reset_index()
    small = pd.DataFrame(each(promotions, product(TABLES, (1000, 3000), SEEDS)))
    tables = {
        "Brier score": briers,
        "mean ratio": briers.groupby("rows", as_index=False)["ratio"].mean(),
        "small tables": small.groupby("rows", as_index=False).mean(),
    }
    show(tables, options.json)
