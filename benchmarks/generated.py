"""Made-up tables whose truth is known."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

DRIFTS = ("none", "gradual", "sudden", "seasonal")
# Each change of one column's effect, and that column.
CHANGES = {"a slope grows": "x1", "a slope reverses": "x2", "a category shifts": "plan"}
_LEVELS = {"plan": "abc", "region": "nsew", "channel": "xyz", "tier": "pq"}


def noise(rows, seed):
    """Return a table whose labels have nothing to do with its features."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x").assign(y=(rng.random(rows) < 0.3) * 1)


def with_twin(rows, seed=0):
    """Return labels that follow the small difference of two columns, which a linear model's default penalty hides."""
    rng = np.random.default_rng(seed)
    shared, signal, other = rng.normal(size=(3, rows))
    labels = (rng.random(rows) < expit(2 * signal + shared)) * 1
    return pd.DataFrame({"a": shared, "b": shared + 0.02 * signal, "c": other, "y": labels})


def few_distinct_rows(rows, seed):
    """Return a table of four categories and no id, and its 72 different rows, each with its true `share`."""
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(product(*_LEVELS.values()), columns=list(_LEVELS))
    share, truth = rng.dirichlet(np.full(len(cells), 2.0)), expit(rng.normal(-0.3, 0.9, len(cells)))
    drawn = rng.choice(len(cells), rows, p=share)
    table = cells.iloc[drawn].assign(y=(rng.random(rows) < truth[drawn]) * 1)
    return table.reset_index(drop=True), cells.assign(share=share)


def changed_effect(change, rows, seed):
    """Return ten columns and a label, after one of the `CHANGES` or with None before it. Three columns are noise."""
    rng = np.random.default_rng(seed)
    x, plan = rng.normal(size=(8, rows)).round(3), rng.choice(["basic", "plus", "premium"], rows)
    odds = x[0] + 0.4 * x[1] + 0.5 * x[2] + 0.5 * x[3] * x[4] + np.sin(2 * x[5]) + 0.5 * (plan == "basic") - 0.8
    odds += {
        None: 0,
        "a slope grows": 0.8 * x[1],
        "a slope reverses": -x[2],
        "a category shifts": 1.5 * (plan == "plus"),
    }[change]
    others = {"plan": plan, "region": rng.choice(list("nsew"), rows), "y": (rng.random(rows) < expit(odds)) * 1}
    return pd.DataFrame(x.T).add_prefix("x").assign(**others)


def stream(drift, rows, seed):
    """Return customers in the order of `t`, while what makes them leave turns from one set of effects to another.

    It turns by up to 60 degrees: evenly, at once after 55% of the rows, or to and fro in three seasons. The base rate
    and the customers' visits move with it.
    """
    rng, time = np.random.default_rng(seed), np.arange(rows) / rows
    turn = {"none": 0 * time, "gradual": time, "sudden": 1.0 * (time > 0.55), "seasonal": np.sin(6 * np.pi * time) / 2}
    z, angle = rng.normal(size=(6, rows)), np.radians(60) * turn[drift]
    plan, region = rng.choice(3, rows, p=[0.55, 0.3, 0.15]), rng.choice(5, rows, p=[0.4, 0.2, 0.2, 0.1, 0.1])
    signals = np.column_stack([*z, z[0] * z[1], np.sin(2 * z[2]), 2.0 * (plan == 0) - 1, region / 1.5 - 1])
    effects = np.linalg.qr(rng.normal(size=(signals.shape[1], 2)))[0]
    odds = 1.8 * (signals @ effects * np.column_stack([np.cos(angle), np.sin(angle)])).sum(axis=1) - 1.2 + angle / 2
    columns = {
        "t": np.arange(rows),
        "age": (45 + 9 * z[0]).round(),
        "income": np.exp(10.5 + z[1] / 2).round(-1),
        "months": np.exp(2.5 + 0.7 * z[2]).round(),
        "visits": np.exp(1.2 + z[3] / 2 + angle / 4).round(),
        "rating": (650 + 60 * z[4]).round(),
        "balance": (300 + 900 * z[5]).round(2),
        "plan": np.array(["basic", "plus", "premium"])[plan],
        "region": np.array(["north", "east", "south", "west", "abroad"])[region],
        "y": (rng.random(rows) < expit(odds)) * 1,
    }
    return pd.DataFrame(columns)


def snapshots(customers, times, seed, memory=0.9):
    """Return monthly snapshots of customers whose data moves, and of whom a tenth are absent each time.

    `memory` is the correlation of a customer's data from one month to the next. What makes them leave drifts too.
    """
    rng, frames = np.random.default_rng(seed), []
    z = rng.normal(size=(3, customers))
    for month, date in enumerate(pd.date_range("2024-01-01", periods=times, freq="MS")):
        z = memory * z + (1 - memory**2) ** 0.5 * rng.normal(size=z.shape)
        odds = 1.5 * (np.cos(month / 12) * z[0] + np.sin(month / 12) * z[1]) - 0.5 * z[2] - 0.5
        columns = {
            "customer": [f"c{number}" for number in range(customers)],
            "t": f"{date:%Y-%m-%d}",
            "idle": (30 + 8 * z[0]).round(1),
            "tickets": (5 + z[1]).round(2),
            "spend": (100 + 20 * z[2]).round(2),
            "y": (rng.random(customers) < expit(odds)) * 1,
        }
        frames.append(pd.DataFrame(columns)[rng.random(customers) < 0.9])
    return pd.concat(frames, ignore_index=True)
