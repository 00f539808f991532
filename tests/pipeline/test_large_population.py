"""A population of more than `max_rows` rows is counted row by row, as `predict` then serves it."""

import tempfile

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.errors import DataError
from churngate.model.tabular import limits
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.large_population import LargePopulation, StoredRows
from churngate.pipeline.population import named_population
from churngate.report.exhibits import explanation
from churngate.workflows.predict import scored_batches
from tests.support.pipeline import EMPTY_SUITE, as_champion, dataset

SETTINGS = {"target": "y", "id": "id", "model": "linear", "max_rows": 2000, "suite": EMPTY_SUITE}


def rows(count, seed, drift=0.0):
    """Few different values, so that many rows tie."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count)).round(1)
    y = rng.binomial(1, 1 / (1 + np.exp(-2 * a - drift * b)))
    return pd.DataFrame({"id": seed * 10**5 + np.arange(count), "a": a, "b": b, "w": rng.integers(0, 4, count), "y": y})


TODAY = rows(6000, 9).drop(columns="y")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", 2000)


def run(table, champion, population=None, **values):
    return pipeline.retrain(table, Settings(**SETTINGS | values), as_champion(champion), population=population)


def served(result, frame):
    scores = pd.concat(scored_batches(result.numbered(1), frame, Settings()))
    return scores["band" if "band" in scores else "decision"].to_numpy()


@pytest.mark.parametrize("policy", [{}, {"bands": "0.2,0.5"}, {"weight": "w"}], ids=["threshold", "bands", "weights"])
def test_the_budget_is_spent_on_every_row_that_predict_scores(policy):
    old = run(rows(1000, 0), None, **policy)
    new = run(rows(2000, 1, drift=1), old, TODAY, max_churn=0.02, **policy)
    flips, weights = served(old, TODAY) != served(new, TODAY), TODAY["w"] if "weight" in policy else None
    assert isinstance(new.splits.population, LargePopulation)
    assert new.verdict.churn_rows == (6000 if weights is None else (weights > 0).sum())
    assert new.verdict.churn["churn"] == pytest.approx(np.average(flips, weights=weights), abs=1e-12)
    assert 0.018 < new.verdict.churn["churn"] <= 0.02 < new.verdict.metrics["baseline"]["churn"]
    assert new.verdict.effect.shares["flips"] == pytest.approx(new.verdict.churn["churn"])
    assert all(check.passed for check in new.verdict.checks if check.name in ("churn", "serving"))
    assert explanation(new.dataset, new.splits, new.candidate, new.assessment)["concentrations"]


def test_a_list_is_taken_from_every_row_and_judged_as_if_they_were_in_memory():
    values = {"top": 600, "value": "w", "max_turnover": 0.05}
    old = run(rows(1000, 0), None, TODAY, **values)
    new, whole = (run(rows(2000, 1, drift=1), old, TODAY, **values, max_rows=most) for most in (2000, 6000))
    before, after = served(old, TODAY), served(new, TODAY)
    assert (before.sum(), after.sum()) == (600, 600)
    assert 27 <= (after > before).sum() == new.verdict.churn["turnover"] * 600 <= 30
    assert [isinstance(one.splits.population, LargePopulation) for one in (new, whole)] == [True, False]
    assert new.verdict.to_dict() == whole.verdict.to_dict()
    assert new.release.fingerprint == whole.release.fingerprint


@pytest.mark.parametrize("waiting", [1500, 6000])
def test_every_waiting_row_of_a_sampled_table_is_counted(waiting):
    old, today = run(rows(1000, 0), None), TODAY.head(waiting)
    new = run(pd.concat([rows(6000, 1, drift=1), today]), old, max_churn=0.02)
    assert len(new.dataset.unlabelled) < waiting == new.verdict.churn_rows
    assert new.verdict.effect.count(new.verdict.churn["churn"]) == (served(old, today) != served(new, today)).sum()
    assert 0.016 < new.verdict.churn["churn"] <= 0.02


def test_the_digest_covers_every_row_in_any_order_and_a_bad_cell_is_named():
    table = dataset(rows(1000, 0), **SETTINGS, weight="w")

    def digest(frame, most=2000):
        return named_population(frame, table, Settings(max_rows=most), None)[1]

    changed = TODAY.assign(a=TODAY["a"].mask(TODAY.index == TODAY.index[TODAY["w"] > 0][-1], 9.0))
    assert digest(TODAY) == digest(TODAY[::-1]) == digest(TODAY, 6000) != digest(changed)
    with pytest.raises(DataError, match=r'rows to be scored.*row \d{4} "x"'):
        digest(changed.assign(a=changed["a"].astype(object).replace(9.0, "x")))
    with pytest.raises(DataError, match="0 in every row"):
        digest(TODAY.assign(w=0))


def test_stored_rows_come_back_by_position_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stored, at = StoredRows([TODAY[:10], TODAY[:0], TODAY[10:25], TODAY[25:40]]), np.array([39, 0, 9, 25, 0])
    pd.testing.assert_frame_equal(stored.take(at), TODAY.iloc[at])
    assert any(tmp_path.iterdir())
    del stored
    assert not any(tmp_path.iterdir())
