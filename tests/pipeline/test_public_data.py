"""The public tables, as their publishers wrote them."""

import pandas as pd
import pytest

from benchmarks.common import ADULT_COLUMNS
from tests.support.needs import shared

TELCO = ("--target", "Churn", "--id", "customerID")
ADULT = ("--target", "y", "--positive", ">50K")


def head(relative, lines, path, header=""):
    path.write_text(header + "".join(shared(relative).read_text().splitlines(keepends=True)[:lines]))
    return path


def test_telco_from_half_to_whole(project):
    whole = shared("telco/Telco-Customer-Churn.csv")
    half = head("telco/Telco-Customer-Churn.csv", 3522, project.folder / "half.csv")
    assert project.promote(half, columns=TELCO).json["version"] == 1
    assert project.run(half, columns=TELCO).json["outcome"] == "unchanged"
    result = project.run(whole, columns=TELCO)
    assert result.checks["churn"]["status"] == "pass"
    assert result.json["metrics"]["baseline"]["churn"] > 0.025


def test_telco_offers(project):
    money = ("--value", "12*MonthlyCharges", "--offer-cost", "3*MonthlyCharges")
    project.promote(head("telco/Telco-Customer-Churn.csv", 3522, project.folder / "half.csv"), *money, columns=TELCO)
    result = project.run(shared("telco/Telco-Customer-Churn.csv"), *money, columns=TELCO)
    assert result.checks["churn"]["status"] == "pass"
    assert [money["profit"] > 0 for money in result.json["profit"].values()] == [True] * 3
    offers = project.predict(shared("telco/Telco-Customer-Churn.csv"), "--version", 2)
    assert list(offers) == ["customerID", "probability", "decision", "value_at_risk", "expected_gain"]
    assert (offers["decision"] == (offers["probability"] >= 0.25)).all()


def adult(project, lines):
    return head("adult/adult.data", lines, project.folder / "adult.csv", ",".join(ADULT_COLUMNS) + "\n")


def test_adult_standalone_flips_at_most_the_budget_on_the_test_file(project):
    project.promote(adult(project, 16_280), columns=ADULT)
    project.promote(adult(project, None), "--method", "standalone", "--max-churn", 0.025, columns=ADULT)
    first, second = (
        project.predict(shared("adult/adult.test"), "--columns", ",".join(ADULT_COLUMNS), "--version", v)
        for v in (1, 2)
    )
    assert len(first) == 16_281
    assert (first["decision"] != second["decision"]).mean() <= 0.025


def test_a_linear_challenger_to_a_network_is_rejected_with_its_lowest_churn(project):
    project.promote(adult(project, 16_280), "--model", "network", columns=ADULT)
    result = project.run(adult(project, None), "--model", "linear", "--method", "standalone", columns=ADULT)
    assert (result.code, result.json["outcome"]) == (4, "rejected")
    assert "the lowest churn reached is" in result.json["notes"][0]
    assert result.json["smallest_budget"] > 0.025


def test_a_model_trained_on_adult_data_scores_adult_test(project):
    assert "--columns" in project.run(shared("adult/adult.data"), columns=ADULT).err
    project.promote(shared("adult/adult.data"), "--columns", ",".join(ADULT_COLUMNS), columns=ADULT)
    labels = pd.read_csv(shared("adult/adult.test"), header=None, skiprows=1)[14] == " >50K."
    assert (project.predict(shared("adult/adult.test"))["decision"] != labels).mean() < 0.135


@pytest.mark.parametrize(
    ("file", "flags", "rows"),
    [
        ("bank_marketing/bank-full.csv", ["--target", "y"], 45_211),
        ("credit_default/default of credit card clients.xlsx", ["--target", "default payment next month"], 30_000),
        ("online_shoppers/online_shoppers_intention.csv", ["--target", "Revenue"], 12_330),
        (
            "magic/magic04.data",
            ["--columns", "a,b,c,d,e,f,g,h,i,j,class", "--target", "class", "--positive", "g"],
            19_020,
        ),
    ],
)
def test_each_table_is_promoted_with_flags_alone(project, file, flags, rows):
    assert sum(project.promote(shared(file), columns=flags).json["rows"].values()) == rows


def test_german_credit_is_told_how_many_rows_would_do(project):
    names = ",".join(f"c{number}" for number in range(20)) + ",bad"
    result = project.run(
        shared("german_credit/german.data"), columns=["--columns", names, "--target", "bad", "--positive", 2]
    )
    assert any("too small to certify" in note and "rows would do" in note for note in result.json["notes"]), result.out
