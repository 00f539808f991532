"""`monitor` sees real change and only that, and what it expects without labels comes true."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.config import Settings
from churngate.monitoring.health import examine
from tests.support.pipeline import retrain

MONEY = {"value": "10*spend", "offer_cost": 100}


def rows(count, seed, mean=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(mean, size=count),
            "spend": rng.lognormal(3, 0.4, count),
            "verified": (rng.random(count) < 0.95).astype(int),
            "rare": (rng.random(count) < 0.02).astype(int),
            "rate": rng.choice([0.1, 0.2, 0.3], count, p=[0.04, 0.03, 0.93]),
            "sparse": np.where(rng.random(count) < 0.03, rng.normal(size=count), np.nan),
            "plan": rng.choice(["basic", "plus", "gold"], count, p=[0.9, 0.09, 0.01]),
            "signup": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, count), unit="D"),
        }
    )
    return frame.assign(y=(rng.random(count) < expit(2 * frame["a"] - 2)).astype(int))


def trained(frame, champion=None, **settings):
    return retrain(frame, champion, **{"target": "y", "model": "linear"} | settings)


@cache
def plain():
    return trained(rows(8000, 0), **MONEY)


def check(run, frame, treatment=None, **settings):
    stored = json.loads(json.dumps(run.release.profile, allow_nan=False))
    return examine(run.model, stored, frame, Settings(name="m", **settings), 1, treatment)


def drifted(health):
    return [drift.column for drift in (*health.features, health.scores) if drift.breach]


FRESH = rows(4000, 1)
BLIND = FRESH.drop(columns="y")


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("verified", 0, "0 in 100.0% of rows"),
        ("verified", BLIND.index % 2, "0 in 50.0% of rows"),
        ("verified", 3 * BLIND["verified"], "over 2 in 9"),
        ("rare", 0, "0 in 100.0% of rows"),
        ("rare", 9 * BLIND["rare"].where(BLIND.index % 8 > 0, 1), "over 2"),
        ("rate", BLIND["rate"].mask(BLIND.index % 3 == 0, 0.25), "0.2 to 0.3"),
        ("sparse", np.nan, "missing in 100.0% of rows"),
        ("spend", BLIND["spend"].mask(BLIND["spend"] > 34, 9999), "over "),
        ("spend", BLIND["spend"].mask(BLIND.index % 5 == 0), "missing in 20.0% of rows"),
        ("signup", "", "missing in 100.0% of rows"),
        ("signup", BLIND["signup"].mask(BLIND.index % 5 == 0), "missing in 20.0% of rows"),
        ("signup", "1970-01-01", "before 2021 in 100.0% of rows"),
        ("signup", "2099-12-31", "after 2043 in 100.0% of rows"),
    ],
)
def test_a_changed_column_is_a_breach_and_no_other_is(column, values, words):
    health = check(plain(), BLIND.assign(**{column: values}))
    assert [name for name in drifted(health) if name != "probability"] == [column]
    assert words in health.features[0].change


def test_a_new_category_is_named_however_rare_and_a_known_one_is_not():
    health = check(plain(), BLIND.assign(plan=BLIND["plan"].mask(BLIND.index < 2, "trial")))
    assert health.to_dict()["new_categories"] == [{"column": "plan", "names": ["trial"], "rows": 2}]
    assert check(plain(), BLIND.assign(plan=BLIND["plan"].str.upper())).new_categories == []


def test_probabilities_that_are_nearly_all_one_value_can_drift():
    def table(share, seed):
        rng = np.random.default_rng(seed)
        flag = rng.random(3000) < share
        return pd.DataFrame({"id": range(3000), "flag": flag, "y": rng.random(3000) < np.where(flag, 0.6, 0.1)})

    run = trained(table(0.95, 0), id="id")
    assert not check(run, table(0.95, 1)).scores.breach
    assert check(run, table(0.4, 1)).scores.breach


def test_later_dates_and_single_precision_are_no_change():
    later = BLIND.assign(signup=BLIND["signup"] + pd.Timedelta(days=1400))
    assert not any(drift.breach for drift in check(plain(), later).features)
    assert check(plain(), BLIND.assign(rate=BLIND["rate"].astype("float32").astype(float))).breaches == []


def test_small_samples_of_unchanged_rows_seldom_breach_but_broken_ones_do():
    run, options = plain(), Settings(name="m")
    samples = [BLIND.sample(size, random_state=seed) for size in (1, 5, 20, 60) for seed in range(25)]
    # At the 1% that is allowed, more than four in a hundred have a chance of 0.3%.
    assert sum(bool(examine(run.model, run.release.profile, one, options, 1).breaches) for one in samples) <= 4
    assert "verified" in drifted(check(run, BLIND.head(20).assign(verified=0)))


def test_rows_of_one_id_count_as_one_observation():
    run = trained(rows(3000, 0).assign(id=range(3000)), id="id")
    repeated = BLIND.head(8).assign(id=range(8)).iloc[np.repeat(np.arange(8), 100)]
    assert check(run, repeated).breaches == []
    assert check(run, repeated.assign(id="")).breaches


def by_class(frame):
    return frame[(frame["y"] == 1) | (frame.index % 12 == 0)]


def test_a_table_sampled_by_class_stands_for_rows_at_its_prior():
    whole = rows(15_000, 0)
    run, sample = trained(by_class(whole), prior=whole["y"].mean()), by_class(rows(8000, 2))
    for unchanged in (FRESH, BLIND):
        assert (check(run, unchanged).breaches, check(run, unchanged).notes) == ([], [])
    assert check(run, sample, prior=whole["y"].mean()).breaches == []
    guessed = check(run, sample)
    assert guessed.breaches == []
    assert "sampled by class" in guessed.notes[0]
    # Rows with no label cannot have been sampled by class, so there the same mix is a real change.
    assert "a" in drifted(check(run, sample.drop(columns="y")))
    assert "a" in drifted(check(run, sample, prior=sample["y"].mean()))


def surveyed(frame):
    frame = frame[(frame["a"] > 0.5) | (frame.index % 10 == 0)]
    return frame.assign(w=np.where(frame["a"] > 0.5, 1, 10))


def test_a_weighted_table_stands_for_rows_with_and_without_its_weights():
    run, survey = trained(surveyed(rows(10_000, 0)), weight="w"), surveyed(FRESH)
    for unchanged in (FRESH, BLIND, survey, survey.drop(columns="w")):
        assert check(run, unchanged).breaches == []
    assert "a" in drifted(check(run, survey.assign(w=1)))
    assert "a" in drifted(check(run, rows(2000, 3, mean=-1)))
    repeated = survey.loc[survey.index.repeat(survey["w"])].drop(columns="w")
    assert check(run, survey).observed == pytest.approx(check(run, repeated).observed)


def test_in_time_order_rows_like_the_newest_are_no_change_even_when_old_rows_weigh_less():
    def recent(count, seed):
        frame = rows(count, seed, mean=1.5)
        return frame.assign(y=1 - frame["y"])

    run = trained(pd.concat([rows(2400, 0, mean=-1), recent(3600, 2)]).assign(t=range(6000)), time="t")
    assert run.verdict.timeline["half_life"]
    health = check(run, recent(2000, 3).drop(columns="y"))
    assert (health.breaches, health.reference) == ([], "newest")
    assert "a" in drifted(check(run, rows(2000, 3, mean=3)))


@pytest.mark.parametrize("order", [{}, {"time": "t"}])
def test_a_forest_is_surer_of_its_own_rows_and_that_is_no_drift(order):
    table = rows(3000, 0).assign(**{"t": range(3000)} if order else {})
    run = trained(table, model="forest", forest={"n_estimators": 30, "min_samples_leaf": 1}, **order)
    for unchanged in (BLIND, table.drop(columns="y")):
        assert check(run, unchanged).breaches == []


def test_labels_from_the_time_that_a_version_learnt_from_neither_make_a_breach_nor_hide_one():
    table = rows(6000, 0).assign(t=range(6000))
    run = trained(table, time="t", model="forest", forest={"n_estimators": 30, "min_samples_leaf": 1})
    own = check(run, table)
    assert (own.breaches, own.labelled_rows, "6,000 rows are not checked" in own.notes[-1]) == ([], 0, True)
    later = rows(500, 1).assign(t=range(6000, 6500), y=lambda frame: 1 - frame["y"])
    alone, together = check(run, later), check(run, pd.concat([table, later], ignore_index=True))
    assert (together.labelled_rows, together.outcome) == (500, "breach")
    assert together.observed == pytest.approx(alone.observed, nan_ok=True)


def test_rows_like_the_population_are_no_change(tmp_path):
    rows(1000, 2, mean=1.5).drop(columns="y").to_csv(tmp_path / "next.csv", index=False)
    run = trained(rows(3000, 0), population=str(tmp_path / "next.csv"))
    health = check(run, rows(2000, 3, mean=1.5))
    assert (health.breaches, health.reference) == ([], "population")
    assert check(run, FRESH).reference == "table"


def counted(run, frame):
    yes, y = run.model.predict(frame)["decision"] == 1, frame["y"] == 1
    found = {"error": (yes != y).mean(), "precision": y[yes].mean(), "recall": yes[y].mean()}
    return found | {"profit": (10 * frame["spend"] * y - 100)[yes].sum()}


@pytest.mark.parametrize("mean", [0, 1])
def test_the_results_expected_without_labels_come_true(mean):
    frame = rows(20_000, 4, mean)
    expected, real = check(plain(), frame.drop(columns="y")).expected, counted(plain(), frame)
    for key in ("error", "precision", "recall"):
        assert expected[key] == pytest.approx(real[key], abs=0.025)
    assert expected["profit"] == pytest.approx(real["profit"], rel=0.1)


def test_only_labels_show_a_changed_relation_and_they_are_compared_with_their_own_rows():
    changed = FRESH.assign(y=1 - FRESH["y"])
    some = changed[changed["a"] > 0]
    health = check(plain(), changed.assign(y=some["y"], offered=0), treated="offered")
    assert health.labelled_rows == len(some)
    assert health.expected == pytest.approx(check(plain(), BLIND).expected)
    assert health.expected_where_labelled == pytest.approx(check(plain(), some.drop(columns="y")).expected)
    assert {key: health.observed[key] for key in counted(plain(), some)} == pytest.approx(counted(plain(), some))
    assert (health.calibration.status, drifted(health)) == ("fail", [])
    assert "the real error is well above the expected one" in health.notes[0]
    assert check(plain(), FRESH).notes == []


def test_held_rows_are_expected_at_their_own_risk_and_not_the_pinned_one():
    run = trained(rows(3000, 0), pin=True)
    (link,) = run.model.links
    # An ancestor with a far lower threshold holds many rows at yes.
    links = (replace(link, band=0.45), replace(link, policy=replace(link.policy, threshold=0.05)))
    model, frame = replace(run.model, links=links), rows(20_000, 4)
    served = model.score(frame)
    expected = examine(model, run.release.profile, frame, Settings(name="m"), 2).expected
    real = frame["y"][served.decision].mean()
    assert expected["precision"] == pytest.approx(real, abs=0.03)
    assert served.probability[served.decision].mean() > real + 0.1


PRICES = {
    "three": lambda rng, count: rng.choice([9.99, 19.99, 49.99], count),
    "cheap": lambda rng, count: rng.choice([0.99, 1.99, 4.99], count),
    "one rare": lambda rng, count: rng.choice([0.5, 9.99, 19.99], count, p=[0.001, 0.5, 0.499]),
    "many": lambda rng, count: (0.99 + rng.geometric(0.1, count)).round(2),
    "mixed": lambda rng, count: np.where(rng.random(count) < 0.4, 19.99, rng.lognormal(3, 0.5, count).round(2)),
}


@pytest.mark.parametrize("kind", PRICES)
def test_prices_that_move_by_a_cent_are_no_drift_but_a_real_rise_is(kind):
    rng = np.random.default_rng(2)
    run = trained(rows(4000, 0).assign(price=PRICES[kind](rng, 4000)))
    prices = PRICES[kind](rng, len(BLIND))
    for step in (0.01, -0.01, 0.01 * (BLIND.index % 2)):
        assert drifted(check(run, BLIND.assign(price=np.round(prices + step, 2)))) == []
    assert drifted(check(run, BLIND.assign(price=np.round(prices * 1.3, 2)))) == ["price"]
