"""The main job, through the command line, on real Prefect and MLflow."""

import json
import re
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

import churngate
from benchmarks.generated import with_twin
from churngate.model import checksums, store
from churngate.tracking.client import connect
from tests.support.project import table


def test_a_first_model_a_challenger_and_a_repeat(project):
    first = project.promote(table(8000))
    assert (
        first.json.items()
        >= {"format": 1, "name": project.name, "version": 1, "champion": 1, "method": "baseline"}.items()
    )
    assert list(first.checks) == ["calibration", "quality", "serving"]

    second = project.promote(table(30_000))
    assert (second.json["version"], second.json["champion"], second.json["method"]) == (2, 2, "hold")
    assert (
        second.checks["churn"]["estimate"] < second.checks["churn"]["bound"] <= second.checks["churn"]["limit"] == 0.025
    )
    assert Path(second.json["report"]).is_file()

    again = project.run(table(30_000).iloc[::-1])
    assert (again.code, again.json["outcome"], again.json["version"], again.json["champion"]) == (
        0,
        "unchanged",
        None,
        2,
    )
    history = project.history()
    assert [(v["version"], v["outcome"]) for v in history["versions"]] == [(1, "promoted"), (2, "promoted")]
    assert [(m["previous"], m["version"]) for m in history["moves"]] == [(None, 1), (1, 2)]

    client = connect()
    run = client.get_run(second.json["run_id"])
    assert (run.info.status, run.data.params["max_churn"], run.data.params["trees.max_iter"]) == (
        "FINISHED",
        "0.025",
        "300",
    )
    assert run.data.tags["data.fingerprint"] != client.get_run(first.json["run_id"]).data.tags["data.fingerprint"]
    keys = ["error", "auc", "log_loss", "brier", "ece", "k", "churn", "churn_violation", "churn_violation_train"]
    assert {f"{model}/{key}" for model in ("champion", "baseline", "challenger") for key in keys} <= set(
        run.data.metrics
    )
    assert run.data.metrics["churn_violation"] == pytest.approx(second.checks["churn"]["estimate"] - 0.025)
    assert [point.step for point in client.get_metric_history(run.info.run_id, "search/multiplier")] == [0]
    folder = Path(client.download_artifacts(run.info.run_id, "", str(project.folder)))
    assert json.loads((folder / "verdict.json").read_text()) == second.json
    assert json.loads((folder / "validation.json").read_text())["expectations"] > 40
    assert set(pd.read_csv(folder / "calibration.csv")["scores"]) == {"raw", "calibrated"}
    assert pd.read_csv(folder / "trade-off.csv").query("chosen")["method"].tolist() == ["hold"]
    assert all((folder / name).read_bytes().startswith(b"\x89PNG") for name in ("calibration.png", "trade-off.png"))
    assert not [file for file in (folder / "model").rglob("*") if file.suffix in (".pkl", ".lock")]

    rows = table(300)
    rows.loc[:9, ["plan", "usage_hours"]] = ["never seen", np.nan]
    served, predicted = mlflow.pyfunc.load_model(str(folder / "model")), project.predict(rows)
    assert list(predicted) == ["subscriber", "probability", "decision", "held"]
    pd.testing.assert_frame_equal(served.predict(rows), predicted.drop(columns="subscriber"), check_exact=True)
    assert served.metadata.get_output_schema().input_names() == ["probability", "decision", "held"]

    Path("churngate.toml").write_text(f'score_data = "{project.file(table(900), "due.csv").name}"')
    third = project.run(table(30_000), "--set", "trees.max_iter=20")
    assert third.json["churn_rows"] == 900
    assert third.json["churn"]["against_first"] != third.json["churn"]["churn"]
    assert int(project.registry.entry().aliases["challenger"]) == 3


@pytest.mark.slow
def test_a_candidate_that_is_not_served_as_it_was_judged_is_rejected_and_cannot_be_approved(project, monkeypatch):
    project.promote(table(3000), "--model", "linear")
    save = store.save

    def save_with_a_fault(model, folder, extras):
        save(model, folder, extras)
        stored = json.loads((folder / "model.json").read_text())
        stored["links"][0]["calibration"]["shift"] = 1e-6
        (folder / "model.json").write_text(json.dumps(stored))
        checksums.write(folder)

    monkeypatch.setattr(store, "save", save_with_a_fault)
    result = project.run(table(4000), "--model", "linear")
    assert (result.code, result.json["outcome"], result.checks["serving"]["status"]) == (4, "rejected", "fail")
    assert result.json["champion"] == 1
    refused = project.command("approve", 2, "--reason", "try")
    assert (refused.code, project.champion) == (2, 1)
    assert "failed the serving check" in refused.err
    assert [v["outcome"] for v in project.history()["versions"]] == ["promoted", "rejected"]
    assert "same probabilities each time that it is loaded" in result.json["advice"]["step"]
    monkeypatch.setattr(store, "save", save)
    project.promote(table(4000), "--model", "linear")


@pytest.mark.parametrize(
    ("content", "code", "message"),
    [
        (None, 3, "does not exist"),
        (table(200).rename(columns={"left": "lefts"}), 3, 'no column "left"; is it "lefts"?'),
        (table(200).assign(left="no"), 3, "has one class"),
        (table(200).assign(left=["yes", "no", "no", "maybe"] * 50), 3, "has 3 classes"),
        (table(0), 3, "has no rows"),
        (table(6), 3, "too few rows"),
        (table(200).assign(left=["stay", "go"] * 100), 2, '"go", "stay"'),
    ],
    ids=["missing file", "missing target", "one class", "three classes", "no rows", "six rows", "other labels"],
)
def test_bad_input_gets_one_message_and_registers_nothing(project, content, code, message):
    result = project.run("absent.csv" if content is None else content)
    assert (result.code, result.err.count("error:")) == (code, 1)
    assert message in result.err
    assert code == 2 or result.json["outcome"] == "invalid_data"
    assert project.registry.entry() is None


@pytest.mark.exhaustive
def test_the_same_data_and_settings_in_two_new_homes_give_the_same_probabilities(project, monkeypatch):
    def probabilities(home):
        monkeypatch.setenv("CHURNGATE_HOME", str(project.folder / home))
        project.promote(table(3000), "--model", "forest", "--set", "forest.n_estimators=20")
        project.run(table(6000))
        return project.predict(table(2000), "--version", 2)

    assert probabilities("one").equals(probabilities("an other (100%)"))


@pytest.mark.slow
def test_predict_keeps_ids_exact_and_warns_of_a_changed_unit(project):
    project.promote(table(4000), "--model", "linear")
    rows = table(100)
    rows.loc[:2, "subscriber"] = ["007", "9223372036854775807", "=1+1"]
    rows["monthly_charges"] *= 100
    result = project.command("predict", project.file(rows), "--output", "out.csv")
    assert (result.code, result.out) == (0, "")
    assert '"monthly_charges" is typically' in result.err
    assert pd.read_csv("out.csv", dtype=str)["subscriber"].tolist()[:3] == ["007", "9223372036854775807", "'=1+1"]
    written = Path("out.csv").read_bytes()
    for arguments, code, message in [
        ((project.file(rows.drop(columns="plan"), "narrow.csv"), "--output", "out.csv"), 3, 'no column "plan"'),
        (("table.csv", "--output", "table.csv"), 2, "over or inside the input"),
        (("table.csv", "--output", "out.csv", "--version", 9), 2, "no version 9"),
    ]:
        result = project.command("predict", *arguments)
        assert (result.code, message in result.err) == (code, True), result.err
    assert Path("out.csv").read_bytes() == written


@pytest.mark.slow
def test_the_python_api_takes_a_dataframe(project):
    frame = table(4000).set_index("subscriber")
    verdict = churngate.run(frame, target="left", id="subscriber", name=project.name, model="linear", linear={"C": 0.5})
    assert (verdict.outcome, verdict.champion, verdict.model) == ("promoted", 1, "linear")
    results = churngate.predict(frame.head(50), name=project.name)
    assert results.index.equals(frame.index[:50])
    assert results["probability"].tolist() == project.predict(table(50))["probability"].tolist()
    with pytest.raises(churngate.DataError, match="no column"):
        churngate.run(frame.drop(columns="plan"), target="left", name=project.name)
    with pytest.raises(churngate.SettingsError, match='did you mean "max_churn"'):
        churngate.run(frame, target="left", maxchurn=0.1)


@pytest.mark.exhaustive
def test_the_demo_tells_its_story_under_a_name_that_is_free(project):
    project.registry.client.create_registered_model("demo")
    result = project.cli("demo")
    assert result.code == 0
    assert [line for line in result.out.splitlines() if line.startswith("demo-2: version")] == [
        "demo-2: version 1 promoted",
        "demo-2: version 2 rejected; version 1 stays champion",
        "demo-2: version 3 promoted (was 1)",
    ]
    pattern = r"the campaign paid: .*?interval (\S+) to (\S+)\).*In truth .* a profit of (\S+)\."
    found = re.search(pattern, " ".join(result.out.split()))
    low, high, truth = (float(number.replace(",", "")) for number in found.groups())
    # Twice the margin, since one draw in twenty misses a 95% interval.
    assert abs(truth - (low + high) / 2) < high - low < truth


@pytest.mark.slow
def test_mlflows_server_gives_the_model_a_csv_request_as_its_exact_text(project):
    rows = table(5000).replace({"region": {"north": "None", "south": "007", "east": "7", "west": None}})
    project.promote(rows, "--categorical", "region", "--model", "linear")
    served = mlflow.pyfunc.load_model(project.registry.champion().source)

    def answer(body):
        return json.loads(invocations(body, "text/csv", served, served.metadata.get_input_schema()).response)

    probability = pd.DataFrame(answer(rows.head(200).to_csv(index=False))["predictions"])["probability"]
    assert probability.equals(project.predict(rows.head(200))["probability"])
    with pytest.raises(MlflowException, match="quote that is not closed"):
        answer('a,b\n"1')


@pytest.mark.exhaustive
def test_predict_reads_respelt_categories_and_names_unseen_ones(project):
    project.promote(table(5000), "--model", "linear")
    rows = table(20)
    respelt = rows.replace({"contract": {"monthly": "Monthly.", "one year": "\uff4f\uff4e\uff45 year"}})
    assert project.predict(respelt).equals(project.predict(rows))
    rows.loc[:1, "plan"] = "gold"
    warned = project.command("predict", project.file(rows), "--output", "out.csv")
    assert 'column "plan" has categories that the model has not seen, in 2 of 20 rows: "gold"' in warned.err


@pytest.mark.exhaustive
def test_trials_are_logged_and_a_stored_version_hands_on_its_tuned_settings(project):
    rows, options = with_twin(3000), {"columns": ("--target", "y", "--model", "linear")}
    first = project.promote(rows.head(2500), "--tune", 9, **options).json
    (tuning,), client = first["tuning"], connect()
    steps = client.get_metric_history(first["run_id"], "tuning/linear/C")
    assert [point.step for point in steps] == list(range(9))
    assert tuning["hyperparameters"]["C"] in [point.value for point in steps[1:]]
    second = project.run(rows, **options).json
    for verdict in (first, second):
        assert float(client.get_run(verdict["run_id"]).data.params["linear.C"]) == tuning["hyperparameters"]["C"]
