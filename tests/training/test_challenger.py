from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from churngate.model.chain import score_chain
from churngate.model.scoring import Model
from churngate.subscribers import subscribers
from churngate.training import fits
from churngate.training.estimators import fit_estimator
from churngate.training.examples import Examples, FitSpec
from churngate.training.folds import FOLDS
from churngate.training.stability.hold import MOST_ANCESTORS, prune
from churngate.training.stability.search import MULTIPLIERS, Trial, best, search
from churngate.training.weighting import fit_weighted
from tests.support.pipeline import retrain
from tests.support.project import table

# A few large steps make trees that are as good for these tests, and quick.
COLUMNS = {"target": "left", "id": "subscriber", "trees": {"max_iter": 20, "learning_rate": 0.3}}
QUICK = {"forest": {"n_estimators": 30}, "network": {"max_iter": 40}}
FRESH = subscribers(20_000, seed=9)[0]
seeded = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def churn(old, new):
    return (old.predict(FRESH)["decision"] != new.predict(FRESH)["decision"]).mean()


@cache
def chain():
    """Four releases, of four kinds, with two sets of columns and two thresholds."""
    run = retrain(table(2000), **COLUMNS, model="network", **QUICK)
    for rows, more in [
        (3000, {"model": "linear", "threshold": 0.45}),
        (4000, {"model": "forest"}),
        (6000, {"drop": ["plan"]}),
    ]:
        run = retrain(table(rows), run, **COLUMNS, **QUICK, **more, method="hold", max_churn=0.04)
    model = run.model
    assert [link.scorer.kind for link in model.links] == ["trees", "forest", "linear", "network"]
    return model


@pytest.mark.parametrize(
    ("kind", "budget"),
    [
        ("linear", 0.04),
        pytest.param("trees", 0.05, marks=pytest.mark.exhaustive),
        pytest.param("forest", 0.085, marks=pytest.mark.exhaustive),
        pytest.param("network", 0.05, marks=pytest.mark.exhaustive),
    ],
)
def test_standalone_meets_a_budget_that_a_plain_retrain_breaks(kind, budget):
    settings = COLUMNS | QUICK | {"model": kind, "trees": {}}
    champion = retrain(table(1200), **settings)
    run = retrain(table(10_000), champion, **settings, method="standalone", max_churn=budget)
    assert len(run.model.links) == 1
    assert churn(champion.model, run.model) <= budget < churn(champion.model, run.baseline)


@pytest.mark.slow
def test_standalone_trees_keep_much_of_the_gain_with_one_further_fit(monkeypatch):
    settings, made = COLUMNS | {"trees": {"max_iter": 60, "learning_rate": 0.3}, "max_churn": 0.05}, []
    champion = retrain(table(1200), **settings)
    monkeypatch.setattr(fits, "fit_estimator", lambda *given: made.append(1) or fit_estimator(*given))
    run = retrain(table(8000), champion, **settings, method="standalone")
    old, plain, mixed = (
        ((m.predict(FRESH)["probability"] - (FRESH["left"] == "yes")) ** 2).mean()
        for m in (champion.model, run.baseline, run.model)
    )
    assert churn(champion.model, run.model) <= 0.05 < churn(champion.model, run.baseline)
    assert old - mixed > 0.4 * (old - plain) > 0
    assert len(made) == FOLDS + 1


def test_hold_meets_a_tight_budget_and_keeps_the_gain_in_brier_score():
    champion = retrain(table(5000), **COLUMNS)
    run = retrain(table(30_000), champion, **COLUMNS, max_churn=0.01)
    old, plain, held = (
        ((m.predict(FRESH)["probability"] - (FRESH["left"] == "yes")) ** 2).mean()
        for m in (champion.model, run.baseline, run.model)
    )
    assert run.candidate.method == "hold"
    assert 0.002 < churn(champion.model, run.model) <= 0.01 < churn(champion.model, run.baseline) / 5
    assert old - held >= 0.8 * (old - plain) > 0


def test_auto_keeps_a_baseline_that_is_within_budget():
    run = retrain(table(6000), retrain(table(4000), **COLUMNS), **COLUMNS, max_churn=0.3)
    assert (run.candidate.method, run.model.links) == ("baseline", run.baseline.links)


@pytest.mark.parametrize(
    "more",
    [
        {"method": "standalone", "model": "linear"},
        {"method": "auto", "segment": "plan", "gate_segments": True},
    ],
)
@pytest.mark.slow
def test_the_gate_rows_labels_change_no_fitted_parameter(more):
    champion = retrain(table(2000), **COLUMNS)
    first = retrain(table(8000), champion, **COLUMNS, **more)
    changed, gate = table(8000), first.splits.gate.positions
    changed.loc[gate, "left"] = np.random.default_rng(0).choice(["yes", "no"], len(gate), p=[0.8, 0.2])
    second = retrain(changed, champion, **COLUMNS, **more)
    tried = [[(t.method, t.strength, t.churn, t.loss) for t in run.candidate.trials] for run in (first, second)]
    assert tried[0] == tried[1]
    for ours, theirs in zip(first.model.links, second.model.links, strict=True):
        assert (ours.band, ours.scorer.encoder, ours.scorer.calibration) == (
            theirs.band,
            theirs.scorer.encoder,
            theirs.scorer.calibration,
        )
    assert first.model.predict(FRESH).equals(second.model.predict(FRESH))


@seeded
@given(st.lists(st.integers(0, 299), min_size=1, max_size=100))
@pytest.mark.exhaustive
def test_a_rows_result_does_not_depend_on_its_batch(rows):
    pd.testing.assert_frame_equal(
        chain().predict(FRESH.iloc[rows]), chain().predict(FRESH.head(300)).iloc[rows], check_exact=True
    )


@pytest.mark.exhaustive
@seeded
@given(st.lists(st.floats(0, 1), min_size=2, max_size=3))
def test_a_wider_band_never_flips_more(bands):
    own, *ancestors = chain().links
    old = Model(tuple(ancestors), chain().contract).predict(FRESH.head(500))["decision"]
    flips = [
        Model((replace(own, band=band), *ancestors), chain().contract).predict(FRESH.head(500))["decision"] != old
        for band in [*sorted(bands), 1]
    ]
    assert all((wider <= narrower).all() for narrower, wider in pairwise(flips))
    assert not flips[-1].any()


def test_a_full_chain_loses_the_link_that_matters_least_and_not_the_oldest():
    trees, forest, linear, network = chain().links
    middle = [replace(forest, band=0.1), *[replace(linear, band=0.02)] * 6]
    links, rows = [replace(trees, band=0.1), *middle, network], chain().read(FRESH)
    kept = prune(links, [rows])
    assert [link.scorer.kind for link in kept] == ["trees", "forest", "linear", "network"]
    assert (score_chain(kept, rows).action == score_chain(links, rows).action).all()


@pytest.mark.exhaustive
def test_ancestry_stays_bounded_and_within_budget():
    run, churns, lengths = retrain(table(5000), **COLUMNS, model="linear"), [], []
    for step in range(11):
        champion, options = run, {"model": "linear", "method": "hold", "drop": ["region" if step % 2 else "autopay"]}
        run = retrain(
            table(6000 + 500 * step), champion, **COLUMNS, **options, keep=["autopay" if step % 2 else "region"]
        )
        churns.append(churn(champion.model, run.model))
        lengths.append(len(run.model.links))
    assert max(lengths) == MOST_ANCESTORS + 1
    assert max(churns) <= 0.025


def test_a_soft_target_is_fitted_as_its_rows_would_be():
    rng = np.random.default_rng(0)
    matrix, quarters = rng.normal(size=(200, 3)), rng.integers(0, 5, 200)
    soft = fit_weighted(LogisticRegression(C=4, tol=1e-10), Examples(matrix, quarters / 4))
    repeated = LogisticRegression(C=1, tol=1e-10).fit(
        matrix.repeat(4, axis=0), (np.arange(4) < quarters[:, None]).ravel()
    )
    np.testing.assert_allclose(soft.coef_, repeated.coef_, atol=1e-6)


def test_weighted_trees_are_fitted_to_the_bins_that_they_put_raw_values_in():
    rng = np.random.default_rng(0)
    matrix = np.where(rng.random((3000, 1)) < 0.1, np.nan, rng.lognormal(size=(3000, 1)))
    labels, weights = (rng.random(3000) < 0.5) * 1.0, rng.uniform(0.5, 2, 3000)
    one_tree = {"max_iter": 1, "learning_rate": 1, "max_leaf_nodes": 200, "min_samples_leaf": 1}
    trees = fit_estimator(FitSpec("trees", one_tree), Examples(matrix, labels, weights))
    rows = pd.DataFrame({"odds": trees.decision_function(matrix), "positive": labels * weights, "weight": weights})
    leaves, rate = rows.groupby("odds").sum(), np.average(labels, weights=weights)
    # A leaf's value is one Newton step from the base rate, on the rows that the fit put in it.
    step = (leaves["positive"] / leaves["weight"] - rate) / (rate * (1 - rate))
    assert len(leaves) > 100
    np.testing.assert_allclose(leaves.index, np.log(rate / (1 - rate)) + step, atol=1e-5)


def test_auto_pays_for_no_standalone_fit_where_it_can_hold():
    run = retrain(table(6000), retrain(table(3000), **COLUMNS), **COLUMNS)
    assert {trial.method for trial in run.candidate.trials} == {"baseline", "hold"}


@pytest.mark.parametrize("enough", [*MULTIPLIERS, np.inf])
@pytest.mark.parametrize("aim", [-1, 0.005, 0.02, 0.039])
def test_the_search_finds_the_smallest_multiplier_in_four_fits_wherever_it_starts(enough, aim):
    trials = search(lambda m: Trial("soft", m, 1 / (1 + m), 0, 0, m >= enough, loss=m), 0.04, aim)
    assert len(trials) <= 4
    assert best(trials).strength == min(enough, MULTIPLIERS[-1])


def test_the_best_of_several_kinds_is_kept():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    frame["y"] = frame["a"] * frame["b"] + rng.normal(0, 0.3, 2000) > 0
    assert retrain(frame, target="y", model="linear", compare=["trees"]).model.links[0].scorer.kind == "trees"
