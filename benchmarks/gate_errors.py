"""The gate's own error rates: how often a check passes a model just outside its limit, and a perfect one."""

from itertools import product

import pandas as pd

from benchmarks.common import each, parser, retrain, show
from benchmarks.generated import few_distinct_rows, noise
from benchmarks.monotone_errors import monotone_errors
from benchmarks.segment_errors import segment_errors
from benchmarks.simulation import JUST, World, band_trials, pass_rates


def simulate(rows, rate, repeats, trials):
    world = World(rows, rate, repeats)
    churn = band_trials(world, trials)["true churn"]
    rates = pass_rates(world, trials)
    rates |= {"band": (churn > JUST * 0.025).sum() / trials, "band, over at all": (churn > 0.025).sum() / trials}
    return {"rows": rows, "positives": rate, "rows an id": repeats} | rates


def repeated_rows(seed):
    """Retrain on 72 different rows, where the true churn can be added up."""
    table, cells = few_distinct_rows(20_000, seed)
    first = retrain(table.head(5000), target="y")
    second = retrain(table, first, target="y")
    check = second.verdict.checks[0]
    churn = cells["share"][first.model.score(cells).decision != second.model.score(cells).decision].sum()
    return {
        "bound misses": churn > check.bound,
        "wrong passes": check.status == "pass" and churn > check.limit,
        "promoted": second.verdict.outcome == "promoted",
    }


def pure_noise(seed):
    promoted = retrain(noise(7000, seed), target="y").verdict.outcome == "promoted"
    return {"wrong passes": promoted, "promoted": promoted}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=2000, help="simulated gate splits for each case")
    arguments.add_argument("--tables", type=int, default=100, help="generated tables for each case")
    options = arguments.parse_args()
    worlds = product((200, 1_400, 10_000), [(0.25, 1), (0.03, 1), (0.25, 5)])
    simulated = each(simulate, [(rows, *kind, options.trials) for rows, kind in worlds])
    whole = [
        {"case": case.__name__} | pd.DataFrame(each(case, product(range(options.tables)))).mean().to_dict()
        for case in (repeated_rows, pure_noise)
    ]
    tables = {"share of trials that pass": pd.DataFrame(simulated), "whole retrains": pd.DataFrame(whole)}
    tables["segment_ratio at its floor"] = segment_errors(options.trials)
    tables["monotone, on a model that is not"] = monotone_errors(options.trials // 10)
    show(tables, options.json)
