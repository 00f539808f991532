"""The public tables, as their publishers wrote them."""

import pandas as pd
import pytest

from benchmarks.common import ADULT_COLUMNS
from churngate.config import Reading
from churngate.errors import DataError
from churngate.pipeline.reading import read_frame
from tests.support.needs import shared
from tests.support.pipeline import checks_of, full_retrain, retrain, served_churn

pytestmark = pytest.mark.slow

TELCO = {"target": "Churn", "id": "customerID"}
ADULT = {"target": "y", "positive": ">50K", "columns": ADULT_COLUMNS}
# For the tests that are about reading a table.
QUICK = {"max_iter": 30, "learning_rate": 0.3}


def head(relative, lines, path):
    path.write_text("".join(shared(relative).read_text().splitlines(keepends=True)[:lines]))
    return str(path)


def promoted(source, champion=None, **settings):
    run = retrain(str(source), champion, **settings)
    assert run.verdict.outcome == "promoted", run.verdict.reason
    return run


def test_telco_from_half_to_whole(tmp_path):
    half = pd.read_csv(shared("telco/Telco-Customer-Churn.csv")).tail(3522)
    first = full_retrain(half, **TELCO)
    assert (first.verdict.outcome, full_retrain(half, first, **TELCO)) == ("promoted", None)
    second = full_retrain(str(shared("telco/Telco-Customer-Churn.csv")), first, **TELCO, max_churn=0.015)
    assert second.verdict.outcome == "promoted"
    assert second.verdict.metrics["baseline"]["churn"] > 0.015 > second.verdict.churn["churn"] > 0


def test_telco_with_damaged_charges_and_tenures_is_refused_and_not_up_for_approval():
    frame = pd.read_csv(shared("telco/Telco-Customer-Churn.csv"))
    champion = retrain(frame, **TELCO)
    frame.loc[::2, "MonthlyCharges"], frame.loc[::3, "tenure"] = None, -5
    with pytest.raises(DataError, match=r'(?s)"MonthlyCharges" is missing in.*"tenure" is far outside'):
        retrain(frame, champion, **TELCO)


@pytest.mark.exhaustive
def test_telco_offers(tmp_path):
    money = TELCO | {"value": "12*MonthlyCharges", "offer_cost": "3*MonthlyCharges"}
    first = promoted(head("telco/Telco-Customer-Churn.csv", 3522, tmp_path / "half.csv"), **money)
    run = retrain(str(shared("telco/Telco-Customer-Churn.csv")), first, **money)
    assert checks_of(run)["churn"].status == "pass"
    assert [money["profit"] > 0 for money in run.verdict.profit.values()] == [True] * 3
    offers = run.model.predict(run.dataset.frame)
    assert list(offers)[:4] == ["probability", "decision", "value_at_risk", "expected_gain"]
    assert (offers["decision"] == (offers["probability"] >= 0.25) ^ (offers["held"] == 1)).all()


@pytest.mark.exhaustive
def test_adult_standalone_flips_at_most_the_budget_on_the_test_file(tmp_path):
    first = promoted(head("adult/adult.data", 16_280, tmp_path / "half.csv"), **ADULT)
    second = promoted(shared("adult/adult.data"), first, **ADULT, method="standalone")
    assert served_churn(first, second, read_frame(str(shared("adult/adult.test")), Reading(), first.release)) <= 0.025


@pytest.mark.exhaustive
def test_a_linear_challenger_to_a_network_is_rejected_with_its_lowest_churn(tmp_path):
    first = promoted(head("adult/adult.data", 16_280, tmp_path / "half.csv"), **ADULT, model="network")
    verdict = retrain(str(shared("adult/adult.data")), first, **ADULT, model="linear", method="standalone").verdict
    assert (verdict.outcome, verdict.smallest_budget > 0.025) == ("rejected", True)
    assert "the lowest churn reached is" in verdict.notes[0]


def test_a_model_trained_on_adult_data_scores_adult_test():
    with pytest.raises(DataError, match="--columns"):
        retrain(str(shared("adult/adult.data")), target="y")
    run = promoted(shared("adult/adult.data"), **ADULT, trees=QUICK)
    test = read_frame(str(shared("adult/adult.test")), Reading(), run.release)
    labels = pd.read_csv(shared("adult/adult.test"), header=None, skiprows=1)[14] == " >50K."
    assert (run.model.score(test).decision != labels).mean() < 0.135


@pytest.mark.parametrize(
    ("file", "settings", "rows"),
    [
        ("bank_marketing/bank-full.csv", {"target": "y"}, 45_211),
        ("credit_default/default of credit card clients.xlsx", {"target": "default payment next month"}, 30_000),
        ("online_shoppers/online_shoppers_intention.csv", {"target": "Revenue"}, 12_330),
        ("magic/magic04.data", {"columns": "a,b,c,d,e,f,g,h,i,j,class", "target": "class", "positive": "g"}, 19_020),
    ],
)
def test_each_table_is_promoted_with_flags_alone(file, settings, rows):
    assert sum(promoted(shared(file), **settings, trees=QUICK).verdict.rows.values()) == rows


def test_german_credit_is_told_how_many_rows_would_do():
    names = [*(f"c{number}" for number in range(20)), "bad"]
    notes = retrain(str(shared("german_credit/german.data")), columns=names, target="bad", positive=2).verdict.notes
    assert any("too small to certify" in note and "rows would do" in note for note in notes), notes
