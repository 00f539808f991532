"""The cost of each kind of mistake, lists from a table with weights, and the recipe for free text."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.config import Settings
from churngate.config.file import build_settings
from churngate.errors import SettingsError
from churngate.model import store
from churngate.report.backtest import as_page
from churngate.workflows.backtest import backtest
from tests.support.manual import blocks
from tests.support.pipeline import checks_of, retrain

BASE = {"target": "bad", "id": "id", "model": "linear"}
COSTS = {"false_positive_cost": "100", "false_negative_cost": "0.5*loan"}


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, loan = rng.normal(size=rows).round(4), rng.uniform(100, 2000, rows).round(2)
    return pd.DataFrame({"id": np.arange(rows), "x": x, "loan": loan, "bad": (rng.random(rows) < expit(2 * x - 1)) * 1})


def cost(frame, decision):
    return (100 * (decision > frame["bad"]) + 0.5 * frame["loan"] * (decision < frame["bad"])).to_numpy()


def test_each_row_gets_the_decision_that_should_cost_less_and_the_verdict_counts_the_cost(tmp_path):
    frame = loans(6000)
    first = retrain(frame.head(300), **BASE, **COSTS)
    store.save(first.model, tmp_path)
    old = store.load(tmp_path).predict(frame)
    assert list(old) == ["probability", "decision", "held"]
    assert (old["decision"] == (old["probability"] * 0.5 * frame["loan"] >= (1 - old["probability"]) * 100)).all()
    run = retrain(frame, first, **BASE, **COSTS, max_churn=0.2)
    at, effect = run.splits.gate.positions, run.verdict.effect
    before, after = (6000 * cost(frame, one["decision"])[at].mean() for one in (old, run.model.predict(frame)))
    assert (effect.cost, effect.gain.estimate) == pytest.approx((after, before - after))
    assert "its mistakes should cost" in effect.results() and "offer" not in str(run.verdict.to_dict())


def test_a_backtest_ranks_by_the_cost_of_mistakes(tmp_path, monkeypatch):
    monkeypatch.setenv("CHURNGATE_HOME", str(tmp_path))
    frame, served = loans(3000).assign(t=np.arange(3000) // 100), []
    found = backtest(frame, Settings(**BASE, **COSTS, time="t"), periods=2, watch=served.append)
    costs = [
        cost(frame.iloc[one.rows.frame["id"].astype(int)], one.served[0].predictions.decision).sum() for one in served
    ]
    assert found.measure == "cost" and found.figure(found.strategies[0]) == pytest.approx(sum(costs))
    assert "cost of mistakes" in as_page(found)


@pytest.mark.parametrize("other", [{"false_negative_cost": None}, {"threshold": 0.3}, {"top": "5"}, {"value": "loan"}])
def test_the_costs_go_together_and_with_no_other_rule(other):
    with pytest.raises(SettingsError, match="cost"):
        build_settings(COSTS | other)


def test_a_list_from_a_weighted_sample_is_that_of_the_rows_that_it_stands_for():
    everyone = loans(40_000)
    weight = np.where(everyone["x"] > 0.5, 1, 10)
    sample = everyone.assign(weight=weight)[everyone["id"] % weight == 0]
    values = BASE | {"weight": "weight", "top": "4000"}
    first = retrain(sample.head(150), **values | {"top": "10%"})
    run = retrain(sample, **values)
    listed = run.model.predict(everyone)["decision"] == 1
    assert listed.sum() == 4000 and run.verdict.effect.rows == pytest.approx(40_000, rel=0.03)
    # With every row counted once, the list would be a third as long, and its hit rate over 95%.
    assert run.verdict.effect.hit_rates["new"] == pytest.approx(everyone["bad"][listed].mean(), abs=0.02)
    assert run.model.for_server().predict(everyone)["decision"].sum() == pytest.approx(4000, rel=0.1)

    held = retrain(sample, first, **values | {"top": "10%"}, max_turnover=0.03)
    old, new = (one.model.predict(everyone)["decision"] == 1 for one in (first, held))
    assert held.candidate.method == "hold" and checks_of(held)["turnover"].passed
    assert 0 < (new & ~old).sum() / old.sum() <= 0.03


def test_the_manuals_recipe_learns_from_words_in_texts_that_it_has_not_seen(tmp_path):
    (tmp_path / "words.py").write_text(blocks("docs/own-model.md", "python")[1])
    rng = np.random.default_rng(0)
    notes = pd.Series([" ".join(words) for words in rng.choice(["angry", *(f"word{n}" for n in range(30))], (1500, 8))])
    bad = rng.random(1500) < np.where(notes.str.contains("angry"), 0.7, 0.1)
    frame = loans(1500).assign(notes=notes.mask(rng.random(1500) < 0.1), plan=rng.choice(["a", "b"], 1500), bad=bad * 1)
    run = retrain(frame, **BASE | {"model": f"{tmp_path / 'words.py'}:make"}, keep=["notes"])
    store.save(run.model, tmp_path)
    unseen = frame.head(3).assign(notes=["Very angry, called twice word1 word2", "word1 word2 word3", None])
    angry, calm, silent = store.load(tmp_path).predict(unseen)["probability"]
    assert angry > 0.5 > max(calm, silent)
