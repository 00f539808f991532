"""Tables with more than `max_rows` rows, read in batches of a few thousand."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.config import Settings
from churngate.errors import DataError
from churngate.expectations.every_row import tallies
from churngate.expectations.rule import load_rules
from churngate.expectations.validate import results
from churngate.model.tabular import limits
from churngate.pipeline import retrain as pipeline
from churngate.pipeline import steps
from churngate.pipeline.runtime import Runtime
from tests.support.needs import library
from tests.support.pipeline import as_champion, dataset, full_retrain, retrain

BASE = {"target": "y", "id": "id", "model": "linear", "max_rows": 4000}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", 8000)


def table(rows=24_000, level=-1.0, seed=0):
    rng = np.random.default_rng(seed)
    x, plan = rng.normal(size=rows).round(4), rng.choice(["basic", "plus"], rows)
    y = rng.random(rows) < expit(level + 1.5 * x + 0.5 * (plan == "plus"))
    return pd.DataFrame({"id": np.arange(rows), "x": x, "plan": plan, "y": y * 1})


def sample_of(frame, champion=None, **values):
    settings, champion = Settings(**BASE | values), as_champion(champion)
    return steps.read(frame, settings, champion, scan=Runtime().scan(frame, settings, champion))


def test_any_order_and_source_gives_one_sample_and_one_fingerprint_that_sees_every_row(tmp_path):
    frame = table()
    run = retrain(frame, **BASE)
    assert 3800 < len(run.dataset.labels) <= 4000 and run.verdict.outcome == "promoted"
    assert run.verdict.rows["table"] == 24_000 and run.verdict.rows["taught"] == len(run.splits.train)
    assert "more rows would add little" in run.verdict.notes[0]
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "t.csv", index=False)
    shuffled.to_parquet(tmp_path / "t.parquet", index=False)
    with sqlite3.connect(tmp_path / "t.db") as database:
        shuffled.to_sql("t", database, index=False)
    assert retrain(str(tmp_path / "t.csv"), **BASE).model.predict(frame).equals(run.model.predict(frame))
    assert retrain(str(tmp_path / "t.parquet"), run, **BASE) is None
    assert retrain(f"sqlite:///{tmp_path / 't.db'}", run, **BASE, query="select * from t") is None
    frame.loc[frame.index[~frame["id"].isin(run.dataset.frame["id"])][-1], "x"] += 1
    assert retrain(frame, run, **BASE) is not None


def test_a_table_within_the_limit_is_read_whole_whatever_the_limit():
    run = retrain(table(4000), **BASE)
    assert run.dataset.whole is None and retrain(table(4000), run, **BASE | {"max_rows": None}) is None


def test_a_rare_class_is_drawn_more_often_and_its_probabilities_stay_true():
    frame = table(level=-6)
    run = retrain(frame, **BASE)
    assert run.dataset.labels.sum() > 0.9 * min(200, frame["y"].sum())
    assert run.model.predict(frame)["probability"].mean() == pytest.approx(frame["y"].mean(), rel=0.15)


def test_rows_that_are_new_since_the_champion_are_drawn_more_often_unless_they_are_too_young():
    frame, timed = table().assign(day=np.arange(24_000) // 240), {"time": "day", "label_delay": "10"}
    first = retrain(frame[frame["day"] < 99], **BASE, **timed)
    sample = sample_of(frame, first, **timed)
    days = sample.frame["day"].value_counts()
    assert days[89] == 240 and days.index.max() == 89 and days.drop(89).max() < 80
    assert np.average(sample.frame["day"] == 89, weights=sample.counts) == pytest.approx(1 / 90, rel=0.1)


def test_an_id_is_in_the_sample_with_all_its_rows_and_a_table_of_few_distinct_rows_keeps_its_mix():
    panel = table().assign(id=np.arange(24_000) % 6000)
    assert set(sample_of(panel).frame["id"].value_counts()) == {4}
    coarse = table().assign(x=lambda t: np.sign(t["x"])).drop(columns="id")
    assert sample_of(coarse, id=None).labels.mean() == pytest.approx(coarse["y"].mean(), abs=0.02)
    with pytest.raises(DataError, match='a few values of "id" have most of its rows'):
        sample_of(table().assign(id=np.arange(24_000) % 2))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("x", "#REF!", 'line {line} "#REF!"'),
        ("y", "maybe", "maybe"),
        ("plan", "gold", "1 of 24,000 rows do not: line {line}"),
    ],
)
def test_one_bad_cell_outside_the_sample_stops_the_run(tmp_path, column, cell, message):
    frame = table()
    at = frame.index[~frame["id"].isin(sample_of(frame).frame["id"])][-1]
    frame = frame.astype(str)
    frame.loc[at, column] = cell
    frame.to_csv(tmp_path / "t.csv", index=False)
    rule = {"type": "expect_column_values_to_match_regex", "kwargs": {"column": "plan", "regex": "^(?:basic|plus)$"}}
    (tmp_path / "suite.json").write_text(json.dumps({"name": "mine", "expectations": [rule]}))
    with pytest.raises(DataError) as refusal:
        pipeline.retrain(str(tmp_path / "t.csv"), Settings(**BASE, suite=tmp_path / "suite.json"))
    assert message.format(line=f"{at + 2}") in refusal.value.message


def test_a_share_is_judged_on_the_whole_table_and_not_batch_by_batch(tmp_path):
    frame = table()
    frame.loc[:2999, "plan"] = None

    def run(mostly):
        rule = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "plan", "mostly": mostly}}
        (tmp_path / "suite.json").write_text(json.dumps({"name": "mine", "expectations": [rule]}))
        return pipeline.retrain(frame, Settings(**BASE, suite=tmp_path / "suite.json"))

    assert not run(0.875).verdict.warnings
    with pytest.raises(DataError, match="3,000 of 24,000 rows do not"):
        run(0.876)


def test_the_champions_suite_knows_the_size_of_the_table_and_counts_as_great_expectations_does():
    first = full_retrain(table(), **BASE)
    assert not first.verdict.warnings and not full_retrain(table(30_000, seed=1), first, **BASE).verdict.warnings
    with pytest.raises(DataError, match=r"cut short.*found 9000"):
        full_retrain(table(9000), first, **BASE)
    odd = table(500).assign(
        x=lambda t: (9 * t["x"]).mask(t["id"] < 30), plan=["gold"] * 7 + [None] * 3 + ["plus"] * 490
    )
    batch = dataset(odd, target="y", id="id")
    rules = [rule.for_every_row() for rule in load_rules(first.release.suite, batch) if rule.is_about_rows]
    theirs = {one.rule: one.outcome for one in results(batch, rules)}
    expected = [(theirs[rule].judged, theirs[rule].found.get("unexpected_count", 0)) for rule in rules]
    assert [(one.judged, one.broken) for one in tallies(batch, rules)] == expected
    assert {(497, 7), (500, 30)} <= set(expected)


@pytest.mark.parametrize("setting", ["trees.max_iter", "lightgbm.n_estimators", "xgboost.n_estimators"])
def test_the_note_names_a_limit_on_trees_only_where_the_fit_was_still_gaining(setting):
    kind, key = setting.split(".")
    if kind != "trees":
        library(kind)
    stopped, settled = (
        retrain(table(8000), **BASE | {"model": kind, kind: {key: most}, "calibration": "logistic"}).verdict.notes[0]
        for most in (5, 1000)
    )
    assert stopped.endswith(f"still gaining at its limit of 5 trees, so try --set {setting}=20")
    assert "taught the model" in settled and "trees" not in settled
