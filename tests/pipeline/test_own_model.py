"""The user's own estimator, and the two boosters, go through all that a built-in kind does."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import stream
from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.model import store
from churngate.pipeline.models import load_models
from churngate.pipeline.runtime import Runtime
from churngate.training.pickling import pack
from churngate.workflows.backtest import backtest
from tests.support.needs import library
from tests.support.own import FEATURES, MODELS, write_models
from tests.support.pipeline import retrain, served_churn
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber"}
FRESH = table(30_000).tail(5000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_models(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "model",
    [
        "lightgbm",
        "xgboost",
        "models.py:pipeline",
        "models:lightgbm",
        pytest.param("models.py:xgboost", marks=pytest.mark.slow),
        pytest.param("models.py:catboost", marks=pytest.mark.slow),
    ],
)
def test_it_is_held_to_the_budget_and_scores_the_same_once_stored(model, folder):
    library(model.rpartition(":")[2].replace("pipeline", "sklearn"))
    champion = retrain(table(1200), **COLUMNS, model="linear")
    run = retrain(
        table(6000), champion, **COLUMNS, model=model, lightgbm={"learning_rate": 0.2}, xgboost={"learning_rate": 0.2}
    )
    assert (run.verdict.model, run.verdict.method) == (model, "hold")
    churn = served_churn(champion, run, run.splits.gate.frame)
    assert churn == pytest.approx(run.verdict.churn["churn"])
    assert churn < run.verdict.checks[0].bound <= 0.025 < run.verdict.metrics["baseline"]["churn"]
    assert run.verdict.metrics["baseline"]["auc"] > 0.78
    odd = FRESH.head(300).replace({"region": {"north": "antarctica", "south": None}})
    store.save(run.model, folder / "stored")
    pd.testing.assert_frame_equal(store.load(folder / "stored").predict(odd), run.model.predict(odd), check_exact=True)
    assert not (folder / "catboost_info").exists()


def test_boosters_split_on_categories_and_stop_early():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 40, 3000)
    frame = pd.DataFrame(
        {"shop": [f"s{n}" for n in shop], "x": rng.random(3000), "y": rng.random(3000) < 0.2 + 0.6 * (shop % 2)}
    )
    run = retrain(frame, target="y", model="lightgbm", lightgbm={"num_leaves": 2, "learning_rate": 0.5})
    booster = run.model.links[0].scorer.estimator.opened.model
    assert booster.dump_model()["tree_info"][0]["tree_structure"]["decision_type"] == "=="
    assert booster.num_trees() < 100


@pytest.mark.slow
def test_it_works_in_a_new_process_once_its_files_are_gone(folder):
    run = retrain(table(1500), **COLUMNS, model="models.py:pipeline")
    store.save(run.model, folder / "stored")
    FRESH.head(50).to_csv("rows.csv")
    for file in folder.glob("*.py"):
        file.unlink()
    code = (
        "import pandas, pathlib; from churngate.model.store import load;"
        "print(load(pathlib.Path('stored')).predict(pandas.read_csv('rows.csv'))['probability'].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(run.model.predict(FRESH.head(50))["probability"].tolist())
    assert run.model.links[0].scorer.estimator.requirements == ("cloudpickle", "numpy", "scikit-learn")


def test_it_gets_the_tables_names_and_spellings_in_the_same_types_for_any_rows():
    frame = table(1500).assign(
        **{"Has Partner": ["Yes", "No", None] * 500, "joined": ["2024-01-05", "2024-03-09"] * 750}
    )
    model = retrain(frame, **COLUMNS, model="models.py:lightgbm").model
    assert model.links[0].scorer.encoder.matrix(model.read(frame))["joined"].dtype == float
    given = model.links[0].scorer.encoder.matrix(
        model.read(frame.head(3).assign(**{"Has Partner": ["YES", "perhaps", None]}))
    )
    assert list(given) == [name for name in frame if name not in COLUMNS.values()]
    assert given["Has Partner"].tolist()[:2] == ["Yes", "(other)"]
    assert given["Has Partner"].isna().tolist() == [False, False, True]
    assert list(given["Has Partner"].cat.categories) == ["(other)", "No", "Yes"]
    assert given["autopay"].tolist() == frame["autopay"].head(3).astype(float).tolist()
    model = retrain(frame, **COLUMNS, model="models.py:pipeline").model
    assert model.links[0].scorer.encoder.matrix(model.read(frame))["joined"][1] == pd.Timestamp("2024-03-09")


@pytest.mark.exhaustive
def test_a_change_to_its_code_or_parameters_is_a_change_of_settings_and_a_comment_is_not(folder):
    def digest():
        return load_models(Settings(model="models.py:pipeline"), Runtime()).digest

    first = retrain(table(1500), **COLUMNS, model="models.py:pipeline")
    (folder / "features.py").write_text("# A comment.\n" + FEATURES)
    assert retrain(table(1500), first, **COLUMNS, model="models.py:pipeline") is None
    digests = [digest()]
    for file, text in [
        ("features.py", FEATURES.replace("SMOOTHING = 1.0", "SMOOTHING = 2.50")),
        ("features.py", FEATURES.replace("median()", "mean()")),
        ("models.py", MODELS.replace("C=1.0", "C=0.5")),
    ]:
        (folder / file).write_text(text)
        digests.append(digest())
    assert len(set(digests)) == 4
    assert retrain(table(1500), first, **COLUMNS, model="models.py:pipeline").verdict.judged_against == 1
    code = (
        "from churngate.config import Settings; from churngate.pipeline.models import load_models, Runtime;"
        "print(load_models(Settings(model='models.py:pipeline'), Runtime()).digest)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == digests[-1]


def test_a_run_leaves_the_classes_of_a_notebook_as_they_were():
    notebook = {"__name__": "__main__"}
    exec(FEATURES + MODELS.replace("from features import Ratios", ""), notebook)
    transform, packed = notebook["Ratios"].transform, pack(notebook["pipeline"]())
    assert type(packed.opened.model[0]).__name__ == "Ratios"
    assert notebook["Ratios"].transform is transform


@pytest.mark.exhaustive
def test_standalone_pulls_a_pipeline_and_compare_picks_the_better_kind():
    champion = retrain(table(400), **COLUMNS, model="linear")
    options = {"model": "models.py:neighbours", "compare": "models.py:pipeline", "method": "standalone"}
    run = retrain(table(5000), champion, **COLUMNS, **options, max_churn=0.07)
    assert (run.verdict.model, len(run.model.links)) == ("models.py:pipeline", 1)
    assert served_churn(champion, run, FRESH) <= 0.07 < run.verdict.metrics["baseline"]["churn"]


def test_a_model_without_weights_is_held_but_not_pulled():
    champion = retrain(table(400), **COLUMNS, model="linear")
    assert retrain(table(2000), champion, **COLUMNS, model="models.py:neighbours").verdict.method == "hold"
    with pytest.raises(SettingsError, match=r"KNeighborsClassifier\.fit takes no sample_weight"):
        retrain(table(2000), champion, **COLUMNS, model="models.py:neighbours", method="standalone")


@pytest.mark.exhaustive
def test_it_is_backtested(folder):
    (folder / "plain.py").write_text("from lightgbm import LGBMClassifier\nmodel = LGBMClassifier(n_estimators=20)\n")
    found = backtest(stream("sudden", 5000, 0), Settings(target="y", time="t", model="plain.py:model"), periods=2)
    never, plain, _ = found.strategies
    assert found.mean(plain, "brier") < found.mean(never, "brier")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def make():\n    return 1 / 0", "failed: ZeroDivisionError"),
        ("import sys\nsys.exit('usage: train.py DATA')", "failed: SystemExit: usage"),
        ("def make(:", "failed: SyntaxError"),
        ("import no_such_package", 'needs the module "no_such_package"'),
        ("def mak(): pass", 'did you mean "mak"'),
        ("def make(): pass", "gives a NoneType, which is not a classifier"),
        ("from sklearn.svm import LinearSVC as make", "gives no probabilities"),
        ("from sklearn.linear_model import LinearRegression as make", "gives no probabilities"),
        ("from sklearn.linear_model import LogisticRegression as make", r"(?s)failed to fit.*region \(str\)"),
        (
            "from models import *\nfrom sklearn.preprocessing import FunctionTransformer as F\n"
            "def late(X):\n    import features\n    return X\nmake = make_pipeline(F(late), pipeline())",
            'imports "features" inside a function',
        ),
    ],
)
def test_a_model_that_will_not_do_gets_a_clear_error(code, message, folder):
    (folder / "broken.py").write_text(code)
    with pytest.raises(SettingsError, match=message):
        retrain(table(500), **COLUMNS, model="broken.py:make")
