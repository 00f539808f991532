"""The ledger's files: what is read is what was recorded, whatever happens to a writer."""

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.ledger import Ledger
from tests.support.ledger import entries, keys, record


@pytest.fixture
def ledger(tmp_path):
    return Ledger.of(Settings(name="m", ledger=str(tmp_path)))


def test_what_is_recorded_is_read_back_and_replaced_by_id_and_time(ledger):
    assert ledger.read().empty and ledger.newest(5).empty and ledger.last_before(keys("a"), 1).isna().all(axis=None)
    record(ledger, ["a", "b"], 10, [0.9, 0.1], town=["Bern", None], age=[30.0, np.nan])
    record(ledger, ["a", "b"], 20, [0.2, 0.3], town=["Rome", "Oslo"], age=[31.0, 40])
    record(ledger, ["b"], 20, [0.8], version=2, town=["Kyiv"], age=[41.0])
    ledger.append(entries(["c"], 20.5, [0.7], town=[None], age=[5.0]))
    found = ledger.read(["id", "time", "version", "decision"], start=20, end=20).sort_values("id")
    assert found.to_numpy().tolist() == [["a", 20, 1, False], ["b", 20, 2, True]]
    assert len(pd.read_parquet(ledger.place)) == len(ledger.read(cells=True)) == 5
    assert sorted(ledger.last_scoring(21, ["id"])["id"]) == ["a", "b"] and ledger.last_scoring(10).empty
    last = ledger.last_before(keys("a", "b", "b", "z"), np.array([30.0, 20, 30, 30]))
    assert last[["time", "action", "last_yes"]].fillna(-1).to_numpy().tolist() == [
        [20, 0, 10], [10, 0, -1], [20, 1, 20], [-1, -1, -1]
    ]  # fmt: skip
    assert ledger.newest(3).sort_values("id").fillna("").to_numpy().tolist() == [
        ["a", "Rome", 31], ["b", "Kyiv", 41], ["c", "", 5]
    ]  # fmt: skip
