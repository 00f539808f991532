"""`churngate flips` on generated rows: does it name the one column whose effect has changed, and how quickly?"""

import timeit
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import parser, retrain, show
from benchmarks.generated import CHANGES, changed_effect
from churngate.explaining.flips import explain_flips


def one_case(change, seed):
    """Train a version on 20,000 rows before the change, and another on 20,000 after it."""
    old, new = (
        retrain(changed_effect(when, 20_000, [seed, at]), target="y").model for at, when in enumerate([None, change])
    )
    fresh = changed_effect(change, 100_000, [seed, 2])
    flips = np.flatnonzero(old.score(fresh).decision != new.score(fresh).decision)
    some = fresh.head(flips[999] + 1)
    table = explain_flips(old, new, some, held=False)[1]
    explaining, scoring = (
        min(timeit.repeat(call, number=1, repeat=3))
        for call in (lambda: explain_flips(old, new, some, held=False), lambda: new.predict(fresh))
    )
    return {
        "change": change,
        "flipped": len(flips) / len(fresh),
        "named first": np.mean(table["reason_1"] == CHANGES[change]),
        "1,000 explained / 100,000 scored": explaining / scoring,
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    found = pd.DataFrame([one_case(*case) for case in product(CHANGES, range(5))]).groupby("change", sort=False)
    show(
        {"mean": found.mean().reset_index(), "lowest": found.min().reset_index(), "highest": found.max().reset_index()},
        options.json,
    )
