"""CSV is read alike by `predict`, by `serve`, and by MLflow's own server and command."""

import json
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from churngate.config import Settings
from churngate.errors import DataError
from churngate.servers.serving.answers import CSV, JSON, answer
from churngate.servers.serving.follower import Loaded
from churngate.tracking.packaging import package
from churngate.workflows.predict import scored_batches
from tests.support.pipeline import as_champion, retrain

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": [f"C{number}" for number in range(1000)],
        "plan": RNG.choice(["basic", "plus"], 1000),
        "shop": RNG.choice(["007", "07", "7"], 1000),
        "joined": (pd.Timestamp("2022-01-01") + pd.to_timedelta(RNG.integers(900, size=1000), "D")).astype(str),
        "age": RNG.integers(18, 80, 1000),
    }
)
TABLE["left"] = (RNG.random(1000) < 0.1 + 0.4 * (TABLE["plan"] == "basic") + 0.4 * (TABLE["shop"] == "007")).astype(int)
ROWS = TABLE.head(30)
CLEAN = ROWS.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
FORMS = {
    "clean": CLEAN,
    "spaces before quotes": CLEAN.replace(",basic,", ', "basic", '),
    "Excel's empty rows": CLEAN + ",,,,,\n,,,,,\n",
    "unnamed columns": CLEAN.replace("\n", ",,\n"),
    "semicolons under a title": "Customers\n\n" + CLEAN.replace(",", ";"),
    "carriage returns": "\ufeff" + CLEAN.replace("\n", "\r"),
    "no header": BODY,
}
FAULTS = {
    "notes or totals, not cases: line 2": f"{HEADER}\n,,,,years,\n{BODY}",
    "line 32 looks like a total": CLEAN + "Total,,,,1500,\n",
    "line 32 repeats the header": CLEAN + CLEAN,
    "line 2 has a quote that is not closed": f'{HEADER}\n"{BODY}',
}


@pytest.fixture(scope="module")
def champion():
    options = {"target": "left", "id": "id", "categorical": "shop", "columns": list(TABLE)}
    return as_champion(retrain(TABLE, model="linear", **options))


@pytest.fixture(scope="module")
def packaged(champion, tmp_path_factory):
    return str(package(champion.predictor, {}, tmp_path_factory.mktemp("model")))


def probabilities(text):
    return [row["probability"] for row in json.loads(text)["predictions"]]


def serve(champion, body, media_type):
    return probabilities(answer(Loaded(SimpleNamespace(number=1), champion), body.encode(), media_type).content)


@pytest.fixture(scope="module", params=["predict", "serve", "mlflow models serve", "mlflow models predict"])
def score(request, champion, packaged, tmp_path_factory):
    path, output = (tmp_path_factory.mktemp("rows") / name for name in ("rows.csv", "out.json"))
    loaded = mlflow.pyfunc.load_model(packaged)

    def score(text):
        path.write_bytes(text.encode())
        if request.param == "predict":
            return pd.concat(scored_batches(champion, str(path), Settings()))["probability"].tolist()
        if request.param == "serve":
            return serve(champion, text, CSV)
        if request.param == "mlflow models serve":
            return probabilities(
                scoring_server.invocations(text, CSV, loaded, loaded.metadata.get_input_schema()).response
            )
        mlflow.models.predict(packaged, None, str(path), "csv", str(output), "local")
        return probabilities(output.read_text())

    return score


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_scored_as_the_rows_themselves(score, champion, form):
    assert score(FORMS[form]) == pytest.approx(champion.predictor.predict(ROWS)["probability"].tolist())


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_refused_in_the_same_words(score, fault):
    with pytest.raises((DataError, MlflowException), match=fault):
        score(FAULTS[fault])


def test_a_header_alone_gets_no_predictions(champion):
    assert serve(champion, HEADER, CSV) == []


def test_json_may_nest_in_a_column_that_is_not_used(champion):
    records = [row | {"tags": ["a", "b"], "address": {"city": "Bern"}} for row in ROWS.to_dict("records")]
    assert serve(champion, json.dumps({"inputs": records}), JSON) == serve(champion, CLEAN, CSV)
