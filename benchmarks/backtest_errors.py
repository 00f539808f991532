"""How often a backtest's interval covers the true gain, and what it recommends, on made-up decisions."""

from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import each, parser, show
from churngate.backtesting.intervals import Decided, pooled_gain
from churngate.backtesting.recommendation import NEVER, PLAIN, recommend
from churngate.metrics.gain import row_gains
from churngate.metrics.weights import RowWeights
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.policy import Amount
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import Predictions
from churngate.model.reading.columns import Column, Rows

VALUE = Column("value", "number")
POLICIES = {
    "error": ThresholdPolicy(),
    "precision": ListPolicy(share=0.1),
    "profit": ThresholdPolicy(value=Amount(1.0, VALUE), cost=Amount(40.0)),
}
# The share of a row's variance that its id keeps, a period's luck, and its correlation with the next one's.
LUCK = {
    "rows": (0.0, 0.0, 0.0),
    "ids": (0.9, 0.0, 0.0),
    "ids and periods": (0.9, 0.25, 0.0),
    "lasting periods": (0.0, 0.25, 0.5),
}
BUDGETS = (0.01, 0.025, 0.05)
# How much noisier the first model is than a retrain, and the share of the ids that each budget gives the retrain.
TRUTHS = {
    "no gain": (0.0, (0.25, 0.5, 1.0)),
    "a gain": (0.5, (0.25, 0.5, 1.0)),
    "a gain, all held": (0.5, (0.0, 0.0, 0.0)),
    "a loss": (-0.5, (0.25, 0.5, 1.0)),
}


def history(policy, luck, truth, rng, periods=10, rows=1000):
    """Return each period's decisions: by a first model, by a plain retrain, and under each budget."""
    (kept, spread, lasting), (stale, shares) = LUCK[luck], TRUTHS[truth]
    own, value, draw = rng.normal(size=(4, rows)), rng.lognormal(4.5, 1, rows), rng.random(rows)
    found, swing = [], rng.normal()
    for at in range(periods):
        if not kept:
            value, draw = rng.lognormal(4.5, 1, rows), rng.random(rows)
        risk, chance, *errors = kept**0.5 * own + (1 - kept) ** 0.5 * rng.normal(size=(4, rows))
        swing = lasting * swing + (1 - lasting**2) ** 0.5 * rng.normal()
        odds, worse = 1.5 * risk - 0.7, (stale / 2 + spread * swing) * (at > 0)
        never = expit(odds + 0.6 * np.exp(worse) * errors[0])
        plain = expit(odds + 0.6 * np.exp(-worse) * errors[1]) if at else never
        table, ids = Rows({VALUE: value}, rows), np.arange(rows, dtype=np.uint64) + (0 if kept else at * rows)
        served = [Predictions.of(policy, np.where(draw < share, plain, never), table) for share in (0, 1, *shares)]
        found.append(Decided(table, (1.7 * chance < odds) * 1.0, RowWeights.uniform(rows), ids, rows, served))
    return found


def trials(measure, luck, truth, count, seed, periods=10, rows=1000):
    """Return the share of histories whose interval covers the plain retrain's true gain, and that of each outcome."""
    policy, rng, found = POLICIES[measure], np.random.default_rng(seed), []
    for _ in range(count):
        past = history(policy, luck, truth, rng, periods, rows)
        gain, first = cache(partial(pooled_gain, policy, past)), past[0]
        level = row_gains(policy, first.rows, first.labels, first.weights, old=first.served[0], new=first.served[0]).old
        advice = recommend(BUDGETS, gain, level * (periods * rows if measure == "profit" else 1))
        found.append(vars(gain(NEVER, PLAIN)) | {"outcome": advice.outcome, "budget": advice.max_churn})
    table = pd.DataFrame(found)
    # With no gain the two models are alike by symmetry. Otherwise the mean of all the histories stands for the truth.
    true = 0.0 if truth == "no gain" else table["estimate"].mean()
    covered = ((table["low"] <= true) & (true <= table["high"])).mean()
    outcomes = table["outcome"].value_counts(normalize=True).to_dict()
    return {"covered": covered, **outcomes, "the largest budget": (table["budget"] == BUDGETS[-1]).mean()}


if __name__ == "__main__":
    arguments = parser(__doc__)
    for flag, default in {"--trials": 200, "--seed": 1, "--periods": 10, "--rows": 1000}.items():
        arguments.add_argument(flag, type=int, default=default)
    options = arguments.parse_args()
    cases = list(product(POLICIES, LUCK, TRUTHS))
    runs = [(*case, options.trials, [options.seed, at], options.periods, options.rows) for at, case in enumerate(cases)]
    index = pd.MultiIndex.from_tuples(cases, names=["measure", "luck", "truth"])
    table = pd.DataFrame(each(trials, runs), index).fillna(0)
    show({f"by {key}": table.groupby(key, sort=False).mean().reset_index() for key in index.names}, options.json)
