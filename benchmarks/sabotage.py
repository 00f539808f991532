"""Broken data: how many sabotaged retrains are stopped, and how many sound ones are stopped as broken."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import STREAMS, TABLES, each, in_time, parser, retrain, show, shuffled
from churngate.errors import DataError
from churngate.gating.conclusion import numbered


def pick(rng, names, count=1):
    return [names[at] for at in rng.choice(len(names), count, replace=False)] if len(names) >= count else None


def sabotaged(rows, used, rng):
    """Yield the rows damaged in each way. Each column is drawn at random from those that the champion uses."""
    filled = [name for name in used if rows[name].notna().mean() > 0.5]
    categories = [name for name in filled if not pd.api.types.is_numeric_dtype(rows[name])]
    # A column of flags or of zeros has no unit to change.
    amounts = [name for name in filled if name not in categories and rows[name].nunique() > 10]
    yield "labels shuffled", "y", rows.assign(y=rng.permutation(rows["y"]))
    yield "labels inverted", "y", rows.assign(y=1 - rows["y"])
    (name,) = pick(rng, filled)
    yield "a column 70% lost", name, rows.assign(**{name: rows[name].mask(rng.random(len(rows)) < 0.7)})
    one, other = pick(rng, amounts, 2) or pick(rng, categories, 2)
    yield "two columns swapped", f"{one}, {other}", rows.assign(**{one: rows[other], other: rows[one]})
    (name,) = pick(rng, amounts)
    yield "a column rescaled", name, rows.assign(**{name: rows[name] * rng.choice([0.01, 12, 100])})
    for name in pick(rng, categories) or ():
        renamed = rows[name].replace(rows[name].mode()[0], "something new")
        yield "the main category renamed", name, rows.assign(**{name: renamed})


def outcome(table, champion, settings):
    try:
        verdict = numbered(retrain(table, champion, **settings).verdict, 2)
    except DataError:
        return "refused"
    return "advised" if verdict.stale_champion and verdict.outcome != "promoted" else verdict.outcome


def trials(name, is_timed, seed):
    """Train a champion on between 40% and 85% of a table. Add the next tenth of the table, sound and then damaged."""
    frame, rng = (in_time if is_timed else shuffled)(name, seed), np.random.default_rng([seed, *name.encode()])
    settings = {"target": "y"} | ({"time": "t"} if is_timed else {"id": "id"})
    cut = int(rng.uniform(0.4, 0.85) * len(frame))
    cut = int(frame["t"].searchsorted(frame["t"][cut])) if is_timed else cut
    old, new = frame.iloc[:cut], frame.iloc[cut : cut + len(frame) // 10]
    champion = retrain(old, **settings)
    used = [column.name for column in champion.dataset.features]
    return [
        {"table": name, "in time": is_timed, "seed": seed, "damage": damage, "column": column}
        | {"outcome": outcome(pd.concat([old, rows]), champion, settings)}
        for damage, column, rows in [("none", "", new), *sabotaged(new, used, rng)]
    ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="the rules were tuned on seed 0")
    options = arguments.parse_args()
    tables = [*product(STREAMS, [True]), *product(TABLES, [False])]
    cases = [(*table, seed) for table, seed in product(tables, options.seeds)]
    found = pd.DataFrame([row for rows in each(trials, cases) for row in rows])
    sound = found["damage"] == "none"
    wrong = (sound & (found["outcome"] == "refused")) | (~sound & found["outcome"].isin(["promoted", "advised"]))
    counts = pd.crosstab(found["damage"], found["outcome"]).reset_index()
    rates = {"sabotaged": (~sound).sum(), "stopped": 1 - wrong[~sound].mean()}
    rates |= {"sound": sound.sum(), "stopped as broken": wrong[sound].mean()}
    show({"outcomes": counts, "wrong outcomes": found[wrong], "rates": pd.DataFrame([rates])}, options.json)
