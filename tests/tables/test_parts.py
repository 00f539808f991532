"""A Parquet table in parts."""

import pandas as pd
import pytest

from churngate.config import Reading
from churngate.errors import DataError
from churngate.model.tabular import limits
from churngate.tables import read_table
from churngate.tables.parts import ParquetTable

ROWS = pd.DataFrame({"x": range(500), "zip": ["007", "008"] * 250}, pd.RangeIndex(1000, 1500, name="id"))


@pytest.mark.parametrize("layout", [{}, {"row_group_size": 7}, {"row_group_size": 130}, {"partition_cols": ["zip"]}])
def test_the_parts_are_small_and_together_they_are_the_table_with_its_row_numbers(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(limits, "BATCH_ROWS", 11)
    ROWS.to_parquet(path := tmp_path / "t.parquet", index=True if "partition_cols" in layout else None, **layout)
    table = ParquetTable.at(str(path))
    parts = list(table.parts(4))
    assert table.rows == 500 and 6 <= len(parts) <= 8 and max(len(part.rows) for part in parts) <= 88
    together = pd.concat(frame for part in parts for frame in part.batches())
    pd.testing.assert_frame_equal(together, read_table(str(path), Reading()).frame)


def test_a_file_with_other_columns_is_refused_and_one_that_was_replaced_is_noticed(tmp_path):
    ROWS.to_parquet(tmp_path / "1.parquet")
    ROWS.rename(columns={"x": "y"}).to_parquet(tmp_path / "2.parquet")
    ROWS[:0].to_parquet(tmp_path / "0.parquet")
    first, second = ParquetTable.at(str(tmp_path)).parts(1)
    with pytest.raises(DataError, match='differ in their columns: "x", "y"'):
        next(second.batches())
    ROWS[:10].to_parquet(tmp_path / "2.parquet")
    assert first.is_as_listed() and not second.is_as_listed()
