"""What the budget and the gate can be told beyond the defaults: a population, segments, a prior, money."""

import numpy as np
import pytest

from churngate.model.policies.policy import Amount
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.reading.columns import Column, Rows
from churngate.subscribers import subscribers
from tests.support.pipeline import checks_of, retrain, served_churn
from tests.support.project import table

# A few large steps make a model that is as good for these tests, and quick.
COLUMNS = {"target": "left", "id": "subscriber", "trees": {"max_iter": 20, "learning_rate": 0.3}}


def gated(frame, champion=None, **values):
    run = retrain(frame, champion, **COLUMNS, **values)
    return run, run.assessment, checks_of(run)


@pytest.fixture(scope="module")
def champion():
    return retrain(table(5000), **COLUMNS)


def test_a_population_of_borderline_rows_is_held_to_the_budget_too(champion, tmp_path):
    people, truth = subscribers(60_000, seed=5)
    people = (
        people[np.abs(truth - 0.5) < 0.1]
        .drop(columns="left")
        .assign(subscriber=lambda frame: "P" + frame["subscriber"])
    )
    people.to_csv(tmp_path / "people.csv", index=False)
    run, _, checks = gated(table(20_000), champion, population=tmp_path / "people.csv", max_brier_loss=0.002)
    assert (run.verdict.outcome, checks["population_churn"].bound <= 0.025) == ("promoted", True)
    assert checks["churn"].estimate == served_churn(champion, run, people) <= 0.025


def test_rows_with_no_label_yet_are_the_population_and_get_the_whole_budget(champion):
    frame = table(20_000)
    frame.loc[16_000:, "left"] = None
    run, _, checks = gated(frame, champion)
    assert checks["churn"].estimate == checks["churn"].bound == served_churn(champion, run, frame.tail(4000))
    assert (run.verdict.churn_rows, checks["churn"].estimate) == (4000, pytest.approx(0.025, abs=0.0003))


def test_a_small_population_does_not_replace_the_gate_rows_bound(champion, tmp_path):
    table(30_000).tail(200).to_csv(tmp_path / "people.csv", index=False)
    run, found, checks = gated(table(12_000), champion, population=tmp_path / "people.csv")
    assert run.verdict.churn_rows == len(found.gate)
    assert checks["churn"].estimate < checks["churn"].bound <= 0.025
    assert checks["population_churn"].estimate == served_churn(champion, run, table(30_000).tail(200)) <= 0.025


def test_a_limit_on_negative_flips_is_aimed_for(champion):
    _, free, _ = gated(table(30_000), champion, max_churn=0.2)
    _, limited, checks = gated(table(30_000), champion, max_churn=0.2, max_negative_flips=0.01)
    assert checks["negative_flips"].status == "pass"
    assert limited.churn["negative_flips"] < 0.01 < free.churn["negative_flips"]


def test_the_labels_that_judge_negative_flips_do_not_set_the_band(champion):
    frame, limits = table(12_000), {"model": "linear", "max_churn": 0.2, "max_negative_flips": 0.01}
    run = gated(frame, champion, **limits)[0]
    at = run.splits.gate.positions
    frame.loc[at[::7], "left"] = frame.loc[at[::7], "left"].map({"yes": "no", "no": "yes"})
    assert gated(frame, champion, **limits)[0].model.links[0].band == run.model.links[0].band > 0


def test_a_population_that_is_added_or_changed_is_a_change_but_its_order_is_not(champion, tmp_path):
    def again(earlier, people):
        people.drop(columns="left").to_csv(tmp_path / "people.csv", index=False)
        return retrain(table(5000), earlier, **COLUMNS, population=tmp_path / "people.csv")

    people = table(6000).tail(1000)
    assert retrain(table(5000), champion, **COLUMNS) is None
    assert (second := again(champion, people)).verdict.churn_rows == 1000
    assert again(second, people[::-1]) is None
    assert again(second, people[1:]).verdict.churn_rows == 999


@pytest.mark.exhaustive
def test_segments_are_reported_with_caveats_and_wider_bounds(champion):
    frame = table(20_000)
    frame["group"] = np.select(
        [frame.index < 200, (frame["left"] == "no") & (frame.index % 4 == 0)], ["few", "loyal"], "rest"
    )
    _, found, checks = gated(frame, champion, segment=["group"], drop=["group"])
    assert {s.value: s.caveat for s in found.segments} == {"few": "tiny", "loyal": "single class", "rest": None}
    assert sum(s.rows for s in found.segments) == len(found.gate.labels)
    assert sum(s.rows * s.churn.estimate for s in found.segments) == pytest.approx(
        checks["churn"].estimate * len(found.gate.labels)
    )
    assert not any("[" in name for name in checks)
    alone, among_many = (
        gated(frame, champion, segment=columns, drop=["group"])[1].segments[2]
        for columns in (["group"], ["group", "region"])
    )
    assert alone.churn.bound < among_many.churn.bound


def test_a_gated_segment_fails_where_the_whole_passes():
    frame = table(30_000)
    hidden = np.where(frame["left"] == "yes", 0.7, 0.3) > np.random.default_rng(0).random(30_000)
    _, _, checks = gated(frame.assign(hidden=hidden), segment=["hidden"], drop=["hidden"], gate_segments=True)
    assert (checks["calibration"].status, checks["calibration[hidden=true]"].status) == ("pass", "fail")


def test_gated_segments_are_aimed_for(champion):
    _, _, checks = gated(table(30_000), champion, segment=["contract"], gate_segments=True, max_segment_churn=0.02)
    assert [check.status for name, check in checks.items() if name.startswith("churn[")] == ["pass"] * 3


def test_a_prior_restores_the_real_probabilities_of_a_table_sampled_by_class():
    frame, (fresh, truth) = table(30_000), subscribers(10_000, seed=3)
    rate, sampled = (frame["left"] == "yes").mean(), frame[(frame["left"] == "yes") | (frame.index % 4 == 0)]
    (naive, _, _), (corrected, _, checks) = gated(sampled), gated(sampled, prior=rate)
    assert naive.model.predict(fresh)["probability"].mean() > truth.mean() + 0.15
    assert corrected.model.predict(fresh)["probability"].mean() == pytest.approx(truth.mean(), abs=0.02)
    assert checks["calibration"].status == "pass"


def test_three_free_months_go_to_a_customer_at_half_and_not_to_one_at_a_fifth():
    monthly = Column("monthly", "number")
    rows, probability = Rows({monthly: np.array([80, 80, 0, np.nan])}, 4), np.array([0.5, 0.2, 0.9, 0.9])
    policy = ThresholdPolicy(value=Amount(12, monthly), cost=Amount(3, monthly))
    assert policy.decide(probability, rows).tolist() == [True, False, False, False]
    np.testing.assert_allclose(policy.money(rows, probability)["value_at_risk"], [480, 192, 0, np.nan])
    np.testing.assert_allclose(policy.money(rows, probability)["expected_gain"], [240, -48, 0, np.nan])


def test_churn_and_profit_are_those_of_each_rows_own_threshold():
    money = {"value": "12*monthly_charges", "offer_cost": 100, "offer_success": 0.5}
    champion = retrain(table(5000), **COLUMNS, **money)
    run, found, checks = gated(table(30_000), champion, **money)
    gate = table(30_000).iloc[found.gate.positions]
    old, new = champion.model.predict(gate), run.model.predict(gate)
    assert (new["decision"] == (new["probability"] >= 100 / (6 * gate["monthly_charges"])) ^ (new["held"] == 1)).all()
    assert (new["decision"] == (new["expected_gain"] >= 0) ^ (new["held"] == 1)).all()
    assert checks["churn"].status == "pass"
    assert checks["churn"].estimate == pytest.approx((old["decision"] != new["decision"]).mean())
    offered = gate[new["decision"] == 1]
    assert found.profit["calibrated"]["profit"] == pytest.approx(
        (6 * offered["monthly_charges"] * (offered["left"] == "yes") - 100).sum()
    )
