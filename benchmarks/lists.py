"""Lists and bands on six tables: one retrain through the gate, measured on a fifth of the rows that no run reads."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import POLICIES, TABLES, SharedFits, each, moved, parser, retrain, show, shuffled
from churngate.model.policies.ties import tie_order


def one_case(name, seed):
    frame = shuffled(name, seed)
    fresh, frame = frame.head(len(frame) // 5), frame.tail(-(len(frame) // 5))
    fresh, runtime, rows = fresh.iloc[tie_order(fresh, "id")], SharedFits(), []
    for policy, (settings, budget) in POLICIES.items():
        if policy == "threshold":
            continue
        options = {"target": "y", "id": "id", "seed": seed, "runtime": runtime, **settings}
        population = fresh.drop(columns="y") if "population" in policy else None
        champion = retrain(frame.head(len(frame) // 2), **options)
        run = retrain(frame, champion, population=population, **options)
        promoted = run.verdict.outcome == "promoted"
        old, plain, ours = (
            m.score(fresh) for m in (champion.model, run.baseline, (run if promoted else champion).model)
        )
        row = {"policy": policy, "table": name, "promoted": promoted}
        row |= {"within budget": moved(policy, old, ours) <= budget}
        row |= {"candidate within budget": moved(policy, old, run.model.score(fresh)) <= budget}
        for who, served in {"plain": plain, "churngate": ours}.items():
            row[f"moved: {who}"] = moved(policy, old, served)
            row[f"precision: {who}"] = fresh["y"][served.decision].mean() if "list" in policy else np.nan
            row[f"Brier: {who}"] = np.mean((served.probability - fresh["y"]) ** 2)
        rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = arguments.parse_args()
    found = pd.concat(each(one_case, product(TABLES, options.seeds)))
    means = {
        "by table": found.groupby(["policy", "table"], sort=False).mean().reset_index(),
        "all": found.drop(columns="table").groupby("policy", sort=False).mean().reset_index(),
    }
    show(means, options.json)
