"""A table's ids against the ledger: which scoring came before it, and who has gone since."""

import numpy as np
import pandas as pd

from churngate.data.splitting.keys import Keys
from churngate.ledger.ledger import Ledger
from churngate.model.reading.cells import Floats


def time_of_last_scoring(last_times: Floats) -> float:
    """Return the time at which most of the returning ids were last scored, from each id's own, which may be NaN.

    A few rows that were scored in between, or another region's table, are thus not taken for the last scoring. Where
    no time has most of them, it is minus infinity, and each id is compared with its own last entry.

    >>> time_of_last_scoring(np.array([1, 2, 2, 2, 3, np.nan])), time_of_last_scoring(np.array([1.0, 2, 3]))
    (2.0, -inf)
    """
    if not len(known := last_times[~np.isnan(last_times)]):
        return -np.inf
    median = float(np.quantile(known, 0.5, method="higher"))
    return median if np.mean(known == median) >= 0.5 else -np.inf


def departed(ledger: Ledger, time: float, keys: Keys, *columns: str) -> pd.DataFrame:
    """Return the entries with a yes at a time whose ids are not among `keys`."""
    entries = ledger.read(["key", "decision", *columns], time, time)
    entries = entries[entries["decision"]]
    return entries[~entries["key"].isin(keys)]
