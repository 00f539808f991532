"""Gate rows with known truth, for measuring the gate's own error rates. The benchmark runs this at length."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr, ndtri

from churngate.config import Settings
from churngate.data.splitting.splits import Part, Splits
from churngate.gating.budget import GateBudget
from churngate.gating.checks.auc import auc_check
from churngate.gating.checks.calibration import calibration_check, default_calibration_limit
from churngate.gating.checks.ece import ece_check
from churngate.gating.checks.quality import QUALITY_MARGIN, quality_check
from churngate.gating.result import share_check
from churngate.metrics.probabilities import auc_with_error
from churngate.metrics.weights import RowWeights
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import ExternalScores
from churngate.model.reading.columns import Rows
from churngate.training.stability.hold import Bands

JUST = 1.02


@dataclass
class World:
    """Log odds are normal. An id's rows share their log odds, and nine times in ten their luck too."""

    rows: int
    rate: float
    rows_an_id: int = 1

    def __post_init__(self):
        self.spread = 1.3 * np.random.default_rng(0).standard_normal(400_000)
        self.center = brentq(lambda center: expit(center + self.spread).mean() - self.rate, -10, 10)
        self.groups = np.arange(self.rows) // self.rows_an_id
        self.weights = RowWeights.uniform(self.rows, self.groups if self.rows_an_id > 1 else None)

    def luck(self, rng):
        shared = rng.random(self.groups[-1] + 1)[self.groups]
        return np.where(rng.random(self.rows) < 0.9, shared, rng.random(self.rows))

    def draw(self, rng):
        odds = self.center + 1.3 * rng.standard_normal(self.groups[-1] + 1)[self.groups]
        return odds, (self.luck(rng) < expit(odds)).astype(float)


def pass_rates(world, trials, seed=0):
    """Return how often each check passes a model that is 2% outside its limit, and a perfect one."""
    odds = world.center + world.spread
    truth, weights = expit(odds), world.weights
    limit = default_calibration_limit(weights.effective_size, world.rate)
    floor = np.mean(truth * (1 - truth))

    def shift_for(excess, sign):
        return sign * brentq(lambda shift: excess(expit(odds + sign * shift) - truth), 0, 30)

    # A shift in the log odds errs one way in every row, so its K, and its ECE, is the gap in the mean.
    high, low = (shift_for(lambda gap: abs(gap.mean()) - JUST * limit, sign) for sign in (1, -1))
    worse = [shift_for(lambda gap: np.mean(gap**2) - JUST * QUALITY_MARGIN * floor, sign) for sign in (1, -1)]
    labels = (np.random.default_rng(1).random(len(truth)) < truth).astype(float)
    auc = auc_with_error(labels, truth, RowWeights.uniform(len(truth)))[0]
    rng, results = np.random.default_rng(seed), {}
    for _ in range(trials):
        x, y = world.draw(rng)
        p = expit(x)
        for name, check in {
            "churn": share_check("churn", world.luck(rng) < JUST * 0.025, weights, 0.025),
            "calibration, high": calibration_check(y, expit(x + high), weights, limit),
            "calibration, low": calibration_check(y, expit(x + low), weights, limit),
            "quality, high": quality_check(y, expit(x + worse[0]), p, weights),
            "quality, low": quality_check(y, expit(x + worse[1]), p, weights),
            "ece": ece_check(y, expit(x + low), weights, limit),
            "auc": auc_check(y, p, weights, auc + 0.002),
            "perfect": calibration_check(y, p, weights),
        }.items():
            results.setdefault(name, []).append(check.status == "pass")
    return {name: float(np.mean(passed)) for name, passed in results.items()}


def band_trials(world, trials, budget=0.025, seed=0):
    """Set a band on each of many gate splits. Return, for those that pass, the flips there and the band's true churn.

    The champion's log odds are the baseline's plus normal noise, which is the same for all of an id's rows.
    """
    rng, policy, settings = np.random.default_rng(seed), ThresholdPolicy(world.rate), Settings(max_churn=budget)
    evenly = world.center + 1.3 * ndtri((np.arange(20_000) + 0.5) / 20_000)
    margins, chance_of_flip = np.abs(expit(evenly) - world.rate), ndtr(-np.abs(evenly - logit(world.rate)))
    champion, found = ExternalScores(lambda frame, _: frame["old"].to_numpy(), policy), []
    for _ in range(trials):
        odds, labels = world.draw(rng)
        table = pd.DataFrame({"old": expit(odds + rng.standard_normal(world.groups[-1] + 1)[world.groups])})
        gate = Part(table, np.arange(world.rows), Rows({}, world.rows), labels, world.weights, champion)
        checked = GateBudget(Splits(gate, gate), settings=settings, policy=policy)
        bands = Bands.of(checked, policy, [expit(odds)], (), pruned=False)
        if checked.is_met(decisions := bands.decisions(band := bands.narrowest())):
            found.append((np.sum(decisions[0] != gate.champion.decision), np.mean(chance_of_flip * (margins >= band))))
    return pd.DataFrame(found, columns=["flips", "true churn"])
