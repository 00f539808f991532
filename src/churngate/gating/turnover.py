"""Turnover: the rows that join the champion's yes-list or those that leave it, whichever are more, as its share."""

import math
from dataclasses import replace

from churngate.gating.checks import ALPHA, Check, share_check
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags


def turnover(old: Flags, new: Flags, weights: RowWeights) -> float:
    """Return the turnover; NaN where the champion says yes to nobody.

    >>> import numpy as np
    >>> turnover(np.array([1, 1, 0, 0]) > 0, np.array([1, 0, 1, 1]) > 0, RowWeights.uniform(4))
    1.0
    """
    moved = max(weights.mean(new & ~old), weights.mean(old & ~new))
    # Rounded, so that 5 rows of 100 are within a limit of 0.05.
    return round(moved / weights.mean(old), 12) if old.any() else math.nan


def turnover_count(name: str, old: Flags, new: Flags, weights: RowWeights, limit: float) -> Check:
    """Check the turnover of the very rows that matter."""
    found = turnover(old, new, weights) if old.any() or new.any() else 0.0
    return Check(name, "pass" if found <= limit else "fail", found, found, limit)


def turnover_check(old: Flags, new: Flags, weights: RowWeights, limit: float, alpha: float = ALPHA) -> Check:
    """Check the turnover on a sample. Both directions must pass, so each can have the whole `alpha`.

    Those who leave are a share of the list. Those who join are a share q of the list and themselves together, and so
    q / (1 - q) of the list.
    """
    if not old.any():
        return Check("turnover", "inconclusive", math.nan, math.nan, limit)
    either = old | new
    left = share_check("turnover", ~new[old], weights.where(old), limit, alpha)
    joined = share_check("turnover", ~old[either], weights.where(either), limit / (1 + limit), alpha)
    statuses = {left.status, joined.status}
    status = "fail" if "fail" in statuses else "pass" if statuses == {"pass"} else "inconclusive"
    needed = max((left.rows_needed or 0) / old.mean(), (joined.rows_needed or 0) / either.mean())
    return replace(
        left,
        status=status,  # type: ignore[arg-type]
        estimate=turnover(old, new, weights),
        bound=max(left.bound, joined.bound / max(1 - joined.bound, 1e-12)),
        rows_needed=math.ceil(needed / 100) * 100 if status == "inconclusive" and needed else None,
    )
