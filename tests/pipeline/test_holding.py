"""Held decisions: what is served for them, what they cost, and how they are let go."""

import numpy as np
import pytest

from churngate.report.summary import as_text
from tests.support.pipeline import checks_of, retrain, served_churn
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber", "model": "linear", "value": "12*monthly_charges"}
ROWS = table(12_000)


@pytest.fixture(scope="module")
def champion():
    return retrain(table(400), **COLUMNS)


@pytest.fixture(scope="module")
def unpinned(champion):
    return retrain(ROWS, champion, **COLUMNS)


def test_by_default_only_the_decision_is_held(champion, unpinned):
    old, plain, new = (model.predict(ROWS) for model in (champion.model, unpinned.baseline, unpinned.model))
    held = new["held"] == 1
    assert new["probability"].equals(plain["probability"])
    assert held.equals(new["decision"] != plain["decision"])
    assert held.mean() > 0.03
    assert new["decision"][held].equals(old["decision"][held])
    assert "pins" not in as_text(unpinned.verdict)


def test_a_pin_moves_the_probability_but_never_the_money_and_says_how_far(champion, unpinned):
    run = retrain(ROWS, champion, **COLUMNS, pin=True)
    gate = run.splits.gate.frame
    pinned, true = run.model.predict(gate), unpinned.model.predict(gate)
    assert ((pinned["probability"] >= 0.5) == pinned["decision"]).all()
    assert pinned.drop(columns="probability").equals(true.drop(columns="probability"))
    gaps = (pinned["probability"] - true["probability"])[pinned["held"] == 1].abs()
    said = (
        f"it pins {len(gaps):,} of {len(gate):,} probabilities to the threshold, which puts them {gaps.mean():.3f} off"
    )
    assert any(note.startswith(said) for note in run.verdict.notes)


def test_the_backlog_is_the_share_held_and_the_error_that_the_probabilities_expect_of_it(unpinned):
    served, backlog = unpinned.model.predict(unpinned.splits.gate.frame), unpinned.verdict.backlog
    assert backlog["held"] == pytest.approx(served["held"].mean())
    assert backlog["error"] == pytest.approx((served["held"] * np.abs(2 * served["probability"] - 1)).mean())
    assert f"backlog: {backlog['held']:.2%} of decisions are held" in as_text(unpinned.verdict)


def test_catching_up_spends_a_budget_at_a_time_until_nothing_is_held(unpinned):
    assert retrain(ROWS, unpinned, **COLUMNS) is None
    runs = [unpinned]
    while (run := retrain(ROWS, runs[-1], **COLUMNS, catch_up=True)) is not None:
        assert run.verdict.outcome == "promoted"
        assert 0 < served_churn(runs[-1], run, run.splits.gate.frame) < checks_of(run)["churn"].bound <= 0.025
        assert len(run.model.links) <= len(unpinned.model.links)
        runs.append(run)
    assert len(runs) > 2
    assert runs[-1].model.predict(ROWS).equals(unpinned.baseline.predict(ROWS))
