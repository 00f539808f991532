"""Taking in a model from elsewhere: its types are fixed, its names are matched, and it is tested."""

import sqlite3
from dataclasses import replace
from pathlib import Path

import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from churngate.config import Settings
from churngate.errors import DataError, SettingsError
from churngate.model import store
from churngate.model.foreign import Foreign, take_in
from churngate.model.reading.cells import Dialect
from churngate.pipeline.sources import pack_folder
from churngate.tables import read_batches, read_table
from churngate.training.pickling import pack
from tests.support.needs import library
from tests.support.pipeline import checks_of, full_retrain

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "usage": rng.normal(size=900),
        "store": rng.choice([2**62 + 1, 2**62 + 2], 900),
        "plan": pd.Categorical(rng.choice(["plus", "basic", "gold"], 900), ["plus", "gold", "basic"]),
        "ordered": pd.date_range("2024-01-01", periods=900, freq="7h", tz="America/Los_Angeles"),
    }
)
RISK = ROWS["usage"] + ROWS["store"] % 2 + (ROWS["plan"] == "plus") + (ROWS["ordered"].dt.hour > 12)
USAGE = ROWS[["usage"]]
LEFT = (RISK + rng.normal(size=900) > 1.3).astype(int)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **settings):
    return read_table(source, Settings(**settings)).frame


def as_csv(frame):
    frame.to_csv("rows.csv", index=False)
    return read("rows.csv", skip_rows=0)


def parts(rows):
    hour, plan = rows["ordered"].dt.hour, rows["plan"].cat.codes
    return pd.DataFrame({"usage": rows["usage"], "odd": rows["store"] % 2, "plan": plan, "hour": hour})


def by_parts():
    return make_pipeline(FunctionTransformer(parts), LogisticRegression()).fit(ROWS, LEFT)


def pyfunc(output, rows=USAGE):
    Path("rule.py").write_text(
        "import mlflow, numpy, pandas\n"
        "class Rule(mlflow.pyfunc.PythonModel):\n"
        "    def predict(self, context, model_input, params=None):\n"
        "        p = 1 / (1 + numpy.exp(-model_input['usage']))\n"
        f"        return {output}\n"
        "mlflow.models.set_model(Rule())\n"
    )
    mlflow.pyfunc.save_model("rule", python_model="rule.py", signature=infer_signature(rows), pip_requirements=[])
    return pack_folder(Path("rule"))


@pytest.mark.parametrize("output", ["p.rank(pct=True)", "p.cummax()", "numpy.random.rand(len(p))"])
def test_a_model_whose_scores_depend_on_the_batch_is_refused_with_a_table_or_without(output):
    model = pyfunc(output)
    for frame in (read(ROWS), None):
        with pytest.raises(SettingsError, match=r"among others, and .* (alone|in another order)"):
            take_in(model, frame, Dialect())


@pytest.mark.parametrize(
    ("names", "positive"),
    [
        (("churned", "stayed"), "churned"),
        (("p_left", "p_not_left"), "left"),
        (("proba_1", "proba_0"), "churned"),
        (("Yes", "No"), "1"),
        (("positive", "negative"), "yes"),
    ],
)
def test_output_columns_are_matched_by_name(names, positive):
    model = pyfunc(f"pandas.DataFrame({{{names[0]!r}: p, {names[1]!r}: 1 - p}})")
    found = Foreign(replace(model, positive=positive)).score(read(ROWS)).probability
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-ROWS["usage"])))


def test_output_columns_that_name_neither_label_are_refused():
    with pytest.raises(SettingsError, match=r'(?s)"churned", "stayed".*--positive'):
        take_in(pyfunc("pandas.DataFrame({'churned': p, 'stayed': 1 - p})"), None, Dialect())


def test_a_pyfunc_gets_the_types_that_mlflow_insists_on():
    rows = ROWS.assign(plan=ROWS["plan"].astype(str), ordered=ROWS["ordered"].dt.tz_localize(None))
    model = Foreign(pyfunc("p * (model_input['plan'] == 'plus') * model_input['ordered'].dt.hour / 24", rows))
    own = (ROWS["plan"] == "plus") * ROWS["ordered"].dt.hour / 24 / (1 + np.exp(-ROWS["usage"]))
    np.testing.assert_allclose(model.score(read(ROWS.assign(ordered=rows["ordered"]))).probability, own)
    for frame in (read(ROWS), as_csv(ROWS)):
        with pytest.raises(DataError, match=r'column "ordered" as times in a zone that is not known'):
            model.score(frame)


def test_lightgbms_names_are_matched_unless_two_columns_could_be_meant():
    rows = ROWS[["usage", "store"]].set_axis(["monthly usage", "store_code"], axis=1)
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, LEFT)
    found = Foreign(pack(model)).score(as_csv(rows.iloc[:, ::-1])).probability
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1])
    with pytest.raises(SettingsError, match="could mean either"):
        Foreign(pack(model)).score(read(rows.assign(monthly_usage=0)))


def test_a_booster_behind_a_column_transformer_gets_its_categories_from_text():
    split = make_column_transformer((StandardScaler(), ["usage"]), remainder="passthrough")
    rows = ROWS[["plan", "usage"]]
    model = make_pipeline(split.set_output(transform="pandas"), LGBMClassifier(n_estimators=5, verbose=-1))
    own, packed = model.fit(rows, LEFT).predict_proba(rows)[:, 1], pack(model)
    np.testing.assert_allclose(Foreign(packed).score(as_csv(rows)).probability, own)


def test_a_model_that_was_adopted_in_format_2_gets_what_it_got_then():
    rows = ROWS[["usage", "plan"]]
    model = make_pipeline(FunctionTransformer(pd.DataFrame.copy), LGBMClassifier(n_estimators=5, verbose=-1))
    stored = Foreign(replace(pack(model.fit(rows, LEFT)), by_name=False))
    np.testing.assert_allclose(stored.score(as_csv(rows)).probability, model.predict_proba(rows)[:, 1])
    model = make_pipeline(FunctionTransformer(lambda some: some["ordered"].dt.hour.to_frame()), LogisticRegression())
    stored = Foreign(replace(pack(model.fit(ROWS, LEFT)), by_name=False))
    in_utc = ROWS.assign(ordered=ROWS["ordered"].dt.tz_convert(None))
    np.testing.assert_allclose(stored.score(read(ROWS)).probability, model.predict_proba(in_utc)[:, 1])


def test_xgboost_with_no_record_of_its_levels_takes_them_from_a_typed_table():
    library("xgboost")
    from xgboost import XGBClassifier

    rows = ROWS[["usage", "plan"]]
    # Fitted on codes, it is the model that XGBoost 3.0 makes of a `category`.
    model = XGBClassifier(n_estimators=5, enable_categorical=True, feature_types=["q", "c"])
    model.fit(codes := rows.assign(plan=rows["plan"].cat.codes), LEFT)
    own, packed = model.predict_proba(codes)[:, 1], pack(model)
    with pytest.raises(DataError, match='column "plan" as a `category` whose levels it does not remember'):
        Foreign(packed).score(as_csv(rows))
    adopted, some = Foreign(packed, inputs=take_in(packed, read(rows), Dialect())), rows[rows["plan"] == "basic"]
    for frame in (as_csv(some), read(some.astype({"plan": str}).astype({"plan": "category"}))):
        np.testing.assert_allclose(adopted.score(frame).probability, own[some.index])


def test_types_that_were_fixed_on_text_hold_for_any_few_rows():
    rows = pd.DataFrame({"code": np.where(LEFT, "007", "A12")})
    model = make_pipeline(FunctionTransformer(np.asarray), OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    packed = pack(model.fit(rows, LEFT))
    adopted, some = Foreign(packed, inputs=take_in(packed, as_csv(rows), Dialect())), rows[LEFT == 1]
    np.testing.assert_allclose(adopted.score(as_csv(some)).probability, model.predict_proba(some)[:, 1])


def test_a_model_that_fails_on_text_is_refused_with_the_columns_that_were_text():
    with pytest.raises(DataError, match='it was given "plan", "ordered" as text'):
        Foreign(pack(by_parts())).score(as_csv(ROWS))


def test_typed_columns_outlast_batches_and_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("churngate.model.tabular.limits.batch_rows", lambda width: 200)
    model = by_parts()
    (tmp_path / "parts").mkdir()
    for number, some in enumerate((ROWS[:350], ROWS[350:])):
        some.set_index("store").to_parquet(f"parts/{number}.parquet")
    predictor = Foreign(pack(model))
    for source in (ROWS.set_axis(ROWS.index[::-1]), "parts"):
        found = [predictor.score(batch.frame).probability for batch in read_batches(source, Settings())]
        assert len(found) > 2
        np.testing.assert_allclose(np.concatenate(found), model.predict_proba(ROWS)[:, 1])


def test_a_query_keeps_its_long_codes_and_its_text_of_digits():
    rows = ROWS[["store"]].assign(code=np.where(ROWS["plan"] == "plus", "007", "7"))
    model = make_pipeline(FunctionTransformer(lambda some: some.astype(str)), OneHotEncoder(), LogisticRegression())
    model.fit(rows, LEFT)
    with sqlite3.connect("rows.db") as connection:
        rows.to_sql("rows", connection, index=False)
    found = Foreign(pack(model)).score(read("sqlite:///rows.db", query="SELECT * FROM rows")).probability
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1])


def test_a_challenger_is_stored_with_its_types(tmp_path):
    model = by_parts()
    mlflow.sklearn.save_model(model, "theirs", pip_requirements=[], serialization_format="cloudpickle")
    run = full_retrain(ROWS.assign(left=LEFT), target="left", challenger="theirs", drop="store")
    assert checks_of(run)["serving"].status == "pass"
    store.save(run.model, tmp_path / "stored")
    for frame in (read(ROWS), as_csv(ROWS)):
        np.testing.assert_allclose(store.load(tmp_path / "stored").score(frame).raw, model.predict_proba(ROWS)[:, 1])


def test_any_model_is_opened_with_the_telemetry_of_onnx_runtime_off(monkeypatch):
    pyfunc("p")
    with Path("rule/rule.py").open("a") as file:
        file.write("import os\nassert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    assert pack_folder(Path("rule")).opened.inputs == {"usage": "double"}
