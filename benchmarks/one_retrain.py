"""One retrain on six tables: the champion saw half the rows, and each method is judged on the gate split."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import TABLES, each, parser, retrain, show, shuffled
from churngate.config import Settings
from churngate.core.gate.checks import share_check
from churngate.core.training import fits
from churngate.pipeline.steps import fit_spec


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
    return fits.calibrate(data, fits.fit(data, fits.Distillation(train.champion, 19.0))).scorer


def one_case(name, seed):
    frame = shuffled(name, seed)
    budget = 0.02 if len(frame) < 15_000 else 0.01
    settings = {"target": "y", "id": "id", "max_churn": budget, "seed": seed}
    champion = retrain(frame.head(len(frame) // 2), **settings)
    run, standalone = (retrain(frame, champion, method=method, **settings) for method in ("hold", "standalone"))
    gate, rows = run.splits.gate, []
    plain = run.baseline.score(gate.frame).probability
    probabilities = {
        "champion": gate.champion.probability,
        "plain": plain,
        "distillation": distilled(run, Settings(**settings)).probability(gate.rows),
        "blend": blended(gate, plain, budget),
        "standalone": standalone.model.score(gate.frame).probability,
        "hold": run.model.score(gate.frame).probability,
    }
    for method, p in probabilities.items():
        churn = np.mean((p >= 0.5) != gate.champion.decision)
        figures = {"error": np.mean((p >= 0.5) != gate.labels), "brier": np.mean((p - gate.labels) ** 2)}
        rows.append({"table": name, "method": method, "churn": churn, "within budget": int(churn <= budget)} | figures)
    return rows


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    rows = [row for case in each(one_case, product(TABLES, range(5))) for row in case]
    figures = {"churn": "mean", "error": "mean", "brier": "mean", "within budget": "sum"}
    means = pd.DataFrame(rows).groupby(["table", "method"], sort=False).agg(figures)
    gain = means["brier"].xs("champion", level="method") - means["brier"]
    means["Brier gain kept"] = gain / gain.xs("plain", level="method")
    show({"means of five seeds": means.reset_index()}, options.json)
