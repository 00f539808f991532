"""A table as people save it gives the clean file's model and predictions, or a message that names the cause."""

import gzip
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from churngate.config import Settings
from churngate.errors import ChurngateError
from churngate.tables import read_table
from tests.support.pipeline import retrain
from tests.support.postgres import postgres
from tests.support.project import table

ROWS = 600
FRAME = (
    table(ROWS)
    .assign(
        income=np.round(np.random.default_rng(0).lognormal(7, 1, ROWS), 2),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(1).integers(0, 900, ROWS), "D"),
        town=np.random.default_rng(2).choice(["Zürich", "Besançon", "None", ""], ROWS),
        floor=np.random.default_rng(3).integers(0, 5, ROWS),
    )
    .replace("", np.nan)
)
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def csv(sep=",", na_rep="", **columns):
    return FRAME.assign(**columns).to_csv(index=False, sep=sep, na_rep=na_rep)


def money(pattern, swap=""):
    return FRAME["income"].map(lambda value: pattern.format(value).translate(str.maketrans(swap, swap[::-1])))


def european():
    return FRAME.assign(income=money("{:,.2f}", ",.")).to_csv(index=False, sep=";", decimal=",")


def workbook(path, sheets=1):
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        for number in range(sheets):
            FRAME.head(ROWS if number == 0 else 5).to_excel(book, sheet_name=f"s{number}", index=False)


def folder(path):
    path.mkdir()
    for number in range(2):
        FRAME.iloc[number * 300 : number * 300 + 300].to_parquet(path / f"{number}.parquet", index=False)


SAME = {
    **{f"separator {sep!r}": csv(sep) for sep in ";\t|"},
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n", 5) + "  \n,,,\n",
    "title": "Subscribers, March\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "column order": FRAME.iloc[:, ::-1].to_csv(index=False),
    "row order": FRAME.iloc[::-1].to_csv(index=False),
    "header case": HEADER.upper() + "\n" + BODY,
    "label case": csv(left=FRAME["left"].where(FRAME.index % 2 == 0, FRAME["left"].str.upper())),
    "labels as 1.0": csv(left=(FRAME["left"] == "yes").astype(float)),
    "boolean case": csv(autopay=FRAME["autopay"].astype(str).str.upper()),
    "whole numbers as 1.0": csv(floor=FRAME["floor"].astype(float), tenure_months=FRAME["tenure_months"].astype(float)),
    **{f"missing as {mark}": csv(na_rep=mark) for mark in ("NA", "NULL", "?", " ", "N/A")},
    "currency": csv(income=money("${:.2f}")),
    "day first, some past the 12th": csv(joined=FRAME["joined"].dt.strftime("%d/%m/%Y")),
    "month first, some past the 12th": csv(joined=FRAME["joined"].dt.strftime("%m/%d/%y 12:00 AM")),
    "month in words": csv(joined=FRAME["joined"].dt.strftime("%d %b %Y")),
    "index column": FRAME.to_csv(),
    "t.tsv.gz": lambda path: path.write_bytes(gzip.compress(csv("\t").encode())),
    "t.parquet": lambda path: FRAME.astype({"plan": "category", "satisfaction": "Int64"}).to_parquet(path),
    "parquet folder": folder,
    "t.xlsx": workbook,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
}
# The content, what the message must say, and the settings that settle it.
ASKED = {
    "decimal commas": (FRAME.to_csv(index=False, sep=";", decimal=","), "--decimal ,", {"decimal": ","}),
    "thousands": (csv(income=money("{:,.2f}")), "--thousands ,", {"thousands": ","}),
    "both": (european(), "--decimal ,", {"decimal": ",", "thousands": "."}),
    "spaced thousands": (csv(income=money("{:,.2f}", ",\u202f")), '--thousands " "', {"thousands": " "}),
    "cp1252": (lambda path: path.write_bytes(CLEAN.encode("cp1252")), "--encoding", {"encoding": "cp1252"}),
    "utf-16": (lambda path: path.write_bytes(CLEAN.encode("utf-16")), "--encoding", {"encoding": "utf-16"}),
    "no header": (BODY, "--columns", {"columns": HEADER}),
    "total row": (
        CLEAN + "Total" + "," * 4 + str(FRAME["tenure_months"].sum()) + "," * 11,
        "--skip-footer",
        {"skip_footer": 1},
    ),
    "several.xlsx": (lambda path: workbook(path, 2), "--sheet", {"sheet": "s0"}),
    "stray text": (
        csv(satisfaction=FRAME["satisfaction"].astype(object).fillna("unknown")),
        r'"satisfaction" holds numbers, but \d+ of its 600 cells do not: line \d+ "unknown"(?s:.*)--missing',
        {"missing": ["unknown"]},
    ),
}


def write(content, path):
    content(path) if callable(content) else path.write_bytes(content.encode())
    return path


def trained(source, key="subscriber", **flags):
    return retrain(
        source if isinstance(source, pd.DataFrame) else str(source), target="left", model="linear", id=key, **flags
    ).model


@cache
def clean(key):
    model = trained(FRAME, key)
    return model, model.predict(FRAME)


def assert_as_clean(path, **flags):
    for key in ("subscriber", None):
        found = trained(path, key, **flags)
        model, expected = clean(key)
        pd.testing.assert_frame_equal(found.predict(FRAME), expected, check_exact=True)
    frame = read_table(path, Settings(**flags), ["left"]).frame
    frame = frame.sort_values(next(name for name in frame if name.lower() == "subscriber"))
    np.testing.assert_array_equal(
        model.with_flags(found.contract.dialect).score(frame).probability, expected["probability"]
    )


@pytest.mark.parametrize("form", SAME)
def test_the_form_gives_the_clean_files_model_and_predictions(form, tmp_path):
    assert_as_clean(write(SAME[form], tmp_path / (form if form.startswith("t.") else "table")))


@pytest.mark.slow
@pytest.mark.parametrize("form", ASKED)
def test_the_form_is_named_with_the_flag_that_settles_it(form, tmp_path):
    content, message, flags = ASKED[form]
    path = write(content, tmp_path / form)
    with pytest.raises(ChurngateError, match=message):
        trained(path)
    assert_as_clean(path, **flags)


def test_a_query_on_postgresql_gives_the_clean_files_model_and_predictions(monkeypatch):
    with postgres() as server:
        url = server.create_database("shop")
        engine = sqlalchemy.create_engine(url, connect_args={"password": server.password})
        FRAME.to_sql("subscribers", engine, index=False, dtype={"income": sqlalchemy.Numeric(12, 2)})
        engine.dispose()
        monkeypatch.setenv("CHURNGATE_DB_PASSWORD", server.password)
        assert_as_clean(url, query="SELECT * FROM subscribers")


def test_repeated_column_names_are_named(tmp_path):
    with pytest.raises(ChurngateError, match=re.compile("plan", re.IGNORECASE)):
        trained(write(CLEAN.replace("region", "Plan", 1), tmp_path / "t.csv"))


def test_day_and_month_that_could_be_swapped_need_the_order():
    days = FRAME["joined"].map(lambda day: day.replace(day=min(day.day, 12)))
    written = FRAME.assign(joined=days.dt.strftime("%d/%m/%Y"))
    with pytest.raises(ChurngateError, match=r"could be swapped(?s:.*)--date-order"):
        trained(written)
    model = trained(written, date_order="dmy")
    assert model.predict(written).equals(trained(FRAME.assign(joined=days)).predict(FRAME.assign(joined=days)))
    with pytest.raises(ChurngateError, match="read as dmy"):
        model.predict(written.assign(joined="01/31/2021"))
