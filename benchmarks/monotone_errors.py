"""How often `monotone` passes a model that is not monotone. `benchmarks.gate_errors` prints this with the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.common import parser, show
from churngate.config import Settings
from churngate.data.splitting.splits import Part, Splits
from churngate.gating.checks.monotone import Monotone
from churngate.gating.evidence import Evidence
from churngate.metrics.weights import RowWeights
from churngate.model.calibration import Calibration
from churngate.model.encoder import Encoder, Feature
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.probabilities import Scorer
from churngate.model.reading.columns import Column, Contract, Rows
from churngate.model.scoring import Model

# Gate rows, the column's distinct values, the share of rows that move the wrong way, and where they do.
CASES = [
    (200, 20, 0.02, "one"),
    (200, 1000, 0.02, "many"),
    (1400, 20, 0.003, "one"),
    (1400, 1000, 0.003, "many"),
    (1400, 1000, 0.2, "one"),
    (1400, 1000, 0.02, "one"),
]


@dataclass
class Faulty:
    """Rises with x. For a share of the rows it goes down by 0.00001 at `one` step of x, or at each of `many`."""

    values: int
    share: float
    step: str
    at: int

    def predict(self, matrix):
        x, is_faulty = matrix[:, 0], matrix[:, 1] < self.share
        falls = x > self.at if self.step == "one" else np.clip(x - 0.45 * self.values, 0, 0.1 * self.values)
        rise = 0.6 / self.values
        return 0.2 + rise * x - is_faulty * falls * (rise + 1e-5)


def missed(rows, values, share, step, trials, seed=0):
    """Return the share of drawn tables on which the check passes. The gate has a fifth of each."""
    rng, policy, passes, settings = np.random.default_rng(seed), ThresholdPolicy(), 0, Settings()
    encoder = Encoder(tuple(Feature(Column(name, "number")) for name in "xz"), "rates")
    for _ in range(trials):
        table = pd.DataFrame({"x": rng.integers(values, size=5 * rows), "z": rng.random(5 * rows)})
        # The step is between two values that the table has.
        seen = np.unique(table["x"])
        at = rng.choice(seen[:-1][np.diff(seen) == 1])
        scorer = Scorer("trees", encoder, Faulty(values, share, step, at), Calibration())
        gate, train = (
            Part(table, at, Rows({}, len(at)), np.zeros(len(at)), RowWeights.uniform(len(at)), None)
            for at in np.split(np.arange(len(table)), [rows])
        )
        model = Model.of(scorer, policy, Contract("y", "1", "0"))
        evidence = Evidence(Splits(train, gate), settings, policy, [], [], model=model, monotone=["x:+"])
        passes += all(result.passed for result in Monotone().run(evidence))
    return passes / trials


def monotone_errors(trials):
    found = [(*case, missed(*case, trials)) for case in CASES]
    return pd.DataFrame(found, columns=["rows", "values", "share of rows", "steps down", "passes"])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=200, help="drawn tables for each case")
    options = arguments.parse_args()
    show({"monotone, on a model that is not": monotone_errors(options.trials)}, options.json)
