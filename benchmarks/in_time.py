"""Rows in time order: how much of a plain retrain's gain in wrong decisions a budget keeps, and whether it holds."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import STREAM_SETTINGS, STREAMS, SharedFits, by_side, each, in_time, parser, show
from churngate.config import Settings
from churngate.report.backtest_charts import decisions_figure
from churngate.workflows.backtest import backtest

# Each is a seed and a number of periods. The rules were tuned on others: docs/benchmarks.md says which.
RUNS = ("23:10",)
# What churngate knows of the rows that it scores.
KNOWS = ("nothing", "ledger", "population")
# A share of a smaller gain than one point of error is mostly noise.
SMALLEST_GAIN = 0.01


class Watcher:
    """Keeps, for each budget, the held rows, and the flips of the retrains that needed the budget."""

    def __init__(self, budgets):
        self.champions, self.held, self.needed = {}, {one: [] for one in budgets}, {one: [] for one in budgets}

    def __call__(self, step):
        _, plain, *served = step.served
        for budget, ours in zip(self.held, served, strict=True):
            new = ours.predictions
            rows = {"y": step.rows.labels, "p": new.probability, "held as yes": new.decision}
            self.held[budget].append(pd.DataFrame(rows)[new.held])
            # The budget is needed where the plain retrain, put in the champion's place, would have broken it.
            if ours.result.outcome == "promoted":
                flips = self.champions[budget].score(step.rows.frame).differs_from(plain.predictions)
                if flips.mean() > budget:
                    self.needed[budget].append(ours.result.metrics["churn"])
            self.champions[budget] = ours.release.predictor


def figures(found, ours, needed):
    """Return one budget's row of the table."""
    never, plain, own = (found.mean(one, "error") for one in (*found.strategies[:2], ours))
    outcomes, budget = [result.outcome for result in ours.results[1:]], ours.max_churn
    return {
        "error: never": never,
        "error: plain": plain,
        "error: churngate": own,
        "gain kept": (never - own) / (never - plain) if never - plain >= SMALLEST_GAIN else np.nan,
        "Brier gain kept": found.gain_kept(ours),
        "retrains": len(outcomes),
        "promoted": outcomes.count("promoted"),
        "refused": outcomes.count("invalid_data"),
        "surprised": sum(check.name == "surprise" for result in ours.results for check in result.checks),
        "over: plain": found.strategies[1].periods_over(budget),
        "over: churngate": ours.periods_over(budget),
        "most flips": max(ours.series("churn")[1:]),
        "spent": np.mean(needed) / budget if needed else np.nan,
    }


def replay(name, run, budgets, picture):
    """Backtest a stream in each way. They make each fit once between them."""
    seed, periods = map(int, run.split(":"))
    frame, rows, held = in_time(name, seed), [], []
    settings = Settings(target="y", time="t", seed=seed, **STREAM_SETTINGS.get(name, {}))
    with SharedFits().get().fits() as submit:
        for knows in KNOWS:
            watcher, own = Watcher(budgets), settings.model_copy(update={"record": knows == "ledger"})
            given = knows == "population"
            found = backtest(frame, own, budgets, periods, with_population=given, watch=watcher, submit=submit)
            if picture and (name, knows) == ("hotel", "ledger"):
                picture.write_bytes(decisions_figure(found))
            for budget, ours in zip(budgets, found.strategies[2:], strict=True):
                case = {"stream": name, "run": run, "budget": budget, "knows": knows}
                rows.append(case | figures(found, ours, watcher.needed[budget]))
                held.append(pd.concat(watcher.held[budget]).assign(**case))
    return pd.DataFrame(rows), pd.concat(held)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("streams", nargs="*", default=STREAMS, help="default: all")
    arguments.add_argument("--runs", nargs="+", default=RUNS, metavar="SEED:PERIODS")
    arguments.add_argument("--budgets", nargs="+", type=float, default=[0.025], metavar="SHARE")
    arguments.add_argument("--picture", type=Path, metavar="FILE.png", help="draw Hotel, with the ledger")
    options = arguments.parse_args()
    cases = product(options.streams, options.runs, [sorted(set(options.budgets))], [options.picture])
    rows, held = map(pd.concat, zip(*each(replay, cases), strict=True))
    counts = ["retrains", "promoted", "refused", "surprised", "over: plain", "over: churngate"]
    tables = {
        "next period": rows.sort_values(["budget", "knows"], kind="stable"),
        "all streams": rows.groupby(["budget", "knows"])[counts].sum().reset_index(),
        "held rows in the next period": by_side(held.query("knows == 'nothing'"), "stream"),
    }
    show(tables, options.json)
