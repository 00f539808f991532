"""Damage to the new rows stops a retrain, however few they are among the old ones. Drift does not."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import stream
from churngate.errors import DataError
from tests.support.pipeline import retrain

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
    assert with_new_rows(order, lambda rows: {}, "sudden").validation.messages("critical") == []


def test_redraft_accepts_a_change_that_is_real():
    assert with_new_rows("in time", DAMAGE['far fewer of "basic"'], redraft=True).verdict.rows["gate"] == 1200


def test_a_column_that_always_moves_with_time_is_not_taken_for_damaged():
    frame = stream("none", 6000, 2).assign(campaign=lambda rows: "wave " + (rows["t"] // 500).astype(str))
    settings = {"target": "y", "time": "t", "model": "linear"}
    assert retrain(frame, retrain(frame.head(5000), **settings), **settings).validation.messages("critical") == []
