"""Made-up tables whose truth is known."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

_LEVELS = {"plan": "abc", "region": "nsew", "channel": "xyz", "tier": "pq"}


def noise(rows, seed):
    """Return a table whose labels have nothing to do with its features."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x").assign(y=(rng.random(rows) < 0.3) * 1)


def few_distinct_rows(rows, seed):
    """Return a table of four categories and no id, and its 72 different rows, each with its true `share`."""
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(product(*_LEVELS.values()), columns=list(_LEVELS))
    share, truth = rng.dirichlet(np.full(len(cells), 2.0)), expit(rng.normal(-0.3, 0.9, len(cells)))
    drawn = rng.choice(len(cells), rows, p=share)
    table = cells.iloc[drawn].assign(y=(rng.random(rows) < truth[drawn]) * 1)
    return table.reset_index(drop=True), cells.assign(share=share)
