"""Parquet, JSON Lines, Excel and DataFrames keep their types, and every digit of an id."""

import gzip
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from churngate.config import Reading
from churngate.errors import DataError, SettingsError
from churngate.tables import parquet_parts, read_batches, read_table
from churngate.tables import text as text_files

BIG = 9_223_372_036_854_775_807


def read(source, expected=(), **flags):
    return read_table(source, Reading(**flags), expected).frame


def values(frame):
    return {name: [None if pd.isna(v) else v for v in column.tolist()] for name, column in frame.items()}


def test_a_dataframe_is_left_as_it_was():
    source = pd.DataFrame(
        {
            " a ": np.array([BIG, None], object),
            7: pd.Categorical(pd.array([BIG, None], "Int64")),
            "mixed": [np.int64(1), "x"],
            "nested": [[1, 2], b"\x01"],
            "": [None, None],
        },
        index=pd.Index(["007", "008"], name="id"),
    )
    before = source.copy()
    frame = read(source)
    assert values(frame) == {
        "id": ["007", "008"],
        "a": [BIG, None],
        "7": [BIG, None],
        "mixed": [1, "x"],
        "nested": ["[1, 2]", "01"],
    }
    assert (frame.index.name, frame.index.tolist()) == ("row", [1, 2])
    frame.iloc[0, 0] = "changed"
    pd.testing.assert_frame_equal(source, before)


def test_an_unusable_dataframe_is_refused():
    with pytest.raises(DataError, match="repeated column names"):
        read(pd.DataFrame({"a": [1], "A ": [2]}))
    with pytest.raises(DataError, match="no rows"):
        read(pd.DataFrame({"a": []}))


def test_parquet_keeps_types(tmp_path):
    columns = {"id": [BIG, None], "s": ["007", None], "b": [True, None], "d": [Decimal("1.10"), None]}
    odd = {"day": [date(2024, 2, 1), None], "list": [["a"], None], "map": [{"k": "v"}, None]}
    pq.write_table(pa.table(columns | odd), tmp_path / "t.parquet")
    frame = read(tmp_path / "t.parquet")
    texts = {"day": [datetime(2024, 2, 1), None], "list": ['["a"]', None], "map": ['{"k": "v"}', None]}
    assert values(frame) == columns | texts
    assert [str(dtype) for dtype in frame.dtypes[:3]] == ["Int64", "str", "boolean"]


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 8, name="id"), pd.Index([9, 2, 4], name="id"), [9, 2, 4]])
def test_only_a_named_index_in_parquet_is_a_column(tmp_path, index):
    source = pd.DataFrame({"a": [1, 2, 3]}, index=index)
    source.to_parquet(tmp_path / "t.parquet")
    assert values(read(tmp_path / "t.parquet")) == values(source.reset_index(drop=not source.index.name))


def test_a_partitioned_folder_is_its_parts_in_order(tmp_path):
    parts = [
        "zip=007/part-2.parquet",
        "zip=007/part-10.parquet",
        "zip=__HIVE_DEFAULT_PARTITION__/0",
        "zip=a%2Fb/0",
    ]
    for name, ids in zip(parts, [[BIG], [None], [3], [4]], strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"id": ids}), tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "more.csv").touch()
    table = read_table(tmp_path, Reading())
    assert values(table.frame) == {"id": [BIG, None, 3, 4], "zip": ["007", "007", None, "a/b"]}
    assert table.frame.index.tolist() == [1, 2, 3, 4]
    assert "more.csv" in table.notes[0]
    assert parquet_parts(tmp_path) == [tmp_path / name for name in parts]
    pq.write_table(pa.table({"other": [1]}), tmp_path / "zip=007/part-11.parquet")
    with pytest.raises(DataError, match=r"part-11.* differ in their columns"):
        read(tmp_path)


def test_a_far_date_in_int96_parquet_keeps_its_year(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1500, 1, 1), datetime(2024, 2, 1, 9, 30)]
    pq.write_table(pa.table({"end": days}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert values(read(tmp_path / "t.parquet")) == {"end": days}


def test_parquet_comes_in_batches(tmp_path):
    pq.write_table(pa.table({"n": np.arange(300_000)}), tmp_path / "t.parquet")
    frames = [table.frame for table in read_batches(tmp_path / "t.parquet", Reading())]
    assert max(map(len, frames)) < 250_000
    assert (pd.concat(frames).index == pd.concat(frames)["n"] + 1).all()


def test_bad_parquet_is_refused(tmp_path):
    path = tmp_path / "t.parquet"
    with pytest.raises(DataError, match="no Parquet file"):
        read(tmp_path)
    pq.write_table(pa.table({"n": [1, 2]}), path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        read(path)


@pytest.mark.parametrize("block", [1, 10_000])
def test_json_lines(tmp_path, monkeypatch, block):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", block)
    lines = [f'{{"id": {BIG}, "x": 1, "m": "007"}}', "", '{"id": null, "x": 2.5, "m": 7, "new": [1]}']
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    frame = read(tmp_path / "t.jsonl.gz")
    assert values(frame) == {"id": [BIG, None], "x": [1.0, 2.5], "m": ["007", 7], "new": [None, "[1]"]}
    assert (frame.index.name, frame.index.tolist()) == ("line", [1, 3])


@pytest.mark.parametrize("line", ['{"a": 1', "[1]", '{"a": 1, "a": 2}', "[" * 5000], ids=range(4))
def test_a_bad_json_line_is_named(tmp_path, line):
    (tmp_path / "t.jsonl").write_text('{"a": 1}\n' + line)
    with pytest.raises(DataError, match="line 2 is not a JSON object"):
        read(tmp_path / "t.jsonl")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_with_a_title_a_margin_and_a_total(tmp_path):
    rows = [
        ["id", " n ", "x", "day", "flag"],
        ["007", 1, 0.5, datetime(2024, 2, 1), True],
        [],
        ["008", None, "#REF!", datetime(2024, 2, 2, 9), False],
        ["009", 3, 2, None, True],
        ["Total", 4],
    ]
    path = workbook(tmp_path / "t.xlsx", data=[[], [None, "Report"], *([None, *row] for row in rows)])
    with pytest.raises(DataError, match="row 8 looks like a total"):
        read(path)
    frame = read(path, skip_footer=1)
    assert values(frame) == {
        "id": ["007", "008", "009"],
        "n": [1, None, 3],
        "x": [0.5, "#REF!", 2],
        "day": [datetime(2024, 2, 1), datetime(2024, 2, 2, 9), None],
        "flag": [True, False, True],
    }
    assert (frame.index.tolist(), frame["n"].dtype) == ([4, 6, 7], "Int64")


def test_a_zipped_workbook_with_a_wrong_size_and_an_escaped_character(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", "x\ry", "z"])
        sheet._write_dimension = lambda: sheet._xml_empty_tag("dimension", [("ref", "A1:A2")])
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.write(tmp_path / "t.xlsx", "t.xlsx")
    assert values(read(tmp_path / "t.zip")) == {"a": ["x\ry", "z"]}


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", North=[["a"], [1]], South=[["a"], [2]])
    with pytest.raises(SettingsError, match=r'"North", "South"\n.*--sheet'):
        read(path)
    with pytest.raises(SettingsError, match='no sheet "East"'):
        read(path, sheet="East")
    assert values(read(path, sheet="south")) == {"a": [2]}


def test_formulas_give_their_saved_results(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 2])
        sheet.write_formula(3, 0, "=1+2", None, 3)
        sheet.write_formula(4, 0, "=1/0", None, "#DIV/0!")
        sheet.write_blank(1_000_000, 16_000, None, book.add_format({"bold": True}))
    assert values(read(tmp_path / "t.xlsx")) == {"a": [1, 2, 3, "#DIV/0!"]}
    with pytest.raises(DataError, match="cell A3 has a formula but no result"):
        read(workbook(tmp_path / "u.xlsx", data=[["a"], [1], ["=1+1"]]))


def rewritten(path, *changes):
    """Return a workbook after replacing patterns in its XML."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            for old, new in changes:
                xml = re.sub(old, new, xml)
            archive.writestr(name, xml)
    return path


XML_FORMS = {
    "Strict Open XML": [
        ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        ("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
        ('<c r="B2".*?</c>', '<c r="B2" t="d"><v>2024-02-01T09:30:00</v></c>'),
    ],
    "cells with no address": [(r'<c r="\w+"', "<c")],
    "single quotes": [('t="e">', "t='e'>")],
    "prefixed tags": [("<(/?)(c|v)([ >])", r"<\1x:\2\3"), ("<worksheet ", '<worksheet xmlns:x="urn:x" ')],
}


@pytest.mark.parametrize("form", XML_FORMS)
def test_each_form_of_workbook_shows_its_error_cells(tmp_path, form):
    day = datetime(2024, 2, 1, 9, 30)
    rows = [["n", "day", "note"], [1, day, 'a t="e"'], ["#REF!", day, "b"], [3, day, "#N/A"], [4, day, "c"]]
    frame = read(rewritten(workbook(tmp_path / "t.xlsx", data=rows), *XML_FORMS[form]), ["n"])
    assert values(frame) == {name: list(cells) for name, *cells in zip(*rows, strict=True)}


def test_only_the_chosen_sheet_must_be_sound(tmp_path):
    path = workbook(tmp_path / "t.xlsx", sums=[["=1+1"]], data=[["a"], [1]])
    assert values(read(path, sheet="data")) == {"a": [1]}


def test_bad_workbooks_are_refused(tmp_path):
    path = tmp_path / "t.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1])
        sheet.write(1_000_000, 16_000, "stray")
    with pytest.raises(DataError, match=r"cell WQK1000001 .* row 1,000,001 and column 16,001"):
        read(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(DataError, match="cannot be read as an Excel workbook"):
        read(path)
