"""What the served decisions came to: in each period, and on the rows that were held."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from churngate.data.splitting.keys import groups_of
from churngate.gating.result import Status
from churngate.metrics.gain import decision_gain
from churngate.metrics.probabilities import brier
from churngate.metrics.weights import RowWeights
from churngate.model.policies.kinds import DEFAULT_POLICY
from churngate.model.predictor import Predictions
from churngate.model.reading.columns import Rows
from churngate.monitoring.performance import outcomes

# A stray offer, such as one that a control was sent by mistake, should not keep every figure in doubt.
_FEW_UNKNOWN = 0.005


@dataclass(frozen=True)
class HeldRows:
    """The `rows` with an outcome that a version held for one `reason`, and whose yes or no that changed.

    `error` is the share of them that were wrong, and so the rest would have been wrong unheld. The `gain` is the
    difference, with its 95% interval.
    """

    version: int
    reason: str
    rows: int
    error: float
    unheld_error: float
    gain: float
    low: float
    high: float
    result: Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Flips:
    """The share of rows on which a version and the `previous` one differ, and of the yeses that it replaces."""

    previous: int
    share: float
    max_churn: float | None
    turnover: float
    max_turnover: float | None

    @property
    def is_over(self) -> bool:
        """Whether either is past its budget."""
        pairs = (self.share, self.max_churn), (self.turnover, self.max_turnover)
        return any(limit is not None and found > limit + 1e-9 for found, limit in pairs)


@dataclass(frozen=True)
class PeriodResult:
    """One version's rows of one period. `changes` is a share of the `returning` ids, and `held` one of all rows.

    The `observed` and the `expected` figures are of the rows that have an outcome, had they been left alone, and are
    empty where none has. They leave out those that were `always_treated`, so that no control stands for them.
    """

    period: str
    version: int
    rows: int
    outcomes: int
    outcome_share: float
    always_treated: int
    observed: dict[str, float]
    expected: dict[str, float]
    calibration: Status | None
    returning: int
    changes: float
    flips: Flips | None
    held: float
    held_rows: list[HeldRows]


def period_result(
    period: str, version: int, rows: pd.DataFrame, flips: Flips | None, limit: float | None
) -> PeriodResult:
    """Sum up the ledger's entries, with the columns that the `Auditor` adds. `limit` is the user's on K."""
    has_outcome, back = rows["label"].notna(), rows[rows["previous"].notna()]
    known, always_treated = rows[has_outcome & (rows["weight"] > 0)], int((has_outcome & rows["unknown"]).sum())
    observed, expected, status = {}, {}, None
    if len(known):
        labels, weights, served = known["label"].to_numpy(), _weights(known), _served(known, "yes")
        # The plain policy has no amounts. Offers change outcomes, so no profit that these labels gave would be real.
        real = outcomes(DEFAULT_POLICY, Rows({}, len(known)), served, labels, weights, len(known), limit)
        observed = real.observed | {"brier": brier(labels, served.probability, weights), "k": real.calibration.estimate}
        expected, status = real.expected, real.calibration.status
        if status == "pass" and not shows_enough(always_treated, int(has_outcome.sum())):
            status = "inconclusive"
    return PeriodResult(
        period=period,
        version=version,
        rows=len(rows),
        outcomes=int(has_outcome.sum()),
        outcome_share=float(has_outcome.mean()),
        always_treated=always_treated,
        observed=observed,
        expected=expected,
        calibration=status,
        returning=len(back),
        changes=float((back["action"] != back["previous"]).mean()) if len(back) else np.nan,
        flips=flips,
        held=float(rows["held"].notna().mean()),
        held_rows=held_rows(known, version),
    )


def shows_enough(always_treated: int, outcomes: int) -> bool:
    """Tell whether so few rows were always treated that the others can vouch for a version."""
    return always_treated <= _FEW_UNKNOWN * outcomes


def held_rows(known: pd.DataFrame, version: int) -> list[HeldRows]:
    """Compare the held decisions of rows that have an outcome with those that their probabilities gave."""
    found = []
    for reason, rows in known[known["yes"] != known["unheld_yes"]].groupby("held", observed=True):
        old, new = _served(rows, "unheld_yes"), _served(rows, "yes")
        gain = decision_gain(
            DEFAULT_POLICY, Rows({}, len(rows)), rows["label"].to_numpy(), _weights(rows), old=old, new=new
        )
        result: Literal["better", "worse", "unclear"] = (
            "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"
        )
        low, high = max(gain.low, -1.0), min(gain.high, 1.0)
        found.append(HeldRows(version, str(reason), len(rows), gain.new, gain.old, gain.estimate, low, high, result))
    return found


def _weights(rows: pd.DataFrame) -> RowWeights:
    weights = rows["weight"].to_numpy(np.float64)
    return RowWeights(weights / weights.sum(), groups_of(rows["key"].to_numpy()))


def _served(rows: pd.DataFrame, decision: str) -> Predictions:
    probability, yes = rows["probability"].to_numpy(np.float64), rows[decision].to_numpy(bool)
    return Predictions(probability, yes, np.zeros_like(yes), rows["calibrated"].to_numpy(np.float64), probability, yes)
