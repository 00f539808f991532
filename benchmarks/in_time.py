"""Rows in time order: `churngate backtest` on two public tables and four generated streams, at a budget of 2.5%."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import STREAMS, by_side, each, in_time, parser, show
from churngate.config import Settings
from churngate.workflows.backtest import backtest

BUDGET = 0.025
# Each is a seed and a number of periods. The rules were tuned on others: docs/benchmarks.md says which.
RUNS = ("1:7", "2:14")


def replay(name, run, with_population):
    seed, periods = map(int, run.split(":"))
    held, needed = [], []

    def watch(step):
        ours = step.served[2]
        rows = {"y": step.rows.labels, "p": ours.predictions.probability, "held as yes": ours.predictions.decision}
        held.append(pd.DataFrame(rows)[ours.predictions.held])
        # The budget is needed where the plain retrain, put in the champion's place, would have broken it.
        if watch.champion and ours.result.outcome == "promoted":
            flips = watch.champion.score(step.rows.frame).decision != step.served[1].predictions.decision
            needed.extend([ours.result.metrics["churn"] / BUDGET] * int(flips.mean() > BUDGET))
        watch.champion = ours.release.predictor

    watch.champion = None
    settings = Settings(target="y", time="t", seed=seed)
    found = backtest(in_time(name, seed), settings, [BUDGET], periods, with_population=with_population, watch=watch)
    never, plain, ours = found.strategies
    outcomes = [result.outcome for result in ours.results[1:]]
    case = {"stream": name, "run": run, "population": with_population}
    return case | {
        "never": found.mean(never, "brier"),
        "plain": found.mean(plain, "brier"),
        "churngate": found.mean(ours, "brier"),
        "gain kept": found.gain_kept(ours),
        "error: never": found.mean(never, "error"),
        "error: plain": found.mean(plain, "error"),
        "error: churngate": found.mean(ours, "error"),
        "retrains": len(outcomes),
        "promoted": outcomes.count("promoted"),
        "refused": outcomes.count("invalid_data"),
        "over: plain": plain.periods_over(BUDGET),
        "over: churngate": ours.periods_over(BUDGET),
        "spent": np.mean(needed) if needed else np.nan,
    }, pd.concat(held).assign(**case)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("streams", nargs="*", default=STREAMS, help="default: all")
    arguments.add_argument("--runs", nargs="+", default=RUNS, metavar="SEED:PERIODS")
    options = arguments.parse_args()
    cases = [(name, run, given) for given, name, run in product((False, True), options.streams, options.runs)]
    rows, held = zip(*each(replay, cases), strict=True)
    calibration = by_side(pd.concat(held).query("not population"), "stream")
    show({"next period": pd.DataFrame(rows), "held rows in the next period": calibration}, options.json)
