"""A version against the one before it, by Brier score on the same rows, and whether that calls for a rollback."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from churngate.auditing.results import shows_enough
from churngate.gating.checks.quality import QUALITY_MARGIN
from churngate.metrics.weights import RowWeights

Result = Literal["worse", "better", "alike", "unclear"]

# The interval is at 99%, because every audit looks at a version again, and each look is another chance of bad luck.
_ALPHA = 0.01
# With fewer ids, their spread says too little.
_FEWEST_IDS = 50


@dataclass(frozen=True)
class Comparison:
    """Two versions' Brier scores and errors on `rows` that neither learnt from.

    `loss` is the share by which the Brier score is above the `previous` version's. It lies from `low` to `high`.
    All are as if the rows were left alone, so they leave out those that were `always_treated`.
    """

    version: int
    previous: int
    rows: int
    ids: int
    brier: float
    previous_brier: float
    error: float
    previous_error: float
    loss: float
    low: float
    high: float
    result: Result
    always_treated: int


def compare(rows: pd.DataFrame, version: int, previous: int) -> Comparison:
    """Compare the probabilities `new` and `old`, and the decisions `new_yes` and `old_yes`, by each row's `label`.

    Each row also has its `weight` and its id's `key`. An id's rows share their luck, so they count as one observation.
    A version is `worse` where luck is ruled out and it loses more than the gate would have let through. Where the
    risk of many rows is `unknown`, the others can show that it is worse, but not that it is sound.
    """
    unknown = int(rows["unknown"].sum()) if "unknown" in rows else 0
    is_whole, rows = shows_enough(unknown, len(rows)), rows[rows["weight"] > 0]
    labels, new, old = (rows[name].to_numpy(np.float64) for name in ("label", "new", "old"))
    ids = pd.factorize(rows["key"])[0]
    weights = RowWeights.of(labels, None, ids, rows["weight"].to_numpy(np.float64))
    losses, base = (labels - new) ** 2 - (labels - old) ** 2, weights.mean((labels - old) ** 2)
    # Few positives can hide the spread, so it is at least what the two models themselves expect.
    expected = 4 * (new - old) ** 2 * (new * (1 - new) + old * (1 - old)) / 2
    variance = max(weights.standard_error(losses) ** 2, float(weights.values**2 @ expected))
    count = int(ids.max()) + 1
    reach = float(stdtrit(count - 1, 1 - _ALPHA / 2)) * variance**0.5 if count >= _FEWEST_IDS else np.inf
    loss, low, high = ((weights.mean(losses) + shift) / (base or np.nan) for shift in (0, -reach, reach))
    error, previous_error = (weights.mean(rows[name].to_numpy() != labels) for name in ("new_yes", "old_yes"))
    brier, result = base + weights.mean(losses), _result(loss, low, high)
    result = result if is_whole or result == "worse" else "unclear"
    figures = brier, base, error, previous_error, loss, low, high
    return Comparison(version, previous, len(rows), count, *figures, result, unknown)


def _result(loss: float, low: float, high: float) -> Result:
    if low > 0 and loss > QUALITY_MARGIN:
        return "worse"
    return "better" if high < 0 else "alike" if high <= QUALITY_MARGIN else "unclear"
