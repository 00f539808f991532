"""A retrain does not hold the cells of a dropped column, unless something else reads them."""

import json

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.errors import DataError
from churngate.model.tabular.limits import text_bytes
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.runtime import Runtime
from tests.support.pipeline import EMPTY_SUITE, as_champion, full_retrain, retrain
from tests.support.project import table

BASE = {"target": "left", "id": "subscriber", "model": "linear", "calibration": "logistic"}
PLAIN = table(2000)
WITH_NOTES = PLAIN.assign(notes=[f"{row} " + "word " * 400 for row in range(len(PLAIN))])


@pytest.mark.parametrize(("suffix", "max_rows"), [("csv", None), ("parquet", None), ("parquet", 1000)])
def test_dropped_notes_are_not_held_and_change_nothing(tmp_path, suffix, max_rows):
    file = tmp_path / f"table.{suffix}"
    getattr(WITH_NOTES, f"to_{suffix}")(file, index=False)
    run = retrain(str(file), **BASE, drop=["Notes"], max_rows=max_rows)
    assert text_bytes(run.dataset.table) < text_bytes(WITH_NOTES) / 20
    expected = retrain(PLAIN, **BASE, max_rows=max_rows).model.predict(PLAIN)
    pd.testing.assert_frame_equal(run.model.predict(PLAIN), expected)
    later = retrain(str(file), run, **BASE, seed=1)
    assert text_bytes(later.dataset.table) < text_bytes(WITH_NOTES) / 20


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("region", {"segment": ["region"]}),
        ("usage_hours", {"value": "12*usage_hours", "offer_cost": "30"}),
        ("region", {"top": "10%", "id": None}),
    ],
)
def test_another_setting_still_gets_the_cells(column, values):
    found = retrain(PLAIN, **BASE | values, drop=[column]).dataset.table[column]
    assert found.nunique() == PLAIN[column].nunique() > 2


def test_so_does_a_rule_of_the_users(tmp_path):
    rule = {"type": "expect_column_value_lengths_to_be_between", "kwargs": {"column": "notes", "max_value": 100}}
    (suite := tmp_path / "suite.json").write_text(json.dumps({"expectations": [rule]}))
    with pytest.raises(DataError, match="word word"):
        full_retrain(WITH_NOTES, **BASE, drop=["notes"], suite=suite)


def test_so_do_the_champion_and_the_first_champion():
    first = retrain(PLAIN.head(1000), **BASE)
    second = retrain(PLAIN.head(1500), first, **BASE, drop=["contract"], method="baseline")

    class WithHistory(Runtime):
        first_champion = as_champion(first)

    third = pipeline.retrain(
        PLAIN, Settings(**BASE, suite=EMPTY_SUITE, method="baseline"), as_champion(second), WithHistory()
    )
    for run, key in ((second, "churn"), (third, "against_first")):
        rows = PLAIN.iloc[run.splits.gate.positions]
        flips = np.mean(first.model.predict(rows)["decision"] != run.model.predict(rows)["decision"])
        assert run.verdict.churn[key] == pytest.approx(flips) and flips > 0
