"""A user's expectation gives the result that it gives in Great Expectations alone."""

import json
from pathlib import Path

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from churngate.expectations.draft import draft
from churngate.expectations.suite import suite_text
from tests.support import pipeline
from tests.support.project import table

RELEASED = Path(__file__).parents[1] / "compat/stored/format-1/suite.json"


def customers(count=240):
    at, rng = np.arange(count), np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": at + 1,
            "tenure": (tenure := rng.integers(1, 72, count)),
            "months": tenure,
            "left": 100 - tenure,
            "calls": pd.array(np.where(at % 9, at % 5, None), dtype="Int64"),
            "spend": rng.uniform(1, 500, count).round(2),
            "zip": rng.integers(10000, 10020, count),
            "active": at % 3 == 0,
            "plan": np.array(["basic", "Basic", "pro", "?"])[at % 4],
            "region": pd.Categorical(np.array(["north", "south"])[at % 2]),
            "signup": pd.date_range("2022-01-01", periods=count).strftime("%Y-%m-%d"),
            "y": np.where(at < 230, rng.integers(0, 2, count), np.nan),
        }
    )


def rule(kind, column=None, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": ({"column": column} if column else {}) | kwargs}


def where(name, operator, parameter):
    return {"column": {"name": name}, "operator": operator, "parameter": parameter, "type": "comparison"}


def numbered(rules):
    return [one | {"description": str(at)} for at, one in enumerate(rules)]


def findings(source, rules, meta=None, **settings):
    """Return the severity and the message for each rule that has a finding, by its place."""
    dataset = pipeline.dataset(source, **{"target": "y", "id": "id"} | settings)
    found = pipeline.suite_findings(dataset, {"expectations": numbered(rules), "meta": meta})
    return {int(one.message.split(": ")[1]): (one.severity, one.message) for one in found}


def severities(*arguments, **settings):
    return {at: severity for at, (severity, _) in findings(*arguments, **settings).items()}


def saved(frame, folder, **options):
    frame.to_csv(folder / "table.csv", index=False, **options)
    return str(folder / "table.csv")


HEADER, ACTIVE = list(customers()), where("active", "==", True)
QUERY = {"row_condition": "zip > 10003 and not active", "condition_parser": "pandas"}
# A kind, the arguments that its two rules share, the one in which they differ, and its two values.
PAIRS = [
    ("column_values_to_be_between", {"column": "id"}, "max_value", 240, 239),
    ("column_values_to_be_between", {"column": "tenure", "row_condition": where("y", "==", 1)}, "max_value", 72, 10),
    ("column_max_to_be_between", {"column": "spend", "row_condition": ACTIVE}, "max_value", 500, 9),
    ("column_min_to_be_between", {"column": "id", **QUERY}, "max_value", 30, 1),
    ("column_mean_to_be_between", {"column": "y"}, "max_value", 0.7, 0.3),
    ("column_sum_to_be_between", {"column": "active"}, "max_value", 80, 79),
    ("column_max_to_be_between", {"column": "signup"}, "min_value", "2022-06-01", "2023-06-01"),
    ("column_values_to_be_of_type", {"column": "tenure"}, "type_", "int64", "float64"),
    ("column_values_to_be_of_type", {"column": "signup"}, "type_", "str", "datetime64"),
    ("column_values_to_be_of_type", {"column": "active"}, "type_", "bool", "str"),
    ("column_values_to_be_of_type", {"column": "calls"}, "type_", "float64", "int64"),
    ("column_values_to_be_of_type", {"column": "region"}, "type_", "str", "CategoricalDtypeType"),
    ("column_values_to_match_regex", {"column": "zip"}, "regex", r"^\d{5}$", r"\.0$"),
    ("column_value_lengths_to_equal", {"column": "signup"}, "value", 10, 19),
    ("column_values_to_match_strftime_format", {"column": "signup"}, "strftime_format", "%Y-%m-%d", "%d/%m/%Y"),
    ("column_values_to_be_in_set", {"column": "plan"}, "value_set", ["basic", "Basic", "pro", "?"], ["basic", "pro"]),
    ("column_values_to_be_in_set", {"column": "active"}, "value_set", [True, False], [True]),
    ("column_distinct_values_to_equal_set", {"column": "calls"}, "value_set", [0, 1, 2, 3, 4], [0, 1]),
    ("column_unique_value_count_to_be_between", {"column": "plan"}, "min_value", 4, 5),
    ("column_values_to_not_be_null", {}, "column", "plan", "y"),
    ("column_values_to_be_unique", {}, "column", "id", "zip"),
    ("column_values_to_be_increasing", {}, "column", "id", "spend"),
    ("column_pair_values_to_be_equal", {"column_A": "tenure"}, "column_B", "months", "left"),
    ("column_pair_values_a_to_be_greater_than_b", {"column_B": "id"}, "column_A", "zip", "tenure"),
    ("multicolumn_sum_to_equal", {"column_list": ["tenure", "left"]}, "sum_total", 100, 99),
    ("compound_columns_to_be_unique", {}, "column_list", ["signup", "plan"], ["region", "plan"]),
    ("table_columns_to_match_ordered_list", {}, "column_list", HEADER, HEADER[::-1]),
    ("table_columns_to_match_set", {}, "column_set", HEADER, HEADER[1:]),
    ("table_column_count_to_equal", {}, "value", 12, 13),
    ("table_row_count_to_equal", {}, "value", 240, 230),
]  # fmt: skip


@pytest.mark.parametrize("form", ["csv", "parquet", "DataFrame"])
def test_each_rule_has_the_result_that_great_expectations_gives_it(form, tmp_path):
    source = frame = customers()
    if form == "csv":
        frame = pd.read_csv(source := saved(frame, tmp_path))
    elif form == "parquet":
        frame.to_parquet(source := str(tmp_path / "table.parquet"))
        frame = pd.read_parquet(source)
    rules = [rule(kind, **shared, **{key: value}) for kind, shared, key, *values in PAIRS for value in values]
    suite = gx.ExpectationSuite("alone", [ExpectationConfiguration(**one).to_domain_obj() for one in numbered(rules)])
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(frame)
    results = batch.validate(suite, result_format="BOOLEAN_ONLY").results
    failed = {int(result.expectation_config.description) for result in results if not result.success}
    assert [pair[0] for at, pair in enumerate(PAIRS) if len({2 * at, 2 * at + 1} & failed) != 1] == []
    assert severities(source, rules) == dict.fromkeys(failed, "critical")


def test_a_rule_that_checks_nothing_is_reported():
    rules = [
        rule("column_values_to_be_between", "tenure", max_value=10, row_condition=where("plan", "==", "gold")),
        rule("column_values_to_not_be_null", "id", row_condition=where("y", "==", 2)) | {"severity": "info"},
        rule("column_values_to_not_be_null", "tenure", row_condition=where("absent", "==", 1)),
        rule("column_mean_to_be_between", "plan", max_value=1) | {"severity": "info"},
    ]
    found = findings(customers(), rules)
    assert [found[at][0] for at in range(4)] == ["warning", "warning", "critical", "warning"]
    assert "where plan == gold; its condition selects no row" in found[0][1]
    assert "selects no row" in found[1][1]
    assert "could not be checked" in found[2][1]
    assert "could not be checked" in found[3][1]


@pytest.mark.parametrize("written", ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", None])
def test_dates_are_compared_as_dates_and_a_bound_without_a_time_is_a_whole_day(written, tmp_path):
    times = pd.Series(pd.date_range("2022-01-01 10:00", periods=240, tz="UTC"))
    frame = customers().assign(day=np.arange(1, 241), seen=times.dt.strftime(written) if written else times)
    rules = [
        rule("column_values_to_be_between", "seen", min_value="2022-01-01", max_value="2022-08-28"),
        rule("column_values_to_be_between", "seen", max_value="2022-08-27"),
        rule("column_min_to_be_between", "seen", min_value="2022-01-01T12:00:00+02:00"),
        rule("column_min_to_be_between", "seen", min_value="2022-01-01", strict_min=True),
        rule(
            "column_min_to_be_between",
            "day",
            min_value=32,
            max_value=32,
            row_condition=where("seen", ">", "2022-02-01"),
        ),
    ]
    found = findings(saved(frame, tmp_path) if written else frame, rules)
    assert sorted(found) == [1, 3]
    assert "1 of 240 rows do not" in found[1][1]


def test_numbers_in_another_notation_are_compared_as_numbers_and_matched_as_text(tmp_path):
    frame = customers().assign(fee=lambda rows: "$" + rows["tenure"].astype(str)).astype({"y": "Int64"})
    rules = [
        rule("column_values_to_be_between", "spend", min_value=1, max_value=500),
        rule("column_values_to_be_between", "spend", max_value=100),
        rule("column_max_to_be_between", "fee", min_value=70, max_value=71),
        rule("column_values_to_match_regex", "fee", regex=r"^\$"),
        rule("column_max_to_be_between", "tenure", max_value=9, row_condition=where("fee", "<", 10)),
    ]
    found = findings(saved(frame, tmp_path, sep=";", decimal=","), rules, decimal=",")
    assert list(found) == [1]
    assert f"{(frame['spend'] > 100).sum()} of 240 rows do not: line " in found[1][1]


def test_rules_that_were_written_for_the_cells_as_read_go_on_working(tmp_path):
    file, spelt = (
        saved(customers(), tmp_path),
        rule("column_values_to_be_in_set", "region", value_set=["North", "South"]),
    )
    rules = [
        rule("column_mean_to_be_between", "y is positive", min_value=0.3, max_value=0.7),
        rule("column_min_to_be_between", "y", min_value=1, row_condition=where("y is positive", "==", 1)),
        rule("column_values_to_be_between", "spend", max_value=500, row_condition=where("active", "==", "false")),
        rule("column_values_to_be_between", "tenure", max_value=9, row_condition=where("active", "==", "true")),
        spelt,
        spelt | {"meta": {"as_read": True}},
        rule("column_values_to_be_between", "tenure", max_value=9, row_condition=where("y", "==", 1)),
    ]
    assert severities(file, rules, {"churngate_format": 1}) == {3: "critical", 4: "warning", 6: "critical"}
    severity, message = findings(file, [spelt])[0]
    assert (severity, '"as_read": true' in message) == ("critical", True)


@pytest.mark.parametrize("released", [True, False])
def test_drafted_rules_see_the_cells_as_read_after_an_edit_too(released):
    frame = table(1000).assign(joined="2020-01-01")
    drafted = RELEASED.read_text() if released else suite_text(draft(pipeline.dataset(frame, target="left")))
    suite = json.loads(drafted.replace('"mostly": 0.1}', '"mostly": 0.5}'))
    suite["expectations"].append(rule("table_columns_to_match_set", column_set=list(frame)))
    changed = frame.assign(contract=frame["contract"].str.upper(), plan="?")
    found = pipeline.suite_findings(pipeline.dataset(changed, target="left"), suite)
    assert {(one.severity, one.column) for one in found} == {("critical", "plan"), ("warning", "plan")}
