"""Moving the alias by hand, arriving with a model, and watching the champion."""

from pathlib import Path

import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import churngate
from churngate.subscribers import subscribers
from tests.support.project import table

pytestmark = pytest.mark.slow

FRESH = subscribers(5000, seed=4)[0]


@pytest.mark.exhaustive
def test_approve_and_rollback_record_who_why_and_how_many_flip(project):
    project.promote(table(4000), "--model", "linear")
    held = project.run(table(8000), "--method", "baseline")
    project.run(table(9000), "--method", "baseline")
    assert project.command("rollback", "--reason", "none yet").code == 2

    approved = project.command("approve", 2, "--reason", "agreed with sales", "--by", "the release board")
    flips = round(held.checks["churn"]["estimate"] * held.json["rows"]["gate"])
    assert f"version 2 is the champion (was 1); the move flips {flips} of" in approved.out
    for version, message in [(3, "judged against version 1"), (2, "champion already"), (9, "no version 9")]:
        refused = project.command("approve", version, "--reason", "why not")
        assert (refused.code, message in refused.err) == (2, True), refused.err
    assert "not an earlier champion" in project.command("rollback", "--to", 3, "--reason", "never was").err

    second = project.predict(FRESH)
    rolled = project.command("rollback", "--reason", "complaints", "--data", project.file(FRESH))
    assert f"flips {(project.predict(FRESH)['decision'] != second['decision']).sum()} of 5,000" in rolled.out
    moves = project.history()["moves"]
    assert [(m["action"], m["version"], m["reason"]) for m in moves[1:]] == [
        ("approve", 2, "agreed with sales"),
        ("rollback", 1, "complaints"),
    ]
    assert moves[1]["by"] == "the release board"
    assert all(move["at"] and move["by"] for move in moves)
    assert "agreed with sales" in project.command("history").out


def test_a_dry_run_a_sign_off_and_a_rollback_each_leave_the_alias_for_a_person(project):
    def run(rows, *flags):
        result = project.run(table(rows), "--model", "linear", *flags)
        assert result.code == 0, result.out + result.err
        return result.json

    dry = run(4000, "--dry-run")
    assert (dry["outcome"], dry["version"], project.registry.entry()) == ("passed", None, None)
    assert "dry run" in Path(dry["report"]).read_text()
    waiting = run(4000, "--sign-off")
    assert (waiting["outcome"], waiting["version"], project.champion) == ("passed", 1, None)
    assert waiting["checks"] == dry["checks"]
    assert f"churngate approve 1 --name {project.name}" in waiting["advice"]["command"]
    assert project.command("approve", 1, "--reason", "read the report").code == 0

    assert run(8000)["outcome"] == "promoted"
    assert project.command("rollback", "--reason", "complaints").code == 0
    again = run(8000)
    assert (again["outcome"], project.champion) == ("passed", 1)
    assert "version 2 was rolled back" in again["advice"]["cause"]
    assert project.command("approve", 3, "--reason", "it was not the model").code == 0
    assert run(12_000)["outcome"] == "promoted"
    assert [v["outcome"] for v in project.history()["versions"]] == ["passed", "promoted", "passed", "promoted"]


@pytest.mark.exhaustive
def test_python_takes_an_estimator_to_train_and_a_fitted_one_to_gate(project):
    pipeline, _ = old_pipeline()
    options = {"target": "left", "id": "subscriber", "name": project.name}
    assert churngate.run(table(4000), model=pipeline, **options).model == "object:Pipeline"
    assert churngate.run(table(4000), model=pipeline, **options).outcome == "unchanged"
    verdict = churngate.run(table(4000), challenger=pipeline, dry_run=True, **options)
    assert (verdict.model, verdict.checks[-1].status) == ("challenger", "pass")


def test_a_model_or_a_weight_that_will_not_do_registers_nothing(project):
    (project.folder / "mine.py").write_text("def make():\n    raise RuntimeError('no licence')\n")
    failed = project.run(table(500), "--model", "mine.py:make")
    assert (failed.code, "RuntimeError: no licence" in failed.err) == (2, True)
    assert project.run(table(500).assign(w=-1), "--weight", "w").code == 3
    assert project.registry.entry() is None


def old_pipeline():
    frame = table(1500).drop(columns="subscriber")
    labels = frame.pop("left")
    encoder = make_column_transformer(
        (OneHotEncoder(), ["region", "plan", "contract"]), remainder=make_pipeline(SimpleImputer(), StandardScaler())
    )
    return make_pipeline(encoder, LogisticRegression()).fit(frame, labels), frame


@pytest.mark.exhaustive
def test_a_plain_pipeline_is_adopted_and_then_replaced_within_budget(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.folder}/theirs.db")
    pipeline, features = old_pipeline()
    client = mlflow.MlflowClient()
    experiment = client.create_experiment("legacy", str(project.folder / "artifacts"))
    with mlflow.start_run(experiment_id=experiment):
        mlflow.sklearn.log_model(
            pipeline,
            name="model",
            registered_model_name="legacy",
            pip_requirements=["scikit-learn"],
            skops_trusted_types=["numpy.dtype"],
        )
    assert project.command("adopt", "models:/legacy/7").code == 2
    assert project.command("adopt", "models:/legacy/1").code == 0
    old = pipeline.predict_proba(FRESH[features.columns])[:, 1]
    np.testing.assert_allclose(project.predict(FRESH)["probability"], old)
    assert "--reason" in project.command("adopt", "models:/legacy/1").err

    result = project.promote(table(20_000), "--model", "linear")
    assert (result.json["method"], result.json["judged_against"]) == ("hold", 1)
    assert (
        ((old >= 0.5) != project.predict(FRESH)["decision"]).mean()
        <= 0.025
        < result.json["metrics"]["baseline"]["churn"]
    )
    assert [v["outcome"] for v in project.history()["versions"]] == ["adopted", "promoted"]

    flips = (project.predict(FRESH)["decision"] != (old >= 0.5)).sum()
    again = project.command("adopt", "models:/legacy/1", "--reason", "back", "--data", project.file(FRESH))
    assert f"version 3 is the champion (was 2); the move flips {flips} of 5,000 decisions" in again.out
    compared = project.cli(
        "gate", f"models:/{project.name}@champion", f"models:/{project.name}/2", "table.csv", "--json"
    )
    assert compared.json["churn"]["churn"] == pytest.approx(flips / 5000)


def test_adopt_fixes_the_types_on_its_table_and_stores_them(project):
    rows = FRESH[["plan"]].astype(pd.CategoricalDtype(["premium", "basic", "standard"]))
    model = make_pipeline(FunctionTransformer(lambda some: some["plan"].cat.codes.to_frame()), LogisticRegression())
    model.fit(rows, FRESH["left"])
    mlflow.sklearn.save_model(model, project.folder / "theirs", pip_requirements=[], serialization_format="cloudpickle")
    rows.to_parquet(project.folder / "typed.parquet")
    assert project.command("adopt", "theirs", "--data", "typed.parquet").code == 0
    some = FRESH[FRESH["plan"] == "basic"]
    np.testing.assert_allclose(project.predict(some)["probability"], model.predict_proba(rows.loc[some.index])[:, 1])


@pytest.mark.parametrize(
    "output", ["np.where(monthly, 0.6, 0.2)", "np.where(monthly, 'yes', 'no')"], ids=["scores", "labels"]
)
def test_a_pyfunc_is_adopted(project, output):
    code = project.folder / "rule.py"
    code.write_text(
        "import mlflow, numpy as np\n"
        "class Rule(mlflow.pyfunc.PythonModel):\n"
        "    def predict(self, context, model_input, params=None):\n"
        "        monthly = (model_input['contract'] == 'monthly') & (model_input['tenure_months'] < 24)\n"
        f"        return {output}\n"
        "mlflow.models.set_model(Rule())\n"
    )
    signature = infer_signature(FRESH[["contract", "tenure_months"]])
    mlflow.pyfunc.save_model(project.folder / "rule", python_model=str(code), signature=signature, pip_requirements=[])
    assert project.command("adopt", "rule").code == 0
    assert (
        project.predict(FRESH)["decision"].tolist()
        == ((FRESH["contract"] == "monthly") & (FRESH["tenure_months"] < 24)).tolist()
    )


@pytest.mark.exhaustive
def test_logged_scores_free_a_project_whose_champion_needs_a_lost_column(project):
    project.promote(table(1500), "--model", "linear")
    frame = table(20_000).assign(logged=project.predict(table(20_000))["probability"]).drop(columns="region")
    stuck = project.run(frame)
    assert (stuck.code, "--champion-scores" in stuck.err) == (3, True)
    assert "from 0 to 1" in project.run(frame.assign(logged=frame["logged"] * 100), "--champion-scores", "logged").err

    result = project.promote(frame, "--champion-scores", "logged", "--model", "linear", "--max-churn", 0.05)
    assert result.json["method"] == "standalone"
    decisions = project.predict(frame.drop(columns="logged"))["decision"]
    assert (decisions != (frame["logged"] >= 0.5)).mean() <= 0.05


@pytest.mark.exhaustive
def test_monitor_tells_drift_and_stale_calibration_from_a_new_sample(project):
    project.promote(table(10_000))

    def monitor(frame):
        return project.command("monitor", project.file(frame), "--json")

    for sample in (FRESH, FRESH.head(40), FRESH.drop(columns="left")):
        assert (monitor(sample).code, monitor(sample).json["breaches"]) == (0, [])
    drifted = monitor(FRESH.drop(columns="left").assign(contract="monthly"))
    assert (drifted.code, drifted.json["breaches"][0]) == (5, 'drift in "contract"')
    stale = monitor(FRESH.assign(left=FRESH["left"].where(FRESH.index % 2 == 0, "yes")))
    assert (stale.code, stale.json["calibration"]["status"], len(stale.json["breaches"])) == (5, "fail", 1)
    assert monitor(FRESH.assign(left="perhaps")).code == 3
