"""A column that moves with time is neither damage nor drift, and a new unit or a placeholder in it still is."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.config import Settings
from churngate.data.splitting.keys import row_keys
from churngate.expectations.rule import load_rules
from churngate.findings.detectors import detect
from churngate.findings.evidence import TableWithSuite
from churngate.findings.new_rows import NewRows
from churngate.monitoring.health import examine
from tests.support.pipeline import dataset, full_retrain


def snapshot(month):
    """Return 300 customers at the end of a month: two counters, a running total and a countdown."""
    own, rng = np.random.default_rng(0), np.random.default_rng(month)
    tenure, x = own.integers(0, 6, 300) + month, rng.normal(size=300)
    columns = {"tenure": tenure, "days": 30 * month, "spent": tenure * own.uniform(20, 80, 300), "left": 40 - tenure}
    date = pd.Timestamp("2024-01-01") + pd.DateOffset(months=month)
    return pd.DataFrame({"id": range(300), "date": date, **columns, "x": x, "y": rng.random(300) < expit(2 * x - 1)})


def table(last, *, in_time, **changes):
    newest = snapshot(last).assign(**changes)
    return (
        pd.concat([*map(snapshot, range(1, last)), newest])
        if in_time
        else newest.drop(columns=["date", "days", "left"])
    )


def settings(in_time):
    return {"target": "y", "id": "id", "model": "linear"} | ({"time": "date"} if in_time else {})


@cache
def champion(in_time):
    return full_retrain(table(3, in_time=in_time), **settings(in_time))


def doubted(last, *, in_time, **changes):
    """Return the columns with a warning or worse, by the champion's suite and the search for damage."""
    run = champion(in_time)
    rows = dataset(table(last, in_time=in_time, **changes), run, **settings(in_time))
    new = NewRows.of(rows, row_keys(rows), run.release.profile, [])
    ranges = [
        rule
        for rule in load_rules(run.release.suite, rows)
        if "values_to_be_between" in rule.expectation.expectation_type
    ]
    found = detect(Settings(), TableWithSuite(rows, ranges, False, new.growing), new)
    return {one.column for one in found if one.severity != "info"}


def drifted(frame, in_time=True):
    run = champion(in_time)
    health = examine(run.model, run.release.profile, frame.drop(columns="y"), Settings(name="m"), 1)
    return {drift.column for drift in health.features if drift.breach}


@pytest.mark.parametrize(("last", "in_time"), [(4, True), (20, True), (4, False)])
def test_time_alone_gives_no_warning(last, in_time):
    assert doubted(last, in_time=in_time) == set()
    assert drifted(snapshot(last), in_time) <= (set() if in_time else {"spent"})


def test_a_retrain_remarks_on_it_below_the_top_of_its_report():
    run = full_retrain(table(4, in_time=False), champion(False), **settings(False))
    assert run.verdict.warnings == ()
    assert ("tenure", "info") in [(one.column, one.severity) for one in run.validation.findings]


@pytest.mark.parametrize("in_time", [True, False])
@pytest.mark.parametrize(
    "change",
    [lambda v: v * 30, lambda v: v * 2, lambda v: v.mask(v.index % 8 == 0, 9999)],
    ids=["days", "twice", "9999"],
)
def test_a_new_unit_or_a_placeholder_in_such_a_column_is_still_found(change, in_time):
    changes = {name: change(snapshot(4)[name]) for name in ("tenure", "spent")}
    assert doubted(4, in_time=in_time, **changes) == set(changes)
    assert drifted(snapshot(4).assign(**changes), in_time) == set(changes)


def test_one_row_past_a_counters_top_excuses_no_other_column():
    same = snapshot(3)
    changes = {"tenure": same["tenure"].mask(same.index == 0, 9), "spent": same["spent"] * 1.13}
    rows = dataset(table(3, in_time=False, **changes), champion(False), **settings(False))
    assert NewRows.of(rows, row_keys(rows), champion(False).release.profile, []).growing == {}
