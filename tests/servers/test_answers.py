"""What the model server makes of a request's body, with no server around it."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from churngate.data.release import Release
from churngate.errors import DataError
from churngate.model.requests import read_json
from churngate.servers.serving.answers import CSV, JSON, answer
from churngate.servers.serving.follower import Loaded
from tests.support.pipeline import retrain
from tests.support.project import table

# As floats, these two would be one number.
SHOPS = (9007199254740992, 9007199254740993)
TABLE = table(1500).assign(
    shop=lambda rows: np.where((rows["left"] == rows["left"][0]) ^ (rows.index % 4 == 0), *SHOPS)
)
ROWS = TABLE.head(12).drop(columns="left").astype(object)
ROWS.loc[2, ["shop", "tenure_months", "plan"]] = None
RECORDS = ROWS.to_dict("records")


@pytest.fixture(scope="module")
def loaded():
    options = {"categorical": "shop", "value": "usage_hours", "bands": "0.2,0.5", "band_names": "low,middle,high"}
    model = retrain(TABLE, target="left", id="subscriber", model="linear", **options).model
    return Loaded(SimpleNamespace(number=7), Release(model))


def predictions(loaded, content):
    return json.loads(answer(loaded, json.dumps(content).encode(), JSON).content, parse_constant=pytest.fail)[
        "predictions"
    ]


@pytest.mark.parametrize(
    "content",
    [
        {"dataframe_records": RECORDS, "params": {}},
        {"dataframe_split": ROWS.to_dict("split")},
        {"instances": [{key: cell for key, cell in record.items() if cell is not None} for record in RECORDS]},
        {"inputs": RECORDS},
        {"inputs": ROWS.to_dict("list")},
    ],
)
def test_each_form_of_json_is_scored_as_csv_is_with_long_ids_beside_nulls(loaded, content):
    expected = json.loads(answer(loaded, ROWS.to_csv(index=False).encode(), CSV).content)["predictions"]
    assert predictions(loaded, content) == expected
    assert [row["probability"] for row in expected] == loaded.predictor.predict(ROWS)["probability"].tolist()
    assert {row["band"] for row in expected} <= {"low", "middle", "high"}


def test_a_long_id_keeps_its_last_digit_even_with_a_decimal_point(loaded):
    first, second = (predictions(loaded, {"inputs": RECORDS[0] | {"shop": shop}}) for shop in SHOPS)
    assert first != second
    body = json.dumps({"inputs": RECORDS[0] | {"shop": SHOPS[1]}}).replace(str(SHOPS[1]), f"{SHOPS[1]}.0")
    assert json.loads(answer(loaded, body.encode(), JSON).content)["predictions"] == second


def test_a_json_number_is_not_read_by_the_tables_notation(loaded):
    model = loaded.predictor
    german = model.with_columns(lambda column: column.read_by(replace(column.dialect, decimal=",", thousands=".")))
    numbers, mixed = ([RECORDS[0] | {"usage_hours": cell} for cell in (1.234, last)] for last in (2.5, "2,5"))
    expected = predictions(loaded, {"inputs": numbers})
    assert predictions(replace(loaded, release=Release(german)), {"inputs": mixed}) == expected


def test_a_result_that_is_no_number_is_null(loaded):
    results = pd.DataFrame({"value_at_risk": [1.5, np.nan, np.inf]})
    odd = replace(loaded, release=Release(SimpleNamespace(predict=lambda _: results)))
    assert [row["value_at_risk"] for row in predictions(odd, {"inputs": RECORDS[:3]})] == [1.5, None, None]


def test_no_rows_get_no_predictions(loaded):
    assert predictions(loaded, {"dataframe_records": []}) == []


@pytest.mark.parametrize("cell", ["1e999", "Infinity", '"forty"', "[1]", '{"a": 1}', "9" * 400], ids=lambda c: c[:9])
def test_a_bad_cell_is_named(loaded, cell):
    body = json.dumps({"inputs": [RECORDS[0], RECORDS[1] | {"tenure_months": "CELL"}]}).replace('"CELL"', cell)
    with pytest.raises(DataError, match=r'column "tenure_months".*row 1'):
        answer(loaded, body.encode(), JSON)


@pytest.mark.parametrize("body", [b"\xff", json.dumps({"inputs": RECORDS[0] | {"tenure_months": "\ud800"}}).encode()])
def test_broken_text_is_refused(loaded, body):
    with pytest.raises(DataError, match="UTF-8"):
        answer(loaded, body, JSON)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("[]", "exactly one of"),
        ('{"inputs": [], "instances": []}', "exactly one of"),
        ('{"inputs": [[1, 2]]}', "name their columns"),
        ('{"inputs": {"a": [1, 2], "b": [1]}}', '"b" has 1 cells'),
        ('{"inputs": [{"a": 1, "a": 2}]}', 'more than one key named "a"'),
        ('{"dataframe_split": {"data": [[1]]}}', "a list of names"),
        ('{"dataframe_split": {"columns": ["a", "b"], "data": [[1, 2], [1]]}}', "row 1 has 1 cells"),
        pytest.param(json.dumps({"inputs": [{key: 1} for key in range(2000)]}), "few in common", id="sparse"),
    ],
)
def test_json_that_is_no_table_is_refused(body, fault):
    with pytest.raises(DataError, match=fault):
        read_json(body)
