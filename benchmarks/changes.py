"""Steady decisions: how many changes `max_changes` prevents in a backtest of a panel, and what that costs."""

import pandas as pd

from benchmarks.common import data_file, parser, show
from benchmarks.generated import snapshots
from churngate.backtesting.panel import Recurrence, Scorings
from churngate.config import Settings
from churngate.model.steadiness import Steadiness
from churngate.pipeline import steps
from churngate.workflows.backtest import backtest

RETAIL = {"target": "lapsed", "time": "date", "id": "customer", "label_delay": "56d"}
GENERATED = {"target": "y", "time": "t", "id": "customer", "model": "linear"}


def sweep(name, frame, settings, budgets):
    """Retrain once, and serve the same periods under each budget. The first period has nothing to be held to."""
    replayed, recurrence = [], Recurrence.of(steps.read(frame, settings))
    backtest(frame, settings, watch=replayed.append)
    for budget in budgets:
        scorings = Scorings(recurrence, Steadiness(budget), None)
        periods = pd.DataFrame([scorings.serve(step.served[2], step.rows).result.metrics for step in replayed])[1:]
        rows = [len(step.rows.labels) for step in replayed[1:]]
        means = periods[["churn", "changes", "error"]].mul(rows, axis=0).sum() / sum(rows)
        yield {"panel": name, "max_changes": budget, **means, "most changes": periods["changes"].max()}


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    retail = pd.read_csv(data_file("online_retail/snapshots.csv.gz"))
    rows = [
        *sweep("Online Retail", retail, Settings(**RETAIL), [None, 0.04, 0.03, 0.02, 0.01]),
        *sweep("generated, fast-moving", snapshots(3000, 14, 1, memory=0.7), Settings(**GENERATED), [None, 0.1, 0.03]),
    ]
    show({"steady decisions": pd.DataFrame(rows).rename(columns={"churn": "flips"})}, options.json)
