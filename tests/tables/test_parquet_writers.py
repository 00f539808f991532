"""Parquet as warehouses and lakes write it."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from churngate.config import Reading
from churngate.errors import DataError
from churngate.tables import read_table


def test_text_that_is_not_marked_as_text_reads_as_if_it_were(tmp_path):
    texts = pa.table({"id": ["007", "1002", None], "city": ["Zürich", "", "two\nlines"]})
    pq.write_table(texts, tmp_path / "marked.parquet")
    pq.write_table(texts.cast(pa.schema({"id": pa.binary(), "city": pa.binary()})), tmp_path / "bare.parquet")
    marked = read_table(tmp_path / "marked.parquet", Reading()).frame
    for source in (tmp_path / "bare.parquet", pd.read_parquet(tmp_path / "bare.parquet")):
        pd.testing.assert_frame_equal(read_table(source, Reading()).frame, marked)


def test_bytes_that_are_not_text_are_hex(tmp_path):
    keys = {"any": [b"\x00\x01", b"\xff\xfe"], "fixed": pa.array([b"ab", b"\xff\xfe"], pa.binary(2))}
    pq.write_table(pa.table(keys), tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", Reading()).frame
    assert frame.to_dict("list") == {"any": ["0001", "fffe"], "fixed": ["6162", "fffe"]}


@pytest.mark.parametrize("named", ["", "table", "table/data", "table/data/day=1"])
@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Hudi", "data/day=1/.hoodie_partition_metadata"),
        ("Paimon", "snapshot/snapshot-1"),
        ("DuckLake", "data/day=1/ducklake-01.parquet"),
    ],
)
def test_a_table_that_keeps_its_old_rows_is_refused_at_any_level(tmp_path, name, mark, named):
    (part := tmp_path / "table/data/day=1/0.parquet").parent.mkdir(parents=True)
    pq.write_table(pa.table({"x": [1]}), part)
    assert len(read_table(tmp_path / named, Reading()).frame) == 1
    (tmp_path / "table" / mark).parent.mkdir(exist_ok=True)
    (tmp_path / "table" / mark).touch()
    with pytest.raises(DataError, match=f"{name} format"):
        read_table(tmp_path / named, Reading())
