"""B. One retrain on six tables: the champion saw half the rows, and each method is judged on the gate split."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from tests.support.offline import retrain

from benchmarks.common import TABLES, parser, show, shuffled
from churngate.core.stability.challenger import choose_candidate
from churngate.core.training.fits import Pull, fit
from churngate.model.scoring import chain_probability


def blended(run, aim):
    """Average the old and new probabilities, with the least weight on the old that meets the same aim."""
    held, gate = run.splits.calibration, run.splits.gate
    for weight in np.linspace(0, 1, 101):
        mixed = weight * held.champion.probability + (1 - weight) * run.baseline.probability
        if np.mean((mixed >= 0.5) != held.champion.decision) <= aim:
            break
    return weight * gate.champion.probability + (1 - weight) * run.baseline.scorer.probability(gate.rows)


def one_case(name, seed):
    frame = shuffled(name, seed)
    budget = 0.02 if len(frame) < 15_000 else 0.01
    settings = {"target": "y", "id": "id", "max_churn": budget, "seed": seed}
    champion = retrain(frame.head(len(frame) // 2), **settings).model
    run = retrain(frame, champion, **settings)
    gate = run.splits.gate

    def by(method):
        data = replace(run.data, settings=run.data.settings.model_copy(update={"method": method}))
        chosen = choose_candidate(run.dataset, run.splits, data, run.baseline, champion.links)
        return chain_probability(chosen.model.links, gate.rows)

    probabilities = {
        "champion": gate.champion.probability,
        "plain": run.baseline.scorer.probability(gate.rows),
        "distillation": fit(run.data, Pull(19.0, "soft")).scorer.probability(gate.rows),
        "blend": blended(run, run.candidate.aim),
        "standalone": by("standalone"),
        "hold": by("hold"),
        "auto": chain_probability(run.model.links, gate.rows),
    }
    for method, p in probabilities.items():
        churn = np.mean((p >= 0.5) != gate.champion.decision)
        yield {
            "table": name,
            "seed": seed,
            "method": method,
            "churn": churn,
            "error": np.mean((p >= 0.5) != gate.labels),
            "brier": np.mean((p - gate.labels) ** 2),
            "within budget": int(churn <= budget),
        }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    rows = []
    for name in TABLES:
        print(name, file=sys.stderr)
        rows += [row for seed in range(5) for row in one_case(name, seed)]
    figures = {"churn": "mean", "error": "mean", "brier": "mean", "within budget": "sum"}
    means = pd.DataFrame(rows).groupby(["table", "method"], sort=False).agg(figures)
    gain = means["brier"].xs("champion", level="method") - means["brier"]
    means["Brier gain kept"] = gain / gain.xs("plain", level="method")
    show({"means of five seeds": means.reset_index()}, options.json)
