"""Output is exact, inert in a spreadsheet, whole or absent, and never over an input."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from churngate.config.outputs import check_output
from churngate.errors import DataError, SettingsError
from churngate.tables import write_table

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx"]
FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t=1", "{=1}"]
FRAME = pd.DataFrame({"a": [1]})


def load(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return pd.DataFrame(rows, columns=names)
    separator = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, sep=separator, dtype={"id": str})


def untouched():
    pytest.fail("the frames were consumed")
    yield


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ids_and_floats_come_back_exactly(tmp_path, suffix):
    ids = ["007", "-123", "+4412345", "9223372036854775807", 'a,"b"\tc\nd', "Müller", "<r>&</r>"] * 20
    frame = pd.DataFrame({"id": ids, "p, q": np.random.default_rng(0).random(140) ** 9, "long": 2**63 - 1})
    path = tmp_path / f"out{suffix}"
    assert write_table([frame[:0], frame[:3], frame[3:]], path) == 140
    assert load(path).astype({"long": int}).to_dict("list") == frame.to_dict("list")
    assert list(tmp_path.iterdir()) == [path]


def test_formulas_stay_text(tmp_path):
    frame = pd.DataFrame({"=id": pd.Categorical(FORMULAS)})
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        write_table([frame], tmp_path / name)
    assert load(tmp_path / "out.csv").to_dict("list") == {"'=id": [*(f"'{f}" for f in FORMULAS[:-1]), "{=1}"]}
    assert load(tmp_path / "out.parquet").to_dict("list") == {"=id": FORMULAS}
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.data_type, cell.value) for cell in cells] == [("s", text) for text in ["=id", *FORMULAS]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def frames():
        yield FRAME
        raise DataError("line 9 is bad")

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(DataError, match="line 9"):
        write_table(frames(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    "name", ["in.csv", "soft.csv", "hard.csv", "parts/x.csv", "link/x.csv", "out.json", "absent/x.csv"]
)
def test_a_wrong_place_is_refused_before_any_work(tmp_path, name):
    source, folder = tmp_path / "in.csv", tmp_path / "parts"
    source.write_text("old")
    folder.mkdir()
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "link").symlink_to(folder)
    with pytest.raises(SettingsError, match="--output"):
        check_output(tmp_path / name, inputs=[str(source), str(folder)])
        write_table(untouched(), tmp_path / name)


def test_more_rows_than_excel_holds(tmp_path):
    with pytest.raises(SettingsError, match="1,048,575 rows"):
        write_table([pd.DataFrame({"a": np.zeros(1_048_576)})], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
