"""What a model's decisions come to, for a report: bands against their labels, and a policy's change apart."""

from typing import Any

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Floats


def band_rates(policy: Policy, served: Predictions, labels: Floats, weights: RowWeights) -> list[dict[str, Any]]:
    """Return each band's share of the rows, and its predicted and observed rates. A label may be NaN."""
    rates = []
    for band, (name, low, high) in enumerate(policy.ranges):
        inside = served.action == band
        known = inside & ~np.isnan(labels)
        rates.append(
            {
                "band": name,
                "from": low,
                "to": high,
                "share": weights.mean(inside),
                "predicted": weights.where(inside).mean(served.probability[inside]) if inside.any() else np.nan,
                "observed": weights.where(known).mean(labels[known]) if known.any() else np.nan,
            }
        )
    return rates


def migration(rows: Part, served: Predictions) -> list[list[float]]:
    """Return the share of rows that go from each of the champion's bands, a line each, to each new one."""
    if rows.champion is None:
        return []
    moves = rows.champion.action * served.levels + served.action
    shares: Any = np.bincount(moves, rows.weights.values, served.levels**2)
    return shares.reshape(served.levels, -1).tolist()


def policy_change(rows: Part, champion: Predictor, policy: Policy, served: Predictions) -> dict[str, float]:
    """Split the flips from a champion with another policy: those of the `policy` alone, and of the `model` after it."""
    before, between = rows.score(champion), rows.score(champion.with_policy(policy))
    pairs = {"policy": (before, between), "model": (between, served), "total": (before, served)}
    shares = {name: rows.weights.mean(new.differs_from(old)) for name, (old, new) in pairs.items()}
    return shares if shares["policy"] or champion.policy.rule != policy.rule else {}
