"""The figures and tables of a run, as files."""

import pandas as pd

from churngate.core.gate.assessment import Assessment
from churngate.core.stability.challenger import Candidate
from churngate.core.stability.search import Trial
from churngate.report.curves import reliability, trade_off
from churngate.report.figures import calibration_figure, roc_figure, trade_off_figure


def exhibits(assessment: Assessment, candidate: Candidate, budget: float) -> dict[str, bytes]:
    """Return each file's name and content."""
    gate = assessment.gate
    scores = {"raw": assessment.judged.raw, "calibrated": assessment.judged.probability}
    curves = {name: reliability(gate.labels, values, gate.weights) for name, values in scores.items()}
    files = {
        "calibration.png": calibration_figure(curves, scores),
        "calibration.csv": pd.concat(curves, names=["scores"]).droplevel(1).to_csv().encode(),
    }
    if gate.labels.min() < gate.labels.max():
        ranked = {"candidate": assessment.judged.probability} | (
            {"champion": gate.champion.probability} if gate.champion else {}
        )
        files["roc.png"] = roc_figure(gate.labels, gate.weights.values, ranked)
    if candidate.chosen:
        metrics = assessment.metrics["champion"]
        champion = Trial("champion", 0.0, 0.0, metrics["error"], metrics["brier"], within_budget=True)
        table = trade_off([champion, *candidate.trials], candidate.chosen)
        files["trade-off.png"] = trade_off_figure(table, budget)
        files["trade-off.csv"] = table.to_csv(index=False).encode()
    return files
