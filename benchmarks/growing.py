"""A table that grows and drifts, with no time column: does the budget hold in the period after each retrain?"""

from itertools import pairwise, product

import numpy as np
import pandas as pd

from benchmarks.common import STREAM_SETTINGS, STREAMS, SharedFits, each, in_time, parser, retrain, show
from churngate.errors import DataError

BUDGETS = (0.01, 0.025)


def replay(name, run):
    """The first 30% of rows train a model, which serves whatever the gate says. Later ones must be promoted."""
    seed, periods = map(int, run.split(":"))
    frame = in_time(name, seed).dropna(subset="y").drop(columns="t")
    settings = {"target": "y", "id": STREAM_SETTINGS.get(name, {}).get("id"), "seed": seed}
    edges, champions, found = np.linspace(0.3 * len(frame), len(frame), periods + 1).astype(int), {}, []
    for start, end in pairwise(edges):
        fits, coming = SharedFits(), frame.iloc[start:end]
        for budget in BUDGETS:
            champion = champions.get(budget)
            try:
                new = retrain(frame.head(start), champion, runtime=fits, max_churn=budget, **settings)
            except DataError:
                new = None
            promoted = bool(new) and new.verdict.outcome == "promoted"
            if champion:
                old = champion.model.score(coming)
                flips = new.model.score(coming).differs_from(old).mean() if promoted else 0.0
                found.append({"stream": name, "budget": budget, "promoted": promoted, "spent": flips / budget})
            if promoted or not champion:
                champions[budget] = new
    return pd.DataFrame(found)


def summary(periods):
    promoted = periods[periods["promoted"]]["spent"]
    counts = {"retrains": len(periods), "promoted": len(promoted), "over budget": (promoted > 1).sum()}
    return counts | {"spent": promoted.mean(), "worst": promoted.max()}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("streams", nargs="*", default=STREAMS, help="default: all")
    arguments.add_argument("--runs", nargs="+", default=["21:9"], metavar="SEED:PERIODS")
    options = arguments.parse_args()
    periods = pd.concat(each(replay, product(options.streams, options.runs)))
    groups = [*periods.groupby("stream", sort=False), ("all", periods)]
    show({"next period": pd.DataFrame([{"stream": name} | summary(own) for name, own in groups])}, options.json)
