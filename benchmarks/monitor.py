"""`monitor` on six tables: its false alarms on unchanged rows, and its expected results against the real ones."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import rankdata

from benchmarks.common import TABLES, parser, retrain, show, shuffled
from churngate.config import Settings
from churngate.metrics.weights import RowWeights
from churngate.monitoring.health import examine
from churngate.monitoring.performance import outcomes

OPTIONS = Settings(name="benchmark")
SIZES = (10, 30, 100, 300, 1000)
# An offer costs 30, and saves a positive row's value of 100.
MONEY = {"value": "100", "offer_cost": 30}
# True log odds, as a slope and a factor on the odds, for big batches. The last alone should be a breach.
TILTS = {"odds x 1.15": (1, 1.15), "odds / 1.15": (1, 1 / 1.15), "slope 0.9": (0.9, 1), "odds x 1.5": (1, 1.5)}
BIG = 100_000
# The column along which rows are shifted, and weighted.
SHIFTED = {
    "adult": "age",
    "telco": "tenure",
    "bank": "age",
    "credit": "LIMIT_BAL",
    "shoppers": "ProductRelated",
    "magic": "x8",
}


def check(run, rows):
    return examine(run.model, run.release.profile, rows, OPTIONS, 1)


def ranks(name, rows):
    return rankdata(rows[SHIFTED[name]]) / len(rows)


def weightings(name, table, fresh, rng):
    """Yield for each weighting a table, its settings, and a pool of the rows that its model would serve."""
    yield "none", table, {}, fresh
    rarer = int(table["y"].mean() < 0.5)
    sampled = table[(table["y"] == rarer) | (rng.random(len(table)) < 0.15)]
    yield "prior", sampled, {"prior": table["y"].mean()}, fresh

    def surveyed(rows):
        chance = 0.1 + 0.9 * ranks(name, rows) ** 2
        return rows.assign(w=1 / chance)[rng.random(len(rows)) < chance]

    survey = surveyed(table)
    yield "weight, rows without it", survey, {"weight": "w"}, fresh
    yield "weight, rows with it", survey, {"weight": "w"}, surveyed(fresh)
    # The newest 30% of the table, like all that follows it, has only the upper half of one column.
    cut, middle = int(0.7 * len(table)), table[SHIFTED[name]].median()
    timed = table[(np.arange(len(table)) < cut) | (table[SHIFTED[name]] > middle)]
    timed = pd.concat([timed.head(3 * (len(timed) - cut)), timed.iloc[cut:]]).drop_duplicates("id")
    upper = fresh[fresh[SHIFTED[name]] > middle]
    yield "time", timed.assign(t=np.arange(len(timed))), {"time": "t"}, upper
    yield (
        "population",
        table,
        {"population": upper.head(len(upper) // 3).drop(columns="y")},
        upper.iloc[len(upper) // 3 :],
    )


def false_alarms(run, pool, rng, draws):
    """Yield whether samples of each size breach: by drift, and by calibration."""
    for size in (size for size in SIZES if size <= len(pool)):
        for _ in range(draws):
            health = check(run, pool.sample(size, random_state=rng))
            drifted = any(drift.breach for drift in (health.scores, *health.features))
            yield {"rows": size, "drift": drifted, "calibration": health.calibration.status == "fail"}


def estimates(name, run, fresh, rng):
    """Yield the results expected of rows without their labels, beside a count of the real ones."""
    shifted = fresh[rng.random(len(fresh)) < ranks(name, fresh) ** 2]
    # Half of the rows get the label of another row, which changes no column.
    changed = fresh.assign(y=fresh["y"].where(rng.random(len(fresh)) > 0.5, rng.permutation(fresh["y"])))
    for shift, rows in {"none": fresh, "covariate": shifted, "relation": changed}.items():
        blind, yes, y = check(run, rows.drop(columns="y")), run.model.score(rows).decision, rows["y"].to_numpy()
        real = {"error": (yes != y).mean(), "precision": y[yes].mean(), "recall": yes[y == 1].mean()}
        real["profit a row"] = (100 * y[yes] - 30).sum() / len(rows)
        expected = blind.expected | {"profit a row": blind.expected["profit"] / len(rows)}
        found = {"shift": shift, "table": name, "rows": len(rows), "breach, no labels": bool(blind.breaches)}
        found["calibration fails"] = check(run, rows).calibration.status == "fail"
        for key, value in real.items():
            gap = expected[key] - value
            found |= {key: value, f"gap: {key}": abs(gap)}
        yield found


def tilted(run, fresh, rng):
    """Yield whether calibration fails on a big batch whose labels are drawn a little off the probabilities."""
    at = rng.integers(len(fresh), size=BIG)
    rows, served = run.model.read(fresh).take(at), run.model.score(fresh).take(at)
    middle = logit(served.calibrated.mean())
    for tilt, (slope, factor) in TILTS.items():
        truth = expit(middle + slope * (logit(served.calibrated) - middle) + np.log(factor))
        labels = (rng.random(BIG) < truth).astype(float)
        found = outcomes(run.model.policy, rows, served, labels, RowWeights.uniform(BIG), BIG)
        yield {"tilt": tilt, "calibration fails": found.calibration.status == "fail"}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=1)
    arguments.add_argument("--draws", type=int, default=20)
    arguments.add_argument("--tables", nargs="+", default=TABLES)
    options, alarms, gaps, tilts = arguments.parse_args(), [], [], []
    for name in options.tables:
        frame, rng = shuffled(name, options.seed).head(16_000), np.random.default_rng(options.seed)
        table, fresh = frame.head(len(frame) // 2), frame.tail(len(frame) // 2)
        for weighting, rows, settings, pool in weightings(name, table, fresh, rng):
            run = retrain(rows, target="y", id="id", **MONEY, **settings)
            alarms += [found | {"weighting": weighting} for found in false_alarms(run, pool, rng, options.draws)]
            gaps += estimates(name, run, fresh, rng) if weighting == "none" else []
            tilts += tilted(run, fresh, np.random.default_rng(options.seed)) if weighting == "none" else []
    alarms, gaps = pd.DataFrame(alarms), pd.DataFrame(gaps)
    counted = {"checks": ("drift", "size"), "drift": ("drift", "sum"), "calibration": ("calibration", "sum")}
    found = {
        f"false alarms by {key}": alarms.groupby(key, sort=False).agg(**counted).reset_index()
        for key in ("weighting", "rows")
    }
    found |= {"estimates": gaps, "means": gaps.drop(columns="table").groupby("shift", sort=False).mean().reset_index()}
    found["big batches"] = pd.DataFrame(tilts).groupby("tilt", sort=False).sum().reset_index()
    show(found, options.json)
