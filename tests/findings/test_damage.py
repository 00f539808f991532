"""Damage to the new rows stops a retrain, however few they are among the old ones. Drift does not."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import stream
from churngate.config import Settings
from churngate.errors import DataError
from churngate.pipeline import steps
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.validation import validate
from tests.support.pipeline import EMPTY_SUITE, as_champion, dataset, found_in, full_retrain, retrain

ORDERS = {"in time": {"time": "t"}, "by id": {"id": "t"}}
DAMAGE = {
    '"y" has labels that look shuffled': lambda rows: {"y": np.random.default_rng(0).permutation(rows["y"])},
    '"y" has labels that look swapped': lambda rows: {"y": 1 - rows["y"]},
    '"age" is missing in 67%': lambda rows: {"age": rows["age"].where(rows.index % 3 == 0)},
    '"income" is typically': lambda rows: {"income": rows["income"] / 12},
    '"months" is far outside': lambda rows: {"months": rows["months"].mask(rows.index % 3 == 0, -5)},
    '"rating" is 0 in': lambda rows: {"rating": rows["rating"].where(rows.index % 3 == 0, 0)},
    "looks swapped with": lambda rows: {"age": rows["months"], "months": rows["age"]},
    'far fewer of "basic"': lambda rows: {"plan": rows["plan"].replace("basic", "starter")},
}


@cache
def champion(order, drift="none"):
    return retrain(stream(drift, 8000, 2).head(4500), target="y", model="linear", **ORDERS[order])


def with_new_rows(order, change, drift="none", **settings):
    frame = stream(drift, 8000, 2)
    new = frame.iloc[4500:5700]
    table = pd.concat([frame.head(4500), new.assign(**change(new))])
    return retrain(table, champion(order, drift), target="y", model="linear", **ORDERS[order], **settings)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("sign", DAMAGE)
def test_damaged_new_rows_are_refused_by_name(order, sign):
    with pytest.raises(DataError, match="the table looks damaged") as refusal:
        with_new_rows(order, DAMAGE[sign])
    assert sign in refusal.value.message
    assert "approve" not in str(refusal.value)


@pytest.mark.parametrize("order", ORDERS)
def test_a_sudden_change_in_who_leaves_is_not_damage(order):
    assert with_new_rows(order, lambda rows: {}, "sudden").validation.findings == ()


def test_redraft_accepts_a_change_that_is_real():
    assert with_new_rows("in time", DAMAGE['far fewer of "basic"'], redraft=True).verdict.rows["gate"] == 900


def accepted_by(refusal):
    return re.findall(r'--accept "([^"]+)"', refusal.value.hint)


def test_accepting_one_finding_silences_no_other():
    renamed = DAMAGE['far fewer of "basic"']
    with pytest.raises(DataError) as refusal:
        with_new_rows("in time", renamed)
    accept = accepted_by(refusal)
    assert accept == ["plan:renamed"]
    warnings = with_new_rows("in time", renamed, accept=accept).verdict.warnings
    assert any('accepted as "plan:renamed"' in warning.message for warning in warnings)
    for name, damage in {
        "age:missing": DAMAGE['"age" is missing in 67%'],
        "y:swapped": DAMAGE['"y" has labels that look swapped'],
        "plan:missing": lambda rows: {"plan": renamed(rows)["plan"].where(rows.index % 2 == 0)},
    }.items():
        with pytest.raises(DataError) as refusal:
            with_new_rows("in time", lambda rows, damage=damage: renamed(rows) | damage(rows), accept=accept)
        assert accepted_by(refusal) == [name]


def test_a_new_unit_is_accepted_for_the_champions_suite_too():
    frame, settings = stream("none", 1500, 2).rename(columns={"income": 'pay "$"'}), {"target": "y", "model": "linear"}
    first, cents = full_retrain(frame, **settings), frame.assign(**{'pay "$"': frame['pay "$"'] * 100})
    with pytest.raises(DataError, match="breaks its expectations") as refusal:
        full_retrain(cents, first, **settings)
    accept = accepted_by(refusal)
    assert accept == ["pay ___:rescaled"]
    assert accept[0] in [one.name for one in full_retrain(cents, first, **settings, accept=accept).verdict.warnings]
    with pytest.raises(DataError, match="cut short"):
        full_retrain(cents.head(500), first, **settings, accept=accept)


def panel(ids, months, seed):
    """Return monthly rows of customers whose values and labels never change."""
    rng = np.random.default_rng(seed)
    spend = {f"spend{number}": rng.lognormal(3, 2, len(ids)) for number in range(10)}
    frame = pd.DataFrame({"id": ids, "note": rng.choice(["a", "b", None], len(ids))} | spend)
    frame = frame.assign(y=(rng.random(len(ids)) < np.where(frame["spend0"] > 20, 0.4, 0.1)).astype(int))
    return frame.merge(pd.DataFrame({"month": range(months)}), how="cross")


def test_a_few_new_ids_with_many_rows_each_are_not_taken_for_damage():
    settings = Settings(target="y", id="id", suite=EMPTY_SUITE)
    old = panel(np.arange(400), 12, 0)
    first = as_champion(retrain(old, target="y", id="id", model="linear"))
    for seed in range(1, 13):
        grown = pd.concat([old, panel(np.arange(400, 405), 12, seed)], ignore_index=True)
        found = validate(steps.read(grown, settings, first), settings, first, Runtime())
        assert found.validation.findings == ()


def test_a_column_that_only_tells_ids_apart_is_no_leak():
    frame = panel(np.arange(200), 12, 0).assign(street=lambda rows: "street" + rows["id"].astype(str))
    leaky = frame.assign(closed=frame["y"].map({0: "open", 1: "closed"}))
    assert [one.column for one in found_in(dataset(leaky, target="y", id="id"), "leak")] == ["closed"]


def test_a_group_of_few_ids_is_no_sign_of_incomplete_labels_but_one_of_many_is():
    def with_group(count):
        frame = panel(np.arange(600), 20, 0)
        inside = frame["id"] < count
        labels = frame["y"].mask(inside, 1).mask(inside & (frame["month"] % 2 == 0))
        return frame.assign(group=inside.map({True: "few", False: "rest"}), y=labels)

    assert found_in(dataset(with_group(3), target="y", id="id"), "incomplete") == []
    with pytest.raises(DataError, match='where column "group" is "few"') as refusal:
        retrain(with_group(40), target="y", id="id", model="linear")
    assert retrain(with_group(40), target="y", id="id", model="linear", accept=accepted_by(refusal)).verdict.warnings


def test_a_column_that_always_moves_with_time_is_not_taken_for_damaged():
    frame = stream("none", 6000, 2).assign(campaign=lambda rows: "wave " + (rows["t"] // 1250).astype(str))
    settings = {"target": "y", "time": "t", "model": "linear"}
    assert retrain(frame, retrain(frame.head(5000), **settings), **settings).validation.findings == ()


@pytest.mark.parametrize(("cause", "columns"), [("only leavers are marked", ["t"]), ("a storm", [])])
def test_one_last_day_looks_incomplete_only_if_its_missing_labels_explain_it(cause, columns):
    rng, days = np.random.default_rng(0), np.arange(100).repeat(200)
    labels, last = (rng.random(len(days)) < 0.25).astype(float), days == 99
    if cause == "a storm":
        labels[last] = np.where(rng.random(200) < 0.4, np.nan, 1)
    else:
        labels[last & (labels == 0)] = np.nan
    frame = pd.DataFrame({"t": days, "x": rng.random(len(days)), "y": labels})
    assert [finding.column for finding in found_in(dataset(frame, target="y", time="t"), "incomplete")] == columns
