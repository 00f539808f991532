"""Retrains on rows of which some had an offer. The tables are generated, so the risk if left alone is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.config import Settings
from churngate.errors import DataError
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.treatment import Offers
from churngate.workflows.backtest import backtest
from tests.support.pipeline import EMPTY_SUITE, as_champion, checks_of, retrain

BASE = {"target": "left", "id": "id", "model": "linear"}


def campaign(rows=20_000, control=0.2, seed=0):
    """Return a table in which an offer to the riskiest fifth halved their risk, and each row's true risk."""
    rng = np.random.default_rng(seed)
    usage, tickets = rng.normal(size=rows).round(3), rng.poisson(0.7, rows)
    risk = expit(-2 - usage + 0.5 * tickets)
    flagged = risk > np.quantile(risk, 0.8)
    offered = flagged & (rng.random(rows) >= control)
    left = rng.random(rows) < risk * np.where(offered, 0.5, 1)
    columns = {"id": np.arange(rows), "usage": usage, "tickets": tickets, "left": left * 1, "offered": offered * 1}
    return pd.DataFrame(columns), risk, flagged


def predicted_over_true(run, frame, risk, flagged):
    return run.model.predict(frame[["usage", "tickets"]])["probability"][flagged].mean() / risk[flagged].mean()


@pytest.fixture(scope="module")
def before():
    """A champion from before any campaign."""
    return retrain(campaign(control=1, seed=1)[0].drop(columns="offered").assign(id=lambda t: t["id"] + 10**6), **BASE)


def test_the_probability_is_the_risk_if_left_alone_and_the_column_is_not_needed_to_score():
    frame, risk, flagged = campaign()
    run, naive = retrain(frame, **BASE, treated="offered"), retrain(frame, **BASE, drop=["offered"])
    assert predicted_over_true(run, frame, risk, flagged) == pytest.approx(1, abs=0.08)
    assert predicted_over_true(naive, frame, risk, flagged) < 0.75
    assert run.verdict.outcome == "promoted" and "always_treated" not in checks_of(run)
    weights = run.dataset.treatment.weights
    assert weights[flagged & (frame["offered"] == 0)].mean() == pytest.approx(5, rel=0.2)


def test_the_ledgers_draw_gives_the_weights_and_flips_still_count_on_treated_rows(before):
    frame, risk, flagged = campaign()
    offered = frame.pop("offered").to_numpy(bool)

    class Recorded(Runtime):
        def offers(self, settings):
            return lambda cases: Offers(offered, np.where(flagged, 0.8, 0.0), flagged & ~offered)

    run = pipeline.retrain(frame, Settings(**BASE, suite=EMPTY_SUITE), as_champion(before), Recorded())
    assert predicted_over_true(run, frame, risk, flagged) == pytest.approx(1, abs=0.08)
    at = run.splits.gate.positions
    old, new = (one.model.predict(frame.iloc[at]) for one in (before, run))
    assert checks_of(run)["churn"].estimate == pytest.approx((old["decision"] != new["decision"]).mean())
    weights = np.where(offered, 0, np.where(flagged, 5, 1))[at]
    brier = np.average((frame["left"].iloc[at] - new["probability"]) ** 2, weights=weights)
    assert run.verdict.metrics["challenger"]["brier"] == pytest.approx(brier)


def test_a_list_is_judged_by_the_places_that_its_rows_have_among_all_rows():
    frame, risk, flagged = campaign()
    run = retrain(frame, **BASE, treated="offered", top="20%")
    assert run.verdict.effect.hit_rates["new"] == pytest.approx(risk[flagged].mean(), abs=0.06)
    gate = run.assessment.gate
    assert gate.weights.mean(run.assessment.judged.decision) == pytest.approx(0.2, abs=0.03)


def test_rows_that_were_always_treated_are_not_certified(before):
    frame = campaign(control=0)[0]
    first = retrain(frame, **BASE, treated="offered")
    assert first.verdict.outcome == "inconclusive" and checks_of(first)["always_treated"].estimate > 0.5
    # Trees cannot tell the risk beyond the rows that they saw, and so lower it. A line carries on.
    flat, line = (retrain(frame, before, **BASE | {"model": kind}, treated="offered") for kind in ("trees", "linear"))
    assert not checks_of(flat)["always_treated"].passed and checks_of(line)["always_treated"].passed
    for run in (first, flat, line):
        assert any("calibration is not certified" in caution for caution in run.verdict.advice.also)


def test_the_champion_remembers_the_column_and_a_table_without_it_is_refused():
    frame = campaign(4_000)[0]
    first = retrain(frame.head(3_000), **BASE, treated="offered")
    assert retrain(frame, first, **BASE).dataset.treatment.treated.sum() == frame["offered"].sum()
    with pytest.raises(DataError, match='who was treated in column "offered"'):
        retrain(frame.drop(columns="offered"), first, **BASE)


def test_with_nobody_treated_the_verdict_is_that_of_a_table_without_the_column():
    frame = campaign(3_000, control=1)[0]
    marked, plain = retrain(frame, **BASE, treated="offered"), retrain(frame.drop(columns="offered"), **BASE)
    assert marked.verdict.to_dict() == plain.verdict.to_dict()


def test_a_backtest_judges_each_period_as_if_nobody_had_been_treated(tmp_path, monkeypatch):
    monkeypatch.setenv("CHURNGATE_HOME", str(tmp_path))
    frame, risk, _ = campaign(12_000, control=0.4)
    found = backtest(frame.assign(t=frame["id"] // 500), Settings(**BASE, time="t", treated="offered"), periods=2)
    # Its Brier score is then that of the true risks. On the outcomes as they came it would be over a tenth lower.
    assert found.to_dict()["strategies"][-1]["mean"]["brier"] == pytest.approx(np.mean(risk * (1 - risk)), rel=0.05)


def test_the_marks_may_be_words_in_any_order_of_rows_and_nothing_else():
    frame = campaign(3_000)[0]
    typed = frame.assign(offered=frame["offered"].map({1: " Yes", 0: ""})).sample(frac=1, random_state=0)
    one, other = (retrain(table, **BASE, treated="offered") for table in (frame, typed))
    assert one.verdict.checks == other.verdict.checks
    with pytest.raises(DataError, match=r'must hold 1 or 0.*"voucher"'):
        retrain(frame.assign(offered=frame["offered"].map({1: "voucher", 0: ""})), **BASE, treated="offered")
