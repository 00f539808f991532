"""The top of a verdict is whole, and its figures are those of the decisions that are served."""

from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import churngate
from churngate.errors import DataError
from churngate.gating.conclusion import not_promoted, numbered
from churngate.report.summary import as_markdown, as_text
from churngate.subscribers import subscribers
from churngate.tracking.lineage import lineage_tags
from tests.support.pipeline import retrain

LINEAR = {"target": "left", "id": "subscriber", "model": "linear", "calibration": "logistic"}
TABLE, TRUTH = subscribers(6000)
LEFT = TABLE["left"] == "yes"


def tops(verdict):
    """Return all that stands above the checks, in a terminal, in Prefect and in a notebook."""
    shown = as_text(verdict).partition("\ncheck ")[0], as_markdown(verdict).partition("| check")[0], repr(verdict)
    return [" ".join(unescape(text).split()) for text in shown]


def gate(old, new, **settings):
    return churngate.gate("column:old", "column:new", TABLE.assign(old=old, new=new), target="left", **settings)


def test_the_advice_to_accept_a_model_names_every_check_that_it_does_not_pass():
    verdict = gate(TRUTH, np.clip(TRUTH + 0.2, 0, 1), min_auc=0.95, segment=["region"], gate_segments=True)
    assert verdict.advice.action == "decide"
    for text in (*tops(verdict), lineage_tags(advice=verdict.advice)["advice.cause"]):
        for words in ("AUC", "predicts worse", "calibration error", "of 2.50%", "of 5.00%", "decisions are worse"):
            assert words in text
        assert all(text.count(f"region={region}") == 2 for region in set(TABLE["region"]))


def test_a_watched_segment_over_its_limit_is_at_the_top_even_for_whoever_signs_off():
    moved = (TABLE["region"] == "west") & (abs(TRUTH - 0.5) < 0.04)
    verdict = gate(np.where(moved, 1 - TRUTH, TRUTH), TRUTH, segment=["region"], max_brier_loss=0.001)
    share = moved[TABLE["region"] == "west"].mean()
    assert (verdict.outcome, share > 0.05) == ("passed", True)
    for text in tops(verdict):
        assert f"Where region=west, the new model flips {share:.2%}" in text
        assert "Nothing to do" not in text and "region=east" not in text
    waiting = not_promoted(numbered(replace(verdict, outcome="promoted"), 2), "it waits for sign-off").advice
    assert ("approve 2" in waiting.command, waiting.also) == (True, verdict.advice.also)


def test_a_column_that_arrives_or_leaves_is_at_the_top_and_is_what_scoring_demands():
    table = TABLE.head(3000)
    first = retrain(table.drop(columns="plan"), **LINEAR)
    second = retrain(table.rename(columns=str.upper), first, **LINEAR, drop=["monthly_charges"], max_churn=0.005)
    verdict = second.verdict
    changed = {"added": ["PLAN"], "removed": ["monthly_charges"], "inherited": ["monthly_charges"]}
    assert (verdict.to_dict()["features"], first.verdict.advice.also) == (changed, ())
    for text in (*tops(verdict), lineage_tags(advice=verdict.advice)["advice.cause"]):
        assert 'uses the column "PLAN", which the champion does not' in text
        assert 'no longer uses the column "monthly_charges"' in text
        assert 'must still have "monthly_charges"' in text
    assert not any("monthly_charges" in note for note in verdict.notes)
    for column in ("plan", "monthly_charges"):
        with pytest.raises(DataError, match=f"(?i){column}"):
            second.model.predict(table.drop(columns=column))


def test_noise_in_tiny_segments_stays_out_of_the_top():
    frame = TABLE.assign(old=np.where(abs(TRUTH - 0.5) < 0.005, 1 - TRUTH, TRUTH), new=TRUTH, shop=TABLE.index % 100)
    by_shop = {"segment": ["shop"], "categorical": ["shop"]}
    verdict = churngate.gate("column:old", "column:new", frame, target="left", max_brier_loss=0.001, **by_shop)
    assert any(one.calibration.estimate > one.calibration.limit for one in verdict.segments)
    assert (verdict.advice.also, verdict.advice.step) == ((), "Nothing to do.")


@pytest.mark.parametrize("control", [0.3, 0.0])
def test_gate_judges_the_risk_if_left_alone_and_gives_no_profit_without_it(control):
    rng, money = np.random.default_rng(0), {"value": "100", "offer_cost": "30"}
    offered = (TRUTH >= 0.3) & (rng.random(len(TRUTH)) >= control)
    after = TABLE.assign(old=TRUTH, new=TRUTH, left=LEFT & ~offered, offered=offered)
    blind, told = (
        churngate.gate("column:old", "column:new", after, target="left", **money, **more)
        for more in ({}, {"treated": "offered"})
    )
    assert (blind.outcome, told.outcome) == ("rejected", "passed")
    if control:
        assert told.effect.profit == pytest.approx(gate(TRUTH, TRUTH, **money).effect.profit, rel=0.15)
    else:
        assert (told.effect.profit, told.effect.gain) == (None, None)
        assert all("Nothing shows how good its decisions are" in text for text in tops(told))


def test_gate_counts_money_and_bands_as_they_are_decided():
    old = np.clip(TRUTH + np.random.default_rng(0).normal(0, 0.2, len(TRUTH)), 0, 1)
    worth = LEFT * TABLE["monthly_charges"] - 20
    gain = sum(sign * worth[one * TABLE["monthly_charges"] >= 20].sum() for sign, one in ((1, TRUTH), (-1, old)))
    for text in tops(gate(old, TRUTH, value="monthly_charges", offer_cost="20")):
        assert f"is better: on those 6,000 rows it should earn about {gain:,.0f} more" in text
        assert "Profit is an estimate. It assumes that an offer saves 100% of the value at risk" in text
    assert gate(old, TRUTH, value="absent").effect.gain.measure == "error"
    before, after = (np.digitize(one, [0.2, 0.6]) for one in (old, TRUTH))
    for text in tops(gate(old, TRUTH, bands=[0.2, 0.6])):
        assert f"band would change for {(before != after).sum():,} of 6,000 rows" in text
        assert f"highest band's hit rate is {LEFT[after == 2].mean():.1%}" in text


def test_a_list_is_told_in_the_names_that_predict_replaces(tmp_path):
    week = TABLE.tail(2000).drop(columns="left")
    week.to_csv(tmp_path / "week.csv", index=False)
    settings = LINEAR | {"top": "200", "population": str(tmp_path / "week.csv")}
    first = retrain(TABLE.head(800), **settings)
    run = retrain(TABLE.head(4000), first, **settings)
    old, new = (set(week.index[one.model.predict(week)["decision"] == 1]) for one in (first, run))
    listed = run.splits.gate.score(run.model).decision
    for text in tops(run.verdict):
        assert f"{len(new - old)} of the 200 names " in text and new != old
        assert f"hit rate is {run.splits.gate.labels[listed].mean():.1%}" in text


def test_in_time_order_the_results_are_those_of_a_model_that_has_not_seen_the_rows():
    frame = TABLE.head(3000).assign(day=pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(3000) // 20, "D"))
    settings = LINEAR | {"time": "day", "method": "baseline"}
    run = retrain(frame, retrain(frame.head(800), **settings), **settings)
    rows = run.splits.gate.frame
    rehearsal, refit = (
        (one.predict(rows)["decision"] != (rows["left"] == "yes")).mean() for one in (run.judged.model, run.model)
    )
    assert run.verdict.effect.gain.new == pytest.approx(rehearsal) != refit

    again = retrain(frame, run, **settings, drop=["region"]).verdict
    assert again.effect.gain is None
    assert "Nothing shows whether the new model is better" in tops(again)[0]
