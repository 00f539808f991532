"""Advice works if it is followed. The steps that need a registry are followed in tests/flows."""

import shlex

import numpy as np
import pytest

from churngate.cli.parser import parse
from churngate.gating.conclusion import numbered
from tests.support.pipeline import checks_of, retrain
from tests.support.project import table

LINEAR = {"target": "left", "id": "subscriber", "model": "linear"}
BY_REGION = {"segment": ["region"], "gate_segments": True, "max_calibration_error": 0.2}
TABLE = table(12_000)


def weak_champion(**settings):
    return retrain(table(1500), **LINEAR, drop=["satisfaction"], **settings)


@pytest.fixture(scope="module")
def champion():
    return weak_champion()


def typed(advice):
    """Return the settings that the command line makes of the advice's flags."""
    options = vars(parse(["run", *shlex.split(advice.command.removeprefix("add "))]))
    return {key: options[key] for key in advice.settings}


@pytest.mark.parametrize(
    ("check", "settings", "changed"),
    [
        ("churn", {"method": "baseline"}, {"method"}),
        ("churn", {"max_churn": 0.0005}, {"max_churn"}),
        ("turnover", {"top": "10%", "method": "baseline", "max_turnover": 0.02, "max_churn": 1}, {"method"}),
        ("negative_flips", {"max_churn": 1, "max_negative_flips": 0.0001}, {"max_negative_flips"}),
        (
            "churn[region=north]",
            BY_REGION | {"max_segment_churn": 0.001, "max_churn": 1},
            {"max_segment_churn"},
        ),
    ],
)
def test_the_settings_that_are_advised_pass_every_check(champion, check, settings, changed):
    champion = weak_champion(top=settings["top"]) if "top" in settings else champion
    run = retrain(TABLE, champion, **LINEAR, **settings)
    assert (checks_of(run)[check].status != "pass", set(run.verdict.advice.settings)) == (True, changed)
    assert retrain(TABLE, champion, **LINEAR, **settings | typed(run.verdict.advice)).verdict.outcome == "promoted"


def test_the_advice_holds_for_a_population(champion, tmp_path):
    table(20_000).tail(3000).drop(columns="left").to_csv(tmp_path / "next.csv", index=False)
    settings = LINEAR | {"method": "baseline", "population": str(tmp_path / "next.csv")}
    run = retrain(TABLE, champion, **settings)
    assert checks_of(run)["population_churn"].status == "fail"
    assert retrain(TABLE, champion, **settings | typed(run.verdict.advice)).verdict.outcome == "promoted"


@pytest.mark.exhaustive
def test_the_advice_holds_for_a_champion_that_cannot_be_held(champion):
    logged = TABLE.assign(old=champion.model.predict(TABLE)["probability"].to_numpy())
    settings = LINEAR | {"champion_scores": "old", "max_churn": 0.002}
    advice = retrain(logged, **settings).verdict.advice
    assert retrain(logged, **settings | typed(advice)).verdict.outcome == "promoted"


def test_waiting_for_the_rows_that_are_advised_settles_it():
    verdict = retrain(table(400), **LINEAR).verdict
    assert (verdict.outcome, verdict.advice.action) == ("inconclusive", "wait")
    assert f"{verdict.advice.rows:,} more" in verdict.advice.step
    assert retrain(table(400 + verdict.advice.rows), **LINEAR).verdict.outcome == "promoted"


def test_a_limit_that_no_budget_or_rows_can_meet_is_left_to_a_person(champion):
    verdict = retrain(TABLE, champion, **LINEAR, method="hold", min_auc=0.9, max_churn=0.0005).verdict
    advice = numbered(verdict, 2).advice
    assert (advice.action, "AUC" in advice.cause, advice.rows) == ("decide", True, None)
    assert len(advice.also) == len(verdict.unmet) - 1 > 0
    assert "budget of 0.05%" in " ".join(advice.also)
    assert ("churngate approve 2" in advice.command, "churngate" in advice.form) == (True, False)


def test_a_worse_model_leaves_nothing_to_do(champion):
    verdict = retrain(
        TABLE, champion, **LINEAR, max_churn=1, drop=["contract", "satisfaction", "tenure_months"]
    ).verdict
    assert (verdict.outcome, verdict.advice.action, verdict.champion) == ("rejected", "nothing", 1)


def test_labels_that_no_column_explains_are_for_the_user_to_fix():
    shuffled = table(4000).assign(left=np.random.default_rng(0).permutation(table(4000)["left"]))
    assert retrain(shuffled, **LINEAR).verdict.advice.action == "fix_data"
    assert retrain(table(4000), **LINEAR).verdict.advice.action == "nothing"
