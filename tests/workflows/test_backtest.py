"""A backtest's figures are those of the real retrains, each made without a look at the future."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import stream
from churngate.backtesting.recommendation import Recommendation
from churngate.cli.main import main
from churngate.config import Settings
from churngate.errors import DataError
from churngate.report.backtest import period_table
from churngate.workflows.backtest import backtest
from tests.support.pipeline import retrain, served_churn

COLUMNS = {"target": "y", "time": "t", "model": "linear"}
GRADUAL = stream("gradual", 6000, 0)


@pytest.fixture(scope="module")
def found():
    return backtest(GRADUAL, Settings(**COLUMNS), [0.2, 0.02], periods=3)


def test_each_periods_figures_are_those_of_the_retrain_before_it(found):
    first = retrain(GRADUAL.head(1800), **COLUMNS, max_churn=0.02)
    second, period = retrain(GRADUAL.head(3200), first, **COLUMNS, max_churn=0.02), GRADUAL.iloc[3200:4600]
    result, served = found.strategies[2].results[1], second.model.predict(period)
    assert [(one.first, one.rows) for one in found.periods] == [("1800", 1400), ("3200", 1400), ("4600", 1400)]
    assert (result.outcome, result.reason) == ("promoted", second.verdict.reason)
    assert result.metrics["brier"] == pytest.approx(((served["probability"] - period["y"]) ** 2).mean())
    assert result.metrics["error"] == pytest.approx((served["decision"] != period["y"]).mean())
    assert result.metrics["churn"] == pytest.approx(served_churn(first, second, period))


def test_under_drift_it_keeps_the_plain_retrains_gain_with_fewer_flips(found):
    never, plain, tight, loose = found.strategies
    assert [one.max_churn for one in found.strategies] == [None, None, 0.02, 0.2]
    assert never.series("churn")[1:] == [0, 0]
    assert (found.gain_kept(never), found.gain_kept(plain), found.gain_kept(tight) > 0.9) == (0, 1, True)
    assert plain.periods_over(0.02) == 2
    assert found.mean(tight, "churn") < 0.02 < found.mean(plain, "churn") / 2
    assert found.mean(loose, "error") < found.mean(tight, "error")


def test_the_gain_is_that_of_the_served_decisions_from_one_first_model(found):
    never, plain, tight, loose = found.strategies
    assert len({one.series("brier")[0] for one in found.strategies}) == 1
    for one in (plain, tight, loose):
        assert one.decision_gain.estimate == pytest.approx(found.mean(never, "error") - found.mean(one, "error"))
    assert (found.measure, found.recommendation.ranking) == ("error", (0.2, 0.02))


@pytest.mark.parametrize(
    ("outcome", "budget", "sentence"),
    [
        ("use_budget", 0.02, "Retrain with a budget of 2%."),
        ("holding_does_not_pay", None, "holding to these budgets is not clearly better than never retraining."),
        ("retraining_does_not_pay", None, "Retraining does not pay"),
        ("cannot_tell", None, "This history cannot tell"),
    ],
)
def test_each_recommendation_is_said_with_the_figures_of_its_budget(found, outcome, budget, sentence):
    advised = replace(found, recommendation=Recommendation(outcome, (0.2, 0.02), budget))
    reason, error = advised.to_dict()["recommendation"]["reason"], found.mean(found.with_budget(budget or 0.2), "error")
    assert sentence in reason
    assert sentence in " ".join(str(advised).split())
    assert f"churngate gets {error:.2%} of its decisions wrong" in reason


def test_given_the_population_it_spends_the_budget_and_no_more():
    ours = backtest(GRADUAL, Settings(**COLUMNS), [0.02], periods=2, with_population=True).strategies[2]
    assert 0.019 < ours.series("churn")[1] <= 0.02


def test_it_names_the_checks_that_held_a_retrain_back():
    found = backtest(GRADUAL, Settings(**COLUMNS, min_auc=0.99), periods=2)
    checks = found.to_dict()["strategies"][2]["results"][1]["checks"]
    assert [check["name"] for check in checks if check["status"] != "pass"] == ["auc"]
    assert "policy: --threshold 0.5; checks: churn, calibration, quality, auc, serving" in str(found)
    assert period_table(found, found.strategies[2])[-1][-1] == "rejected: auc"


def test_a_damaged_period_keeps_the_champion_and_the_replay_goes_on():
    broken = GRADUAL.assign(age=GRADUAL["age"].mask(GRADUAL.index >= 3200))
    results = backtest(broken, Settings(**COLUMNS), periods=3).strategies[2].results
    assert [result.outcome for result in results] == ["first_model", "promoted", "invalid_data"]
    assert '"age" is missing' in results[2].reason
    assert results[2].metrics["churn"] == 0


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2000) // 100, "D")
    # Only the later dates show that the day comes first.
    frame = GRADUAL.head(2000).assign(t=days.strftime("%d/%m/%Y")).rename(columns={"t": "<b>day</b>"})
    frame.sample(frac=1, random_state=0).to_csv("table.csv", index=False)

    def run(*flags):
        code = main(["backtest", "table.csv", "--target", "y", "--model", "linear", *flags])
        return code, *capsys.readouterr()

    return run


def test_the_command_prints_json_writes_a_page_and_stores_nothing_else(command, tmp_path):
    code, out, err = command("--time", "<b>day</b>", "--periods", "2", "--value", "visits", "--json")
    printed = json.loads(out)
    assert (code, [period["first"] for period in printed["periods"]]) == (0, ["2024-01-07", "2024-01-14"])
    assert [strategy["name"] for strategy in printed["strategies"]] == ["never", "plain", "churngate"]
    assert printed["strategies"][2]["mean"].keys() >= {"brier", "log_loss", "error", "k", "churn", "profit"}
    assert "period 2 of 2" in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backtest.html", "table.csv"]
    page = (tmp_path / "backtest.html").read_text()
    assert (page.count("<img"), f"{printed['strategies'][2]['mean']['brier']:.4f}" in page) == (8, True)
    never, _, ours = (sum(result["metrics"]["profit"] for result in one["results"]) for one in printed["strategies"])
    # One retrain bounds nothing.
    gain = {"estimate": pytest.approx(ours - never, abs=1e-6), "low": None, "high": None}
    assert printed["strategies"][2]["decision_gain"] == gain
    assert (printed["measure"], printed["recommendation"]["outcome"]) == ("profit", "cannot_tell")
    assert f"churngate makes an estimated profit of {ours:,.0f} in all" in page
    assert "profit is an estimate. It assumes that an offer saves" in page


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ([], 2, "add --time COL"),
        (["--time", "<b>day</b>", "--periods", "1"], 2, "at least two periods"),
        (["--time", "<b>day</b>", "--periods", "500"], 3, "at most 70"),
        (["--time", "plan"], 3, "neither dates nor numbers"),
        (["--max-churn", "2.5"], 2, "such as 2.5% or 0.025"),
        (["--output", "table.csv"], 2, "not the name of an HTML file"),
        (["--output", "absent/page.html"], 2, "cannot write"),
    ],
)
def test_bad_input_gets_a_message_and_no_page(command, tmp_path, flags, code, message):
    result = command(*flags)
    assert (result[0], message in result[2]) == (code, True), result
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_with_late_labels_it_starts_once_a_first_model_has_them_and_never_looks_ahead():
    delay = 7
    snapshots = GRADUAL.assign(t=GRADUAL.index // 200, customer=GRADUAL.index % 200).head(200 * (20 + delay))
    seen = []
    settings = Settings(**COLUMNS, id="customer", label_delay=str(delay))
    found = backtest(snapshots, settings, periods=2, watch=seen.append)
    assert (found.periods[-1].last, len(seen)) == ("19", 2)
    for step in seen:
        learnt_until = step.served[2].release.links[0].provenance.until
        assert learnt_until + delay < int(step.period.first)


def test_a_delay_that_leaves_no_periods_is_named():
    with pytest.raises(DataError, match="too short for its --label-delay"):
        backtest(GRADUAL, Settings(**COLUMNS, label_delay="2500"))
