"""`predict` does not hold the columns that it has no use for, and gives the same results and warnings."""

import numpy as np
import pandas as pd
import pytest

from churngate.config import Reading, Settings
from churngate.errors import DataError
from churngate.model.tabular import limits
from churngate.progress import gathered_warnings
from churngate.tables import read_batches
from churngate.workflows.predict import BatchScorer, scored_batches
from tests.support.pipeline import as_champion, retrain

RANDOM = np.random.default_rng(0)
TRAIN = pd.DataFrame({"id": range(600), "plan": RANDOM.choice(["a", "b"], 600), "age": RANDOM.integers(20, 24, 600)})
TRAIN["y"] = (RANDOM.random(600) < 0.2 + 0.4 * (TRAIN["plan"] == "a")).astype(int)
EXTRAS = {f"note {n}": [f"text {n * row}" for row in range(600)] for n in range(20)}
WIDE = pd.concat([pd.DataFrame(EXTRAS), TRAIN.drop(columns="y")], axis=1).rename(columns={"age": "AGE"})
# This row is nearly empty only in the columns that the model does not read.
WIDE.iloc[7, 1:20] = None


@pytest.fixture(scope="module")
def release():
    return as_champion(retrain(TRAIN, target="y", id="id", model="linear", top="10%"))


@pytest.mark.parametrize("absent", [[], ["id"]], ids=["with ids", "ties by all cells"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_results_and_warnings_are_those_of_the_whole_table(release, tmp_path, monkeypatch, suffix, absent):
    getattr(WIDE.drop(columns=absent), f"to_{suffix}")(path := str(tmp_path / f"t.{suffix}"), index=False)

    def scored():
        with gathered_warnings() as warnings:
            return pd.concat(scored_batches(release, path, Settings())), warnings

    results, warnings = scored()
    monkeypatch.setattr(BatchScorer, "in_use", lambda _, names: names)
    expected, expected_warnings = scored()
    pd.testing.assert_frame_equal(results, expected)
    assert warnings == expected_warnings and any("nearly empty" in warning for warning in warnings)


def test_unused_text_is_not_held_and_a_misspelt_column_is_still_suggested(release, tmp_path):
    WIDE.rename(columns={"plan": "plans"}).to_parquet(path := str(tmp_path / "t.parquet"))
    (table,) = read_batches(path, Reading(), in_use=BatchScorer.of(release, Settings()).in_use)
    assert limits.text_bytes(table.frame.iloc[:, 1:]) == 0 and table.frame["AGE"].tolist() == TRAIN["age"].tolist()
    with pytest.raises(DataError, match='is it "plans"'):
        list(scored_batches(release, path, Settings()))
