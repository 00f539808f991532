"""One retrain on six tables: the champion saw half the rows, and each method is judged on the gate split."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import TABLES, by_side, each, parser, retrain, show, shuffled
from churngate.config import Settings
from churngate.gating.result import share_check
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import Predictions
from churngate.pipeline.models import fit_spec
from churngate.training import fits


def blended(gate, plain, budget):
    """Average the old and new probabilities, with the least weight on the old that passes the churn check."""
    for weight in np.linspace(0, 1, 101):
        mixed = weight * gate.champion.probability + (1 - weight) * plain
        if share_check("churn", (mixed >= 0.5) != gate.champion.decision, gate.weights, budget).status == "pass":
            break
    return mixed


def distilled(run, settings):
    """Fit to a target that is 95% the champion's probability."""
    train = run.splits.train
    data = fits.encode(fit_spec(settings, settings.model), train, run.dataset.features)
    return fits.calibrate(data, fits.fit(data, fits.Distillation.towards(train.champion, 19.0))).scorer


def one_case(name, seed):
    frame = shuffled(name, seed)
    budget = 0.02 if len(frame) < 15_000 else 0.01
    settings = {"target": "y", "id": "id", "max_churn": budget, "seed": seed}
    champion = retrain(frame.head(len(frame) // 2), **settings)
    run, standalone = (retrain(frame, champion, method=method, **settings) for method in ("hold", "standalone"))
    gate, rows = run.splits.gate, []
    plain = run.baseline.score(gate.frame).probability
    held = run.model.score(gate.frame)
    predictions = {
        "champion": gate.champion,
        "plain": Predictions.of(ThresholdPolicy(), plain),
        "distillation": Predictions.of(ThresholdPolicy(), distilled(run, Settings(**settings)).probability(gate.rows)),
        "blend": Predictions.of(ThresholdPolicy(), blended(gate, plain, budget)),
        "standalone": standalone.model.score(gate.frame),
        "hold": held,
    }
    for method, served in predictions.items():
        churn, error = (np.mean(served.decision != other) for other in (gate.champion.decision, gate.labels))
        figures = {"churn": churn, "error": error, "brier": np.mean((served.probability - gate.labels) ** 2)}
        rows.append({"table": name, "method": method, "within budget": int(churn <= budget)} | figures)
    sides = {"table": name, "held as yes": held.decision, "p": held.probability, "y": gate.labels}
    return pd.DataFrame(rows), pd.DataFrame(sides)[held.held]


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    rows, held = map(pd.concat, zip(*each(one_case, product(TABLES, range(3))), strict=True))
    figures = {"churn": "mean", "error": "mean", "brier": "mean", "within budget": "sum"}
    means = rows.groupby(["table", "method"], sort=False).agg(figures)
    gain = means["brier"].xs("champion", level="method") - means["brier"]
    means["Brier gain kept"] = gain / gain.xs("plain", level="method")
    show({"means of three seeds": means.reset_index(), "held rows": by_side(held, "table")}, options.json)
