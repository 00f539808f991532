"""What `standalone` costs and keeps: the champion saw half the rows. A large table's other rows judge the result."""

import time

import numpy as np
import pandas as pd

from benchmarks.common import parser, retrain, show, shuffled

_MOST_ROWS = 15_000
CASES = (("telco", 0.025), ("shoppers", 0.025), ("adult", 0.025), ("credit", 0.02))


def one_case(name, budget, seed):
    frame, unseen = shuffled(name, seed), None
    if len(frame) > _MOST_ROWS:
        frame, unseen = frame.head(10_000), frame.iloc[10_000:]
    settings = {"target": "y", "id": "id", "max_churn": budget, "seed": seed}
    champion, start = retrain(frame.head(len(frame) // 2), **settings), time.process_time()
    run = retrain(frame, champion, method="standalone", **settings)
    found = {"table": name, "budget": budget, "CPU seconds": time.process_time() - start}
    rows = run.splits.gate.frame if unseen is None else unseen
    scored = {"champion": champion.model, "plain": run.baseline, "standalone": run.model}
    scored = {key: model.score(rows) for key, model in scored.items()}
    found |= {f"{key} flips": scored[key].differs_from(scored["champion"]).mean() for key in ("plain", "standalone")}
    found |= {f"{key} Brier": np.mean((one.probability - rows["y"].to_numpy()) ** 2) for key, one in scored.items()}
    return found | {"outcome": run.verdict.outcome}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=5)
    options = arguments.parse_args()
    show({"standalone": pd.DataFrame([one_case(*case, options.seed) for case in CASES])}, options.json)
