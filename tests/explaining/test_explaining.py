"""Why rows flip, and what a model relies on."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from benchmarks.generated import changed_effect
from churngate.config import Settings
from churngate.explaining.attribution import shapley_of_change
from churngate.explaining.release import concentrations, reliance_table
from churngate.tables import read_table
from churngate.workflows.flips import flips_table
from tests.support.pipeline import retrain

OPTIONS = {"target": "y", "model": "linear", "calibration": "none"}


@pytest.fixture(scope="module")
def versions():
    """Before and after one plan's customers became likelier to leave. The second holds some decisions."""
    old = retrain(changed_effect(None, 5000, 0), **OPTIONS)
    return old, retrain(changed_effect("a category shifts", 5000, 1), old, **OPTIONS, max_churn=0.06, redraft=True)


def test_for_linear_models_the_shapley_values_are_each_columns_own_change(versions):
    old, new = (run.model.links[0].scorer for run in versions)
    rows, chosen = versions[1].splits.gate.rows, np.arange(300)
    found = shapley_of_change(old, new, rows, chosen)
    (plan,) = (column for column in new.columns if column.name == "plan")

    def change(of):
        return logit(new.probability(of)) - logit(old.probability(of))

    alone = change(
        replace(
            rows.take(np.zeros(len(rows), int)),
            values=rows.take(np.zeros(len(rows), int)).values | {plan: rows.values[plan]},
        )
    )
    errors = found["plan"] - (alone - alone.mean())[chosen]
    assert abs(errors.mean()) < 0.03 and errors.std() < 0.2 < 0.5 < found["plan"].std()


def test_the_file_has_the_rows_that_flip_and_names_the_column_that_changed(versions):
    old, new = (run.numbered(1) for run in versions)
    frame = read_table(changed_effect(None, 2000, 2), Settings()).frame
    before, after = (release.predictor.predict(frame) for release in (old, new))
    table = flips_table(old, new, frame, Settings(), held=False)
    flipped = frame.index[before["decision"] != after["decision"]]
    assert table["row"].tolist() == flipped.tolist()
    assert table["new_probability"].tolist() == after["probability"][flipped].tolist()
    assert ((table["reason_1"] == "plan") & (table["value_1"] == "plus")).mean() > 0.9
    both = flips_table(old, new, frame, Settings(), held=True)
    assert (both["flipped"].sum(), both["held"].sum()) == (len(table), after["held"].sum())
    assert flips_table(new, new, frame, Settings(), held=False).shape == (0, table.shape[1])


def test_the_report_finds_the_group_that_flips_and_the_reliance_that_grew(versions):
    old, new = versions
    gate, scorer = new.splits.gate, new.model.links[0].scorer
    first, *_ = concentrations(gate, scorer.columns, new.assessment.served.differs_from(gate.champion))
    assert (first["column"], first["value"]) == ("plan", "plus")
    assert first["flips"] > 0.9 > 0.4 > first["rows"]
    assert concentrations(gate, scorer.columns, np.random.default_rng(0).random(len(gate)) < 0.05) == []
    table = reliance_table(scorer, old.model.links[0].scorer, gate.rows)
    assert max(table, key=lambda entry: entry["candidate"] - entry["champion"])["column"] == "plan"
    assert {"x6", "x7", "region"} <= {
        entry["column"] for entry in table if entry["candidate"] < table[0]["candidate"] / 5
    }
