"""One group's labels corrupted in the new rows: how often that is a surprise, and how often sound rows are one."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import STREAM_SETTINGS, STREAMS, TABLES, each, in_time, parser, retrain, show, shuffled
from benchmarks.generated import DRIFTS, stream
from churngate.config import Settings
from churngate.data.splitting.keys import row_keys
from churngate.data.splitting.splits import divide
from churngate.errors import DataError
from churngate.findings.surprises import find_surprises
from churngate.pipeline import steps

CORRUPTIONS = {"all to 1": lambda y: y * 0 + 1, "all to 0": lambda y: y * 0, "inverted": lambda y: 1 - y}
# The new rows, as shares of the table; or with snapshots, in months.
PERIODS, MONTHS = (0.04, 0.07, 0.13), (1, 1, 2)
CUSTOMERS = 1_500
SMALLEST_SHARE, LARGEST_SHARE, FEWEST_ROWS = 0.05, 0.4, 50


def tables(kind, name, seed, rng):
    """Return the champion's table, three longer ones, and the settings."""
    if kind == "snapshots":
        rows = np.arange(12 * CUSTOMERS)
        frame = stream(name, len(rows), seed).assign(t=rows // CUSTOMERS, id=rows % CUSTOMERS)
        cut = rng.integers(4, 11) * CUSTOMERS
        ends, settings = [cut + months * CUSTOMERS for months in MONTHS], {"time": "t", "id": "id"}
    else:
        frame = in_time(name, seed).dropna(subset="y") if kind == "in time" else shuffled(name, seed)
        cut, *ends = ((rng.uniform(0.4, 0.85) + np.array([0, *PERIODS])) * len(frame)).astype(int)
        settings = {"id": "id"}
        if kind == "in time":
            cut, *ends = frame["t"].searchsorted(frame["t"].iloc[[cut, *ends]], side="right")
            settings = {"time": "t"} | STREAM_SETTINGS.get(name, {})
    return frame.iloc[:cut], [frame.iloc[:end] for end in ends], settings | {"target": "y"}


def pick_group(rows, names, is_category, rng):
    """Return a column, and the rows in one of its categories or ranges; or None if none has a fitting size."""
    names = [name for name in names if pd.api.types.is_numeric_dtype(rows[name]) != is_category]
    for _ in range(50 if names and len(rows) else 0):
        cells = rows[name := rng.choice(names)]
        if is_category:
            inside = cells == rng.choice(cells.unique())
        else:
            start = rng.uniform(0, 1 - (share := rng.uniform(SMALLEST_SHARE, LARGEST_SHARE)))
            inside = cells.astype(float).between(*cells.astype(float).quantile([start, start + share]))
        if SMALLEST_SHARE <= inside.mean() <= LARGEST_SHARE and inside.sum() >= FEWEST_ROWS:
            return name, rows.index[inside]
    return None


def outcome(table, champion, settings):
    try:
        return retrain(table, champion, **settings).verdict.outcome
    except DataError:
        return "refused"


def trials(kind, name, seed, is_whole):
    """Fit one champion, and put each longer table through the rule: sound, and then with two groups corrupted.

    If `is_whole`, one of those tables also goes through whole retrains.
    """
    rng, found = np.random.default_rng([seed, *f"{kind}{name}".encode()]), []
    old, longer, settings = tables(kind, name, seed, rng)
    champion = retrain(old, **settings)
    names, learnt = [column.name for column in champion.dataset.features], champion.dataset.frame.index
    for number, (table, corruption) in enumerate(zip(longer, rng.permutation(list(CORRUPTIONS)), strict=True)):
        dataset = steps.read(table, Settings(**settings), champion.numbered(1))
        labelled = table.iloc[: len(dataset.labels)]
        assert (labelled["y"] == dataset.labels).all()
        new, keys = labelled.iloc[len(learnt) :], row_keys(dataset)
        groups = filter(None, (pick_group(new, names, is_category, rng) for is_category in (True, False)))
        # The same month again would be no further trial of sound rows.
        sound = [] if number and len(table) == len(longer[number - 1]) else [(None, [])]
        for column, at in [*sound, *groups]:
            labels = table["y"].mask(table.index.isin(at), CORRUPTIONS[corruption](table["y"]))
            changed = replace(dataset, labels=labels.to_numpy(float)[: len(labelled)])
            surprises = find_surprises(changed, keys, divide(changed, keys, None).gate, champion.release.profile)
            row = {"kind": kind, "table": name, "seed": seed, "labels": corruption if column else "sound"}
            row |= {"new rows": len(new), "group": len(at), "changed": (labels != table["y"]).sum()}
            row["surprise"] = bool(surprises)
            row["named"] = any(part.column.name == column for one in surprises for part in one.conditions)
            if is_whole and number == 1 - (kind == "snapshots"):
                row["outcome"] = outcome(table.assign(y=labels), champion, settings)
            found.append(row)
    return found


def rates(found, key):
    summary = {"trials": ("surprise", "size"), "surprises": ("surprise", "sum"), "rate": ("surprise", "mean")}
    return found.groupby(key, observed=True).agg(**summary, named=("named", "sum")).reset_index()


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="the rule was tuned on seed 0")
    arguments.add_argument("--whole", nargs="*", default=["gradual", "retail", "telco"], help="tables to retrain on")
    options = arguments.parse_args()
    sources = [*product(["in time"], STREAMS), *product(["snapshots"], DRIFTS), *product(["no time"], TABLES)]
    cases = [
        (kind, name, seed, name in options.whole and seed == options.seeds[0])
        for (kind, name), seed in product(sources, options.seeds)
    ]
    found = pd.DataFrame([row for rows in each(trials, cases) for row in rows])
    found["is sound"] = sound = found["labels"] == "sound"
    corrupted = found[~sound].assign(changed=pd.cut(found["changed"], [0, 25, 50, 100, np.inf], right=False))
    results = {
        "in all": rates(found, "is sound"),
        "by kind": rates(found, ["is sound", "kind"]),
        "by corruption": rates(corrupted, "labels"),
        "by labels changed": rates(corrupted, "changed").astype({"changed": str}),
        "sizes": found[~sound][["new rows", "group"]].describe().reset_index(),
        "wrong": found[found["surprise"] == sound],
    }
    show(results | ({"whole retrains": found.dropna(subset="outcome")} if "outcome" in found else {}), options.json)
