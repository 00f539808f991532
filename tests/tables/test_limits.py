"""Batches are bounded in bytes, and a table past a limit is refused. The limits are lowered here."""

import gzip
import json
import sqlite3
import sys
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from churngate.config import Reading
from churngate.errors import DataError
from churngate.model.tabular import limits, records
from churngate.tables import parquet_batches, read_batches, read_table, sql, text
from churngate.tables.excel import read as excel

BATCH = 100_000
# The long notes come late, so the first rows are no guide to them.
NOTES = pd.DataFrame({"id": range(600), "notes": ["short"] * 100 + ["x" * 5_000] * 500})
PARQUET = {
    "dictionary": {},
    "plain": {"use_dictionary": False},
    "delta": {"use_dictionary": False, "column_encoding": {"notes": "DELTA_BYTE_ARRAY"}},
}


def saved(frame, form, folder):
    """Return a table's source, and how to read it."""
    path = folder / "table"
    if form == "sql":
        with closing(sqlite3.connect(path)) as connection:
            frame.to_sql("t", connection, index=False)
        return f"sqlite:///{path}", Reading(query="SELECT * FROM t")
    if form == "csv":
        frame.to_csv(path, index=False)
    elif form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif form == "category":
        frame.astype({"notes": "category"}).to_parquet(path)
    else:
        pq.write_table(pa.table(frame), path, **PARQUET[form])
    return path, Reading()


@pytest.mark.parametrize("form", [*PARQUET, "category", "csv", "jsonl", "sql"])
def test_long_text_comes_in_bounded_batches(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "BATCH_TEXT_BYTES", BATCH)
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", BATCH // 4)
    monkeypatch.setattr(records, "BLOCK_CHARACTERS", BATCH // 4)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", BATCH // 4)
    monkeypatch.setattr(parquet_batches, "_CAUTIOUS_ROWS", 16)
    monkeypatch.setattr(sql, "FETCH_ROWS", 16)
    # What a reader holds at once counts, and not what it is then cut into.
    monkeypatch.setattr("churngate.tables.read.split_batches", lambda frame: [frame])
    batches = [table.frame["notes"] for table in read_batches(*saved(NOTES, form, tmp_path))]
    assert pd.concat(batches).tolist() == NOTES["notes"].tolist()
    assert BATCH / 2 < max(batch.str.len().sum() for batch in batches) < 3 * BATCH


@pytest.mark.parametrize("form", [*PARQUET, "csv", "jsonl", "sql"])
def test_an_endless_line_or_cell_is_refused(tmp_path, monkeypatch, form):
    source = saved(NOTES.head(101), form, tmp_path)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 4_999)
    with pytest.raises(DataError, match=r'line 10[12] is longer than the limit|"notes" has 5,000 bytes; the limit'):
        read_table(*source)


def test_parquet_with_every_kind_of_text_and_names_with_dots(tmp_path):
    kinds = {"a.b": pa.large_string(), "view": pa.string_view(), "bytes": pa.binary(), "json": pa.json_()}
    columns = {name: pa.array(['"p"', None], kind) for name, kind in kinds.items()}
    pq.write_table(pa.table({"a": [{"b": "x"}, None], **columns, "none": [None, None]}), tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", Reading()).frame
    assert frame.iloc[0].tolist()[:-1] == ['{"b": "x"}', *['"p"'] * 4] and frame.iloc[1].isna().all()


def test_json_lines_with_many_keys_come_in_bounded_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 1_000)
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({f"k{n % 10}": n}) + "\n" for n in range(300)))
    assert [frame.shape for frame in text.read_jsonl(tmp_path / "t.jsonl", Reading(), (), [])] == [(100, 10)] * 3


@pytest.mark.parametrize("content", ["{}a\n1\n", "a\n1\n{}"], ids=["above", "below"])
def test_endless_blank_lines_are_refused(tmp_path, monkeypatch, content):
    monkeypatch.setattr(limits, "MAX_BLANK_LINES", 1_000)
    (path := tmp_path / "t.csv").write_text(content.format("\n" * 1_000))
    assert read_table(path, Reading(), ["a"]).frame["a"].tolist() == ["1"]
    path.write_text(content.format("\n" * 1_001))
    with pytest.raises(DataError, match=r"more than 1,000 lines in a row are blank, from line [13]\n"):
        read_table(path, Reading())


@pytest.mark.parametrize("form", ["gzip", "zip"])
def test_only_a_file_that_expands_both_far_and_fast_is_refused(tmp_path, monkeypatch, form):
    def read(content):
        if form == "gzip":
            (tmp_path / "t").write_bytes(gzip.compress(content.encode()))
        else:
            with zipfile.ZipFile(tmp_path / "t", "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("t.csv", content)
        return read_table(tmp_path / "t", Reading()).frame

    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 500_000)
    flags = pd.DataFrame(np.eye(40, dtype=int)[np.arange(10_000) ** 2 % 37]).add_prefix("is_")
    assert len(read(flags.to_csv())) == 10_000
    assert len(read("a,b\n" + f"1,{'x' * 98}\n" * 4_000)) == 4_000
    with pytest.raises(DataError, match=r"unpacks to over .* times its size; the limit is 300 times"):
        read("a,b\n" + "1,x\n" * 500_000)


def workbook(path, strays=(), **options):
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["id", "note"], [1, "x" * 1_000], [2, " "], [3, "x" * 1_000]]):
            sheet.write_row(number, 0, row)
        for address, value in strays:
            sheet.write(address, value, *([None, " "] if value.startswith("=") else []))
    return path


@pytest.mark.parametrize("inline", [False, True], ids=["shared text", "inline text"])
def test_stray_blanks_in_a_sheet_change_nothing(tmp_path, inline):
    strays = [("XFD9", "\xa0"), ("A500000", '=IF(1>2,"a"," ")'), ("AS1048576", " ")]
    frame = read_table(workbook(tmp_path / "t.xlsx", strays, constant_memory=inline), Reading()).frame
    assert frame.to_dict("list") == {"id": [1, 2, 3], "note": ["x" * 1_000, " ", "x" * 1_000]}


@pytest.mark.parametrize(
    ("limit", "strays", "message"),
    [
        ("MAX_STRAY_CELLS", [("A900", "x"), ("C2", "x")], "cell A900 is so far out"),
        ("MAX_STRAY_CELLS", [("A5", "x"), ("ZZ2", "x"), ("A900", " ")], "cell ZZ2 is so far out"),
        ("MAX_SHEET_CELLS", [], "reaches row 4 and column 2; the limit is 7 cells"),
        ("MAX_SHEET_TEXT_BYTES", [], "the sheet's text unpacks to"),
        ("MAX_WORKBOOK_BYTES", [], r"t\.xlsx unpacks to"),
    ],
)
def test_a_sheet_past_a_limit_is_refused_before_it_is_opened(tmp_path, monkeypatch, limit, strays, message):
    # The text is past this only because two cells share it.
    monkeypatch.setattr(limits, limit, 7 if limit == "MAX_SHEET_CELLS" else 1_900)
    monkeypatch.delattr(excel, "_sheets")
    with pytest.raises(DataError, match=message):
        read_table(workbook(tmp_path / "t.xlsx", strays), Reading())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on a process's memory")
def test_a_workbook_that_calamine_has_no_memory_for_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "prepared_sheet", lambda xml, _: xml)
    monkeypatch.setattr(excel, "_CHILD_BYTES", 10**9)
    with pytest.raises(DataError, match="expands to more than there is memory for"):
        read_table(workbook(tmp_path / "t.xlsx", [("BZ1000000", "x")]), Reading())
