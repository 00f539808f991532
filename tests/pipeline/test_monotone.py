from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.monotone_errors import missed
from churngate.config import Settings
from churngate.errors import ChurngateError
from churngate.model.policies.bands import BandPolicy
from churngate.model.store import load, save
from churngate.training.calibration.curves import FITS
from churngate.training.calibration.fit import fit_calibration
from churngate.workflows.compare import compare
from tests.support.pipeline import checks_of, retrain

QUICK = {
    "target": "y",
    "id": "id",
    "trees": {"max_iter": 12, "learning_rate": 0.4},
    "lightgbm": {"n_estimators": 12, "learning_rate": 0.4},
    "xgboost": {"n_estimators": 12, "learning_rate": 0.4},
}
MONOTONE = ["debt:+", "opened:-"]
BANDS = {"bands": "0.2,0.3,0.4,0.5,0.6", "max_churn": 0.15, "calibration": "bayes", "bayes_edges": 40}


def loans(rows, seed=0):
    """Risk rises with debt and falls with the date, with a wave in each that a free model follows."""
    rng = np.random.default_rng(seed)
    debt, day, other, luck, gap, region = rng.random((rows, 6)).T
    odds = 3 * debt + 0.5 * np.sin(14 * debt) - 1.5 * day + 0.4 * np.sin(18 * day) + 2 * other + (region < 0.3) - 2.4
    return pd.DataFrame(
        {
            "id": [f"{seed}-{at}" for at in range(rows)],
            "debt": np.where(gap < 0.1, np.nan, debt.round(3)),
            "opened": pd.Timestamp("2021-01-01") + pd.to_timedelta((day * 1000).round(), "D"),
            "other": other,
            "region": np.array(["north", "south", "west"])[(region * 3).astype(int)],
            "y": (luck < expit(odds)).astype(int),
        }
    )


def wrong_moves(model):
    """Count the new rows for which any served column falls as debt grows, or as the date goes back."""
    rows, wrong = loans(150, seed=9), set()
    for name, values in (("debt", np.linspace(-0.1, 1.1, 25)), ("opened", pd.date_range("2020-12", "2024", 25)[::-1])):
        stacked = pd.concat([rows.assign(**{name: value}) for value in values], ignore_index=True)
        served = model.for_server().predict(stacked)
        for column in {"probability", "decision", "band"} & set(served):
            wrong |= set(np.nonzero(np.diff(served[column].to_numpy().reshape(25, -1), axis=0) < -1e-6)[1])
    return len(wrong)


@cache
def free_champion():
    return retrain(loans(2500), **QUICK)


@pytest.mark.parametrize(
    "more",
    [
        BANDS,
        pytest.param({"pin": True}, marks=pytest.mark.slow),
        pytest.param({"top": "30%", "max_churn": 0.05}, marks=pytest.mark.exhaustive),
        pytest.param({"model": "lightgbm", **BANDS}, marks=pytest.mark.exhaustive),
        pytest.param({"model": "xgboost", "calibration": "isotonic"}, marks=pytest.mark.exhaustive),
    ],
    ids=["bands", "pinned", "list", "lightgbm", "xgboost"],
)
def test_no_row_moves_the_wrong_way_over_three_releases(more):
    pytest.importorskip(more.get("model", "sklearn"))
    run = None
    # Only the first is given the setting: the others must remember it.
    for rows, monotone in ((1000, MONOTONE), (2000, ()), (3500, ())):
        run = retrain(loans(rows), run, **QUICK, **more, monotone=monotone)
        assert checks_of(run)["monotone"].passed
        assert wrong_moves(run.model) == 0
    assert len(run.model.links) == 3
    assert run.model.predict(loans(1000, seed=9))["held"].sum() > 10


def test_without_the_setting_rows_do_move_the_wrong_way():
    assert wrong_moves(free_champion().model) > 100
    assert "monotone" not in checks_of(free_champion())


@pytest.mark.slow
def test_an_ancestor_that_is_not_monotone_fails_and_the_advice_works():
    settings = QUICK | {"monotone": MONOTONE, "max_churn": 0.05}
    run = retrain(loans(6000), free_champion(), **settings)
    assert (checks_of(run)["monotone"].status, run.verdict.outcome) == ("fail", "rejected")
    assert "earlier model" in run.verdict.advice.cause and wrong_moves(run.model) > 0
    advised = retrain(loans(6000), free_champion(), **settings | run.verdict.advice.settings)
    assert (advised.verdict.outcome, advised.verdict.method) == ("promoted", "standalone")
    assert wrong_moves(advised.model) == 0


def test_gate_tries_a_model_from_elsewhere():
    rows, fresh = loans(1500), loans(300, seed=1)
    free, bound = (
        HistGradientBoostingClassifier(max_iter=10, monotonic_cst=signs).fit(rows[["debt", "other"]], rows["y"])
        for signs in (None, [1, 0])
    )

    def status(new, constraint):
        verdict = compare(free, new, fresh.assign(score=0.5), Settings(monotone=constraint))
        return next(check.status for check in verdict.checks if check.name == "monotone")

    assert [status(bound, "Debt:+"), status(bound, "debt:-"), status(free, "debt:+")] == ["pass", "fail", "fail"]
    with pytest.raises(ChurngateError, match="scores in a column"):
        status("column:score", "debt:+")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"monotone": "debt:+", "model": "forest"}, "forest model cannot be made monotone"),
        ({"monotone": "debt:+", "compare": "linear"}, "linear model cannot be made monotone"),
        ({"monotone": "region:+"}, "holds categories"),
        ({"monotone": "dept:+"}, 'is it "debt"'),
        ({"monotone": "debt:+", "drop": "debt"}, "does not learn from"),
        ({"monotone": "debt:+, DEBT:-"}, "two directions"),
        ({"monotone": "other:-", "value": "other", "offer_cost": "0.1", "pin": True}, "pin moves"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(more, message):
    with pytest.raises(ChurngateError, match=message):
        retrain(loans(200), **QUICK, **more)


@pytest.mark.slow
def test_a_constraint_is_stored_until_it_is_lifted_and_spares_the_decisions_of_an_amount(tmp_path):
    offers = QUICK | {"value": "debt", "offer_cost": "0.1"}
    frame = loans(1500).assign(debt=lambda rows: 1.1 - rows["debt"])
    first = retrain(frame, **offers, monotone=["debt:-", "opened:-"])
    assert checks_of(first)["monotone"].passed
    assert any("only the probability is monotone" in note for note in first.verdict.notes)
    save(first.model, tmp_path)
    assert load(tmp_path).contract.monotone == ("debt:-", "opened:-")
    assert load(tmp_path).predict(frame).equals(first.model.predict(frame))
    assert retrain(frame, first, **offers, monotone="debt:none").model.contract.monotone == ("opened:-",)


@pytest.mark.parametrize("method", FITS)
def test_no_calibrator_falls_where_the_labels_do(method):
    rng = np.random.default_rng(0)
    scores = rng.random(2000)
    labels = rng.random(2000) < 0.5 + 0.4 * np.sin(9 * scores)
    assert np.diff(fit_calibration(scores, labels, method, rising=True).apply(np.linspace(0, 1, 500))).min() > -1e-12


@pytest.mark.parametrize("width", [0.02, 0.1, 0.25])
def test_monotone_bands_rise_with_the_previous_band_and_flip_the_same_rows(width):
    usual = BandPolicy(0.5, (0.2, 0.3, 0.5, 0.55))
    probability, previous = np.meshgrid(np.linspace(0, 1, 201), np.arange(5))
    free, bound = (one.hold(probability, None, width, previous) for one in (usual, usual.monotone()))
    assert np.diff(free, axis=0).min() < 0 <= min(np.diff(bound, axis=axis).min() for axis in (0, 1))
    assert ((free == previous) == (bound == previous)).all()


def test_the_check_finds_a_small_step_down_between_neighbouring_values():
    assert missed(rows=200, values=1000, share=1, step="one", trials=10) == 0
    assert missed(rows=200, values=1000, share=0, step="one", trials=2) == 1
