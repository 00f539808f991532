"""What MLflow's own server does with a request, through the function that its route calls."""

import io
import json

import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from churngate.tracking.packaging import package
from tests.support.pipeline import retrain
from tests.support.project import table

ROWS = table(1000).rename(columns={"plan": "Plan ", "region": " REGION"})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    model = retrain(ROWS, target="left", id="subscriber", model="linear").model
    loaded = mlflow.pyfunc.load_model(str(package(model, {}, tmp_path_factory.mktemp("model"))))

    def post(body, content_type):
        answer = scoring_server.invocations(body, content_type, loaded, loaded.metadata.get_input_schema())
        return [row["probability"] for row in json.loads(answer.response)["predictions"]]

    return post, model.predict(ROWS.head(5))["probability"].tolist()


@pytest.mark.parametrize("respell", [str, str.lower, str.strip])
@pytest.mark.parametrize("form", ["csv", "dataframe_split", "dataframe_records", "instances", "inputs"])
def test_a_request_may_spell_its_header_as_a_table_may(served, form, respell):
    post, expected = served
    text = ROWS.head(5).rename(columns=respell).to_csv(index=False)
    rows = pd.read_csv(io.StringIO(text))
    content = json.loads(rows.to_json(orient="split" if form == "dataframe_split" else "records", double_precision=15))
    if form == "inputs":
        content = {name: [row[name] for row in content] for name in rows}
    request = ("\ufeff" + text, "text/csv") if form == "csv" else (json.dumps({form: content}), "application/json")
    assert post(*request) == pytest.approx(expected)


@pytest.mark.parametrize("line", [1, 3])
@pytest.mark.parametrize("change", [lambda row: "x," + row, lambda row: row.partition(",")[2]], ids=["more", "fewer"])
def test_a_row_with_another_number_of_cells_is_refused(served, line, change):
    lines = ROWS.head(5).to_csv(index=False).splitlines()
    lines[line] = change(lines[line])
    with pytest.raises(MlflowException, match=f"line {line + 1} has") as refusal:
        served[0]("\n".join(lines), "text/csv")
    assert refusal.value.get_http_status_code() == 400
