"""Rows with equal scores at the end of a list: which of them are taken must not depend on their labels."""

import numpy as np
import pandas as pd
import pytest

import churngate
from churngate.config import Settings
from churngate.monitoring.health import examine
from churngate.workflows.backtest import backtest
from churngate.workflows.predict import scored_batches
from tests.support.pipeline import retrain

RATES = {"A": 0.5, "B": 0.3, "C": 0.15, "D": 0.05}
LISTED = {"target": "left", "top": "10%", "model": "linear", "calibration": "logistic"}


def graded(rows, seed, *, positives_first):
    """A scorecard's table, sorted by label. A tenth of the rows is two fifths of grade A, half of which leave."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"grade": rng.choice(list(RATES), rows)})
    table["left"] = (rng.random(rows) < table["grade"].map(RATES)).astype(int)
    return table.sort_values("left", ascending=not positives_first, ignore_index=True)


@pytest.fixture(scope="module")
def run():
    return retrain(graded(20_000, 0, positives_first=True), **LISTED)


def test_a_retrain_reports_the_precision_of_the_tied_grade(run):
    assert run.verdict.metrics["baseline"]["precision"] == pytest.approx(RATES["A"], abs=0.08)


@pytest.mark.parametrize("positives_first", [True, False])
def test_gate_and_monitor_report_the_list_that_predict_makes_of_the_rows_without_labels(run, positives_first):
    table = graded(4_000, 1, positives_first=positives_first)
    served = pd.concat(scored_batches(run.numbered(1), table[["grade"]], Settings()), ignore_index=True)
    precision = table["left"][served["decision"] == 1].mean()
    assert precision == pytest.approx(RATES["A"], abs=0.08)
    assert served.equals(pd.concat(scored_batches(run.numbered(1), table, Settings()), ignore_index=True))
    health = examine(run.model, run.release.profile, table, Settings(name="m"), 1)
    assert health.top["precision"] == pytest.approx(precision)
    scored = table.assign(score=table["grade"].map(RATES))
    verdict = churngate.gate("column:score", "column:score", scored, target="left", top="10%")
    assert verdict.metrics["challenger"]["precision"] == pytest.approx(RATES["A"], abs=0.08)


def test_a_backtest_does_not_take_them_in_the_order_of_the_file():
    table = pd.concat([graded(3_000, day, positives_first=True).assign(day=day) for day in range(6)], ignore_index=True)
    for strategy in backtest(table, Settings(**LISTED, time="day"), periods=2).strategies:
        assert strategy.series("precision") == pytest.approx([RATES["A"]] * 2, abs=0.08)
