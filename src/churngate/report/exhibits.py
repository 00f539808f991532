"""The figures and tables of a run, as files."""

from typing import Any

import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.splitting.splits import Splits
from churngate.explaining.release import concentrations, reliance_table
from churngate.gating.assessment import Assessment
from churngate.report.curves import by_threshold, reliability, trade_off
from churngate.report.figures import calibration_figure, roc_figure, threshold_figure, trade_off_figure
from churngate.training.stability.challenger import Candidate
from churngate.training.stability.search import Trial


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
        ranked = {"challenger": assessment.judged.probability} | (
            {"champion": gate.champion.probability} if gate.champion else {}
        )
        files["roc.png"] = roc_figure(gate.labels, gate.weights.values, ranked)
        table = by_threshold(gate, assessment.judged, assessment.policy)
        files |= {
            "thresholds.png": threshold_figure(table, assessment.policy.ranking_name),
            "thresholds.csv": table.to_csv(index=False).encode(),
        }
    if candidate.chosen:
        metrics = assessment.metrics["champion"]
        champion = Trial("champion", 0.0, 0.0, metrics["error"], metrics["brier"], within_budget=True)
        table = trade_off([champion, *candidate.trials], candidate.chosen)
        files["trade-off.png"] = trade_off_figure(table, budget)
        files["trade-off.csv"] = table.to_csv(index=False).encode()
    return files


def explanation(dataset: Dataset, splits: Splits, candidate: Candidate, assessment: Assessment) -> dict[str, Any]:
    """Return the columns that the challenger and the champion rely on, and the groups in which the flips are."""
    scorer, rows = candidate.model.scorer, splits.churn_rows
    flips = assessment.served.differs_from(rows.champion) if rows.champion else None
    return {
        "reliance": reliance_table(scorer, dataset.champion.scorer if dataset.champion else None, splits.gate.rows),
        "concentrations": [] if flips is None else concentrations(rows, scorer.columns, flips),
    }
