"""How often `audit` advises a rollback: of versions that are 5% worse, and of sound ones over a year of audits.

The panels are generated, and nothing is fitted. An id keeps most of its risk and of each version's error from one
period to the next, and some of its risk is hidden from both versions. Each period has luck of its own.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.common import parser, show
from churngate.auditing.comparison import compare

# The mean log odds, for positive rates of about 30% and 4%.
LEVELS = {"common": -1.2, "rare": -4.0}
# The correlation of an id's risk between periods, and the spread of each version's error in log odds.
LASTING, ERROR = 0.8, 0.4
FAULTS = {
    "noisier": lambda panel, size: panel.new + size * panel.extra,
    "too sure": lambda panel, size: panel.new + size * (panel.new - panel.level),
    "too high": lambda panel, size: panel.new + size,
}
# Ids and periods that make 10,000 outcomes; and ids and audits in a year.
SHAPES = ((10_000, 1), (2_500, 4), (1_000, 10))
YEARS = ((200, 12), (1_000, 12), (5_000, 12), (200, 52))


@dataclass(frozen=True)
class Panel:
    """The true `chance`, and two equally good versions' log odds. Each array has a line for each period."""

    level: float
    chance: np.ndarray
    labels: np.ndarray
    old: np.ndarray
    new: np.ndarray
    extra: np.ndarray

    @classmethod
    def drawn(cls, rng, level, ids, periods):
        def lasting():
            return LASTING**0.5 * rng.normal(size=ids) + (1 - LASTING) ** 0.5 * rng.normal(size=(periods, ids))

        risk, hidden, (old, new, extra) = 1.2 * lasting(), 0.8 * lasting(), (lasting() for _ in range(3))
        # A period's luck moves the rate, and makes some of each version's error true for a while.
        shift, for_old, for_new = rng.normal(size=(3, periods, 1)) * np.array([0.15, 0.03, 0.03])[:, None, None]
        # The hidden risk flattens the curve that a calibrated version sees, by this factor.
        chance = expit((level + risk) * 1.11 + hidden + shift + for_old * old + for_new * new)
        labels = (rng.random(chance.shape) < chance).astype(float)
        return cls(level, chance, labels, level + risk + ERROR * old, level + risk + ERROR * new, extra)

    def result(self, new, periods):
        """Return what an audit says once so many periods have their outcomes."""
        key = np.indices(self.labels.shape)[1]
        columns = {"key": key, "label": self.labels, "old": expit(self.old), "new": expit(new)}
        rows = pd.DataFrame({name: values[:periods].ravel() for name, values in columns.items()})
        return compare(rows.assign(weight=1.0, new_yes=rows["new"] > 0.5, old_yes=rows["old"] > 0.5), 2, 1).result


@cache
def size_of(fault, level, loss):
    """Return how large a fault must be to raise the true Brier score by a share, over many ids and periods."""
    panel = Panel.drawn(np.random.default_rng(0), level, 20_000, 50)

    def brier(scores):
        return np.mean((expit(scores) - panel.chance) ** 2 + panel.chance * (1 - panel.chance))

    wanted = (1 + loss) * brier(panel.new)
    return brentq(lambda size: brier(FAULTS[fault](panel, size)) - wanted, 0, 3, xtol=1e-3)


def worse(seeds):
    for (rate, level), (ids, periods) in product(LEVELS.items(), SHAPES):
        panels = [Panel.drawn(np.random.default_rng([seed, ids]), level, ids, periods) for seed in seeds]
        yield {"class": rate, "ids": ids, "periods": periods} | {
            fault: np.mean([one.result(make(one, size_of(fault, level, 0.05)), periods) == "worse" for one in panels])
            for fault, make in FAULTS.items()
        }


def sound(seeds):
    for (rate, level), (ids, audits) in product(LEVELS.items(), YEARS):
        panels = (Panel.drawn(np.random.default_rng([seed, ids, audits]), level, ids, audits) for seed in seeds)
        advised = [any(one.result(one.new, at + 1) == "worse" for at in range(audits)) for one in panels]
        yield {"class": rate, "ids": ids, "audits": audits, "ever advised": np.mean(advised)}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs=2, default=(1000, 1200), metavar=("FIRST", "END"))
    options = arguments.parse_args()
    seeds = range(*options.seeds)
    show({"5% worse": pd.DataFrame(worse(seeds)), "sound": pd.DataFrame(sound(seeds))}, options.json)
