"""A model that was trained elsewhere gives what it gives outside: as a champion, an ancestor or a challenger."""

import gc
from dataclasses import replace

import mlflow.lightgbm
import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from mlflow.models import infer_signature
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from churngate.config import Settings
from churngate.errors import DataError, SettingsError
from churngate.model import store
from churngate.model.foreign import own_threshold
from churngate.model.reading.cells import Dialect
from churngate.model.reading.conversion import PANDAS_MARKS
from churngate.pipeline import retrain as pipeline
from churngate.tables import read_table
from churngate.tracking.loading import load_by_name
from tests.support.pipeline import EMPTY_SUITE, checks_of, retrain, served_churn
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber"}
FRESH = table(30_000).tail(5000)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def features(frame):
    return frame.drop(columns=list(COLUMNS.values()))


def encoded(last):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(encoder, last)


def saved(model, frame, *, signed=False, name="theirs"):
    model.fit(features(frame), frame["left"])
    signature = infer_signature(features(frame)) if signed else None
    mlflow.sklearn.save_model(model, name, signature=signature, pip_requirements=[], serialization_format="cloudpickle")
    return model


def untidy(rows):
    frame = table(rows)
    frame["region"] = frame["region"].map({"north": " North ", "south": "?", "east": "NA", "west": "Yes"})
    frame["plan"] = frame["plan"].map({"basic": "1.0", "standard": "1", "premium": "a  b"})
    frame["support_tickets"] = frame["support_tickets"].astype(str).replace("0", "?")
    return frame.fillna({"satisfaction": -999})


def test_the_marks_are_those_of_pandas(tmp_path):
    words = sorted(PANDAS_MARKS | {"?", "-", "none", "Null", "NaT"})
    pd.DataFrame({"word": words, "x": 1}).to_csv("words.csv", index=False)
    assert set(np.array(words)[pd.read_csv("words.csv")["word"].isna()]) == PANDAS_MARKS


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("source", ["file", "DataFrame"])
def test_it_gets_the_cells_that_it_was_trained_on(source, signed):
    untidy(1500).to_csv("table.csv", index=False)
    outside = pd.read_csv("table.csv") if source == "file" else untidy(1500)
    model = saved(encoded(LogisticRegression()), outside, signed=signed)
    settings = Settings(missing=["-999", "?"])
    frame = read_table("table.csv" if source == "file" else outside, settings).frame
    served = load_by_name("theirs", None).predictor.with_flags(settings.select(Dialect)).score(frame)
    np.testing.assert_allclose(served.probability, model.predict_proba(features(outside))[:, 1], rtol=0, atol=1e-15)


def test_marks_among_numbers_are_missing_to_a_model_that_cannot_take_them_as_text():
    model = saved(encoded(LogisticRegression()), table(1000))
    table(1000).to_csv("table.csv", index=False, na_rep="?")
    served = load_by_name("theirs", None).predictor.score(read_table("table.csv", Settings()).frame)
    np.testing.assert_allclose(served.probability, model.predict_proba(features(table(1000)))[:, 1])


def test_a_booster_gives_probabilities_and_gets_its_categories():
    frame = features(table(1500)).astype(dict.fromkeys(["region", "plan", "contract"], "category"))
    frame = frame.rename(columns={"tenure_months": "tenure in months"})
    model = LGBMClassifier(n_estimators=20, verbose=-1).fit(frame, table(1500)["left"])
    signature = infer_signature(frame.astype(dict.fromkeys(["region", "plan", "contract"], str)))
    mlflow.lightgbm.save_model(
        model, "theirs", signature=signature, pip_requirements=[], serialization_format="cloudpickle"
    )
    rows = frame[frame["plan"] != "basic"]
    served = load_by_name("theirs", None).predictor.score(read_table(rows, Settings()).frame)
    np.testing.assert_array_equal(served.probability, model.predict_proba(rows)[:, 1])


def test_its_own_threshold_decides_for_it_as_the_champion_and_as_an_ancestor(tmp_path):
    model = saved(FixedThresholdClassifier(encoded(LogisticRegression()), threshold=0.25), table(1500))
    own, champion = model.predict(features(FRESH)) == "yes", load_by_name("theirs", None)
    np.testing.assert_array_equal(champion.predictor.score(FRESH).decision, own)
    assert own_threshold(replace(champion.predictor.estimator, positive="yes")) == 0.25
    assert load_by_name("theirs", 0.5).predictor.score(FRESH).decision.mean() < own.mean() - 0.1
    run = pipeline.retrain(table(8000), Settings(**COLUMNS, model="linear", suite=EMPTY_SUITE), champion)
    assert (run.verdict.method, checks_of(run)["serving"].status) == ("hold", "pass")
    assert "is not the champion's, so" in " ".join(run.verdict.notes)
    store.save(run.model, tmp_path / "stored")
    decision = store.load(tmp_path / "stored").score(FRESH).decision
    worded = FRESH.assign(satisfaction=FRESH["satisfaction"].astype(object).fillna("unknown"))
    np.testing.assert_array_equal(run.model.with_flags(Dialect(missing=("unknown",))).score(worded).decision, decision)
    assert (decision != own).mean() <= 0.025 < 0.1 < run.verdict.metrics["baseline"]["churn"]


def test_pyfuncs_keep_their_artifacts_and_each_its_own_modules(tmp_path):
    (tmp_path / "rule.py").write_text(
        "import mlflow, pathlib\n"
        "class Rule(mlflow.pyfunc.PythonModel):\n"
        "    def predict(self, context, model_input, params=None):\n"
        "        import their_scale\n"
        "        base = float(pathlib.Path(context.artifacts['base']).read_text())\n"
        "        return base + their_scale.SCALE * (model_input['plan'] == 'basic')\n"
        "mlflow.models.set_model(Rule())\n"
    )
    (tmp_path / "base.txt").write_text("0.25")
    for name, scale in [("old", 0.125), ("new", 0.5)]:
        (tmp_path / "their_scale.py").write_text(f"SCALE = {scale}")
        options = {"artifacts": {"base": "base.txt"}, "code_paths": ["their_scale.py"], "pip_requirements": []}
        mlflow.pyfunc.save_model(name, python_model="rule.py", signature=infer_signature(FRESH[["plan"]]), **options)
    old, new = (load_by_name(name, None).predictor for name in ("old", "new"))
    gc.collect()
    assert [model.score(FRESH).probability.max() for model in (old, new, old)] == [0.375, 0.75, 0.375]


def test_a_challenger_is_calibrated_held_and_judged_on_the_rows_that_it_has_not_seen():
    saved(encoded(RandomForestClassifier(30, min_samples_leaf=2, random_state=0)), table(4000))
    frame = table(12_000).assign(new=np.arange(12_000) >= 4000)
    champion = retrain(table(300), **COLUMNS, model="linear")
    flattered = retrain(frame.head(4000), champion, **COLUMNS, challenger="theirs", drop="new")
    assert "may have seen the gate rows" in " ".join(flattered.verdict.notes)
    run = retrain(frame, champion, **COLUMNS, challenger="theirs", unseen="new")
    assert "may have seen" not in " ".join(run.verdict.notes)
    assert min(run.splits.gate.positions.min(), run.splits.train.positions.min()) >= 4000
    true_brier = np.mean((run.baseline.score(FRESH).probability - (FRESH["left"] == "yes")) ** 2)
    assert run.verdict.metrics["baseline"]["brier"] == pytest.approx(true_brier, abs=0.02)
    assert flattered.verdict.metrics["baseline"]["brier"] < true_brier / 2
    assert served_churn(champion, run, FRESH) <= 0.025 < run.verdict.metrics["baseline"]["churn"]
    assert retrain(frame, run, **COLUMNS, challenger="theirs", unseen="new") is None
    after = retrain(frame, run, **COLUMNS, model="linear")
    assert [link.scorer.kind for link in after.model.links] == ["linear", "challenger", "linear"]
    assert "new" not in [column.name for column in after.dataset.features]


def test_a_column_of_scores_is_a_challenger_and_never_a_later_feature():
    frame = table(6000)
    frame["theirs"] = retrain(FRESH, **COLUMNS, model="linear").model.score(frame).probability ** 3
    run = retrain(frame[["subscriber", "theirs", "left"]], **COLUMNS, challenger="column:theirs")
    assert run.verdict.outcome == "promoted"
    assert run.model.score(frame).probability.mean() == pytest.approx((frame["left"] == "yes").mean(), abs=0.02)
    after = retrain(frame, run, **COLUMNS, model="linear")
    assert "theirs" not in [column.name for column in after.dataset.features]
    assert "the champion was trained elsewhere" in " ".join(after.verdict.notes)
    with pytest.raises(SettingsError, match="would not count as churn"):
        retrain(frame.assign(theirs=frame["theirs"] ** 0.2), run, **COLUMNS, redraft=True, challenger="column:theirs")


def test_a_pyfuncs_score_and_decision_are_told_apart(tmp_path):
    def served(columns):
        (tmp_path / "rule.py").write_text(
            "import mlflow, pandas\n"
            "class Rule(mlflow.pyfunc.PythonModel):\n"
            "    def predict(self, context, model_input, params=None):\n"
            "        p = model_input['tenure_months'] / 120\n"
            f"        return pandas.DataFrame({columns})\n"
            "mlflow.models.set_model(Rule())\n"
        )
        signature, name = infer_signature(FRESH[["tenure_months"]]), f"rule-{len(columns)}"
        mlflow.pyfunc.save_model(name, python_model="rule.py", signature=signature, pip_requirements=[])
        return load_by_name(name, None).predictor.score(FRESH)

    found = served("{'score': p, 'prediction': (p >= 0.25) * 1}")
    np.testing.assert_array_equal(found.probability, FRESH["tenure_months"] / 120)
    np.testing.assert_array_equal(found.decision, FRESH["tenure_months"] >= 30)
    with pytest.raises(SettingsError, match="not the probabilities of two classes"):
        served("{'score': p, 'uplift': p / 2}")


def test_a_challenger_that_will_not_do_gets_a_clear_error():
    frame = table(500).assign(flag=[0, 1] * 250, percent=np.linspace(0, 99, 500), y=lambda f: (f["left"] == "yes") * 1)
    for options, message in [
        ({"challenger": "nowhere"}, "no MLmodel file"),
        ({"challenger": "column:flag"}, "only 0 and 1"),
        ({"challenger": "column:percent"}, "from 0 to 1"),
        ({"challenger": "column:y"}, "reads the target"),
        ({"challenger": "column:flag", "unseen": "plan"}, "must hold 1 or 0"),
    ]:
        with pytest.raises((DataError, SettingsError), match=message):
            retrain(frame, target="y", drop="left", **options)
