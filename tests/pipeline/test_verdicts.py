"""Each way in which the gate holds a candidate back, and what it then says."""

import numpy as np
import pytest

from churngate.gating.conclusion import numbered
from tests.support.pipeline import checks_of, retrain
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber", "trees": {"max_iter": 20, "learning_rate": 0.3}}
CRUDE = {"method": "baseline", "calibration": "none", "trees": {"max_iter": 6}}


@pytest.fixture(scope="module")
def champion():
    return retrain(table(8000), **COLUMNS)


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        (["churn"], {"method": "baseline"}),
        (["calibration"], {"calibration": "none", "trees": {"max_iter": 1}, "max_churn": 1}),
        (["quality"], {"drop": ["contract", "satisfaction", "tenure_months"], "max_churn": 1}),
        (
            ["auc", "error", "negative_flips", "ece"],
            CRUDE | {"min_auc": 0.95, "max_error": 0.05, "max_negative_flips": 0.001, "max_ece": 0.01},
        ),
    ],
)
def test_each_check_can_fail(champion, names, settings):
    run = retrain(table(12_000), champion, **COLUMNS | settings)
    assert [checks_of(run)[name].status for name in names] == ["fail"] * len(names)
    assert (run.verdict.outcome, run.verdict.champion) == ("rejected", 1)


def test_a_budget_that_cannot_be_certified_names_one_that_can(champion):
    run = retrain(table(12_000), champion, **COLUMNS, max_churn=0)
    assert (run.verdict.outcome, checks_of(run)["churn"].estimate) == ("inconclusive", 0)
    assert "cannot be certified" in run.verdict.notes[0]
    again = retrain(table(12_000), champion, **COLUMNS, max_churn=run.verdict.smallest_budget)
    assert checks_of(again)["churn"].status == "pass"


def test_a_stale_champion_is_named_with_the_command_that_replaces_it(champion):
    changed = table(20_000)
    changed.loc[np.random.default_rng(0).random(20_000) < 0.3, "left"] = "yes"
    settings = COLUMNS | {"method": "baseline", "max_calibration_error": 0.035}
    # Settings that pass the gate are a better step than overruling it.
    verdict = retrain(changed, champion, **settings).verdict
    assert (verdict.stale_champion, verdict.advice.settings) == (True, {"method": "auto"})

    verdict = retrain(changed, champion, **settings, min_auc=0.95).verdict
    assert (verdict.outcome, verdict.stale_champion) == ("rejected", True)
    assert "The champion's probabilities no longer match" in verdict.advice.cause
    assert "churngate approve 2 --name left --reason" in numbered(verdict, 2).advice.command
