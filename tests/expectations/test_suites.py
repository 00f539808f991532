import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from churngate.cli.main import main
from churngate.errors import DataError
from churngate.expectations.draft import draft
from tests.support import pipeline
from tests.support.pipeline import suite_findings
from tests.support.project import SUBSCRIBERS, table
from tests.support.public import public_table


def dataset(frame, target="left"):
    return pipeline.dataset(frame, target=target)


def corruptions(frame, target, numeric, any_column):
    yield "missing column", any_column, frame.drop(columns=any_column)
    yield "changed unit", numeric, frame.assign(**{numeric: frame[numeric] * 100})
    yield "emptied column", any_column, frame.assign(**{any_column: np.nan})
    yield "swapped labels", f"{target} is positive", frame.assign(**{target: 1 - frame[target]})
    yield "cut export", None, frame.head(len(frame) // 3)


@pytest.mark.parametrize("halves", [1, pytest.param(20, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", ["adult", "telco", "shoppers"])
def test_a_suite_passes_the_other_half_and_blocks_each_corruption(name, halves):
    frame = public_table(name)
    features = frame.columns.drop("y")
    numeric = frame[features].select_dtypes("number").columns
    for seed in range(halves):
        shuffled = frame.sample(frac=1, random_state=seed)
        suite, other = draft(dataset(shuffled.head(len(frame) // 2), "y")), shuffled.tail(len(frame) // 2)
        assert "critical" not in [finding.severity for finding in suite_findings(dataset(other, "y"), suite)]
        for what, column, broken in corruptions(
            other, "y", numeric[seed % len(numeric)], features[seed % len(features)]
        ):
            # Only the expectations that can be at fault are run, since the whole suite has just passed.
            found = suite_findings(dataset(broken, "y"), suite, column or "")
            assert column in [finding.column for finding in found if finding.severity == "critical"], (
                what,
                column,
                seed,
            )


def test_a_new_sample_passes_and_small_changes_only_warn():
    suite, fresh = draft(dataset(table(4000))), table(8000).tail(4000)
    assert suite_findings(dataset(fresh), suite) == []
    fresh.loc[fresh.index[:40], ["plan", "tenure_months"]] = ["family", 150]
    found = suite_findings(dataset(fresh), suite)
    assert {(finding.severity, finding.column) for finding in found} == {
        ("warning", "plan"),
        ("warning", "tenure_months"),
    }


def test_a_column_divided_by_a_hundred_is_stopped_too():
    found = suite_findings(
        dataset(table(4000).assign(usage_hours=lambda frame: frame["usage_hours"] / 100)), draft(dataset(table(4000)))
    )
    assert [finding.column for finding in found if finding.severity == "critical"] == ["usage_hours"]


@pytest.mark.exhaustive
def test_a_failure_names_the_column_the_count_and_lines_and_trains_nothing(project):
    project.promote(table(5000))
    broken = table(5000)
    broken["monthly_charges"] *= 100
    result = project.run(broken)
    assert (result.code, result.json["outcome"], result.json["champion"]) == (3, "invalid_data", 1)
    assert '"monthly_charges"' in result.err
    assert "5,000 of 5,000 rows do not: line 2 " in result.err
    assert "trained" not in result.err
    assert len(project.history()["versions"]) == 1
    assert project.run(broken, "--redraft").json["version"] == 2


def test_swapped_labels_are_stopped_even_where_the_classes_are_balanced():
    balanced, values = table(8000).groupby("left").head(2500), {"target": "left", "model": "linear"}
    champion = pipeline.retrain(balanced, **values)
    with pytest.raises(DataError, match="look swapped"):
        pipeline.retrain(balanced.replace({"left": {"yes": "no", "no": "yes"}}), champion, **values)


def test_init_proposes_a_date_as_the_time(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table(500).assign(joined=pd.date_range("2020-01-01", periods=500)).to_csv("table.csv", index=False)
    assert main(["init", "table.csv", *SUBSCRIBERS]) == 0
    assert 'the table has dates, in "joined"' in capsys.readouterr().out
    text = Path("churngate.toml").read_text()
    assert "time" not in tomllib.loads(text)
    assert tomllib.loads(text.replace('# time = "joined"', 'time = "joined"'))["time"] == "joined"


@pytest.mark.exhaustive
def test_init_writes_settings_and_a_suite_whose_edits_are_obeyed(project):
    result = project.command("init", project.file(table(5000)), *SUBSCRIBERS)
    assert result.code == 0
    assert [line.split()[1] for line in result.out.splitlines()[1:7]] == [
        "id",
        "category",
        "category",
        "category",
        "number",
        "number",
    ]
    assert "# The budget" in Path("churngate.toml").read_text()
    assert project.command("init", "table.csv", *SUBSCRIBERS).code == 2

    def run_with(*expectations):
        file = Path(f"expectations/{project.name}.json")
        file.write_text(json.dumps(drafted | {"expectations": drafted["expectations"] + list(expectations)}))
        return project.cli("run")

    drafted = json.loads(Path(f"expectations/{project.name}.json").read_text())
    young = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "Tenure_Months", "max_value": 12}}
    stopped = run_with(young)
    assert stopped.code == 3
    assert f"{(table(5000)['tenure_months'] > 12).sum():,} of 5,000 rows" in stopped.err
    absent = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "age"}, "severity": "warning"}
    assert 'column "age" is missing' in run_with(absent).err
    assert run_with({"type": "expect_magic", "kwargs": {}}).code == 2
    unique = {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "subscriber"}}
    labels = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "left", "value_set": ["yes", "no"]}}
    warned = run_with(young | {"severity": "warning"}, unique, labels)
    assert warned.code == 0, warned.err
    assert warned.err.count("warning:") == 1
