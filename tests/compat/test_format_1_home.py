"""A home and pickles that release 0.1.0 (commit 224fc59) made, in the hands of today's code. The archive holds:

    home/           the registry and runs of four models, without the pictures, most reports and Prefect's database
    subscribers/    churngate.toml and a suite. Version 1 is adopted, 2 approved, 3 and 4 `hold` it, and 5 is a forest
                    that was approved and rolled back
    no-id/          a model trained with --missing and no id
    by-time/        a model trained with --time
    thousands/      a model trained with --thousands .
    pickles/        both public estimators, each with its input and output

Each model's folder has the champion's table (`table.csv`) and flags (`flags.json`), a longer table (`later.csv`), rows
to score (`fresh.csv`), and what the release printed and predicted.
"""

import json
import pickle
import sys
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import sklearn
from mlflow import MlflowClient
from sklearn.base import clone

import churngate
from tests.compat import archive

pytestmark = pytest.mark.slow

FILES = archive.read("0.1.0")
NAMES = ["subscribers", "no-id", "by-time", "thousands"]
PICKLES = [Path(name).stem for name in FILES if name.endswith(".pickle")]


@pytest.fixture
def enter(project, tmp_path, monkeypatch):
    """Unpack the release's home. The function makes `project` one of its models, in that model's folder."""
    archive.unpack(FILES, tmp_path)
    monkeypatch.setenv("CHURNGATE_HOME", str(tmp_path / "home"))
    # MLflow leaves a loaded model's code on the path.
    monkeypatch.setattr(sys, "path", list(sys.path))

    def enter(name):
        project.name, project.folder = name, tmp_path / name
        monkeypatch.chdir(project.folder)

    return enter


@pytest.fixture
def client(enter, tmp_path):
    uri = f"sqlite:///{tmp_path / archive.DATABASE}"
    return MlflowClient(uri, uri)


def stored(name):
    return json.loads(Path(f"{name}.json").read_text())


def retrain(project, table, *flags):
    """Run with the settings that the released champion was trained with."""
    return project.run(table, *stored("flags")["run"], *flags, columns=())


def serve(client, name, version):
    """Score the stored request with a version's logged model, as a server would."""
    model = mlflow.pyfunc.load_model(client.get_model_version(name, str(version)).source)
    result = model.predict(pd.read_csv("request.csv"))
    return result if isinstance(result, pd.DataFrame) else pd.DataFrame({"label": result})


def assert_scores(found, expected):
    """Compare the expected columns, which must come first. A pinned row's money was wrong, and is corrected."""
    if "held" in found and (money := [name for name in ("value_at_risk", "expected_gain") if name in expected]):
        expected = expected.assign(**{name: expected[name].mask(found["held"] == 1, found[name]) for name in money})
    pd.testing.assert_frame_equal(found.iloc[:, : expected.shape[1]], expected, check_dtype=False, rtol=0, atol=1e-6)


def without_additions(found, released):
    """Return JSON without the keys that the release did not have."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: without_additions(found[key], released[key]) for key in found if key in released}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return [without_additions(*pair) for pair in zip(found, released, strict=True)]
    return found


@pytest.mark.parametrize("name", NAMES)
def test_a_model_has_the_same_history_and_scores_and_nothing_to_learn_from_its_table(project, enter, client, name):
    enter(name)
    history = stored("history")
    assert without_additions(project.history(), history) == history

    for version in (entry["version"] for entry in history["versions"]):
        predicted = project.predict("fresh.csv", "--version", version, *stored("flags")["predict"])
        assert_scores(predicted, pd.read_csv(f"predict-{version}.csv"))
        # MLflow runs the code that was logged with the model, and that needs the scikit-learn of its requirements.
        if sklearn.__version__.startswith("1.9."):
            assert_scores(serve(client, name, version), pd.read_csv(f"pyfunc-{version}.csv"))
    champion = pd.read_csv(f"pyfunc-{history['champion']}.csv")
    assert_scores(churngate.predict(pd.read_csv("request.csv"), name=name)[[*champion, "held"]], champion)

    # The release pinned by default.
    again = retrain(project, "table.csv", "--pin")
    # It also counted settings that a run did not use, such as this project's [forest], so that project retrains.
    assert (again.code, again.json["outcome"]) == (0, "passed" if name == "subscribers" else "unchanged"), again.err
    assert again.json["champion"] == history["champion"]


def test_a_released_chain_is_monitored_held_by_a_new_version_and_restored(project, enter, client):
    enter("subscribers")
    health = project.command("monitor", "later.csv", "--json")
    assert (health.code, health.json["outcome"], health.json["champion"]) == (0, "healthy", 4), health.err

    before = project.predict("later.csv")
    result = retrain(project, "later.csv", "--set", "trees.max_leaf_nodes=3")
    verdict = result.json
    # The release's last move was a rollback, which sticks.
    assert (result.code, verdict["outcome"]) == (0, "passed"), verdict["reason"]
    assert (verdict["method"], verdict["judged_against"], verdict["version"]) == ("hold", 4, 6)
    assert project.command("approve", 6, "--reason", "Checked.").code == 0
    flipped = (project.predict("later.csv")["decision"] != before["decision"]).mean()
    assert 0 < flipped < result.checks["churn"]["limit"] < verdict["metrics"]["baseline"]["churn"]
    assert_scores(project.predict("fresh.csv").drop(columns="subscriber"), serve(client, "subscribers", 6))

    # The second step goes back to a champion of the release's own moves.
    for version, flags in ((4, ()), (3, ("--to", 3))):
        assert project.command("rollback", "--reason", "Complaints.", *flags).code == 0
        assert_scores(project.predict("fresh.csv"), pd.read_csv(f"predict-{version}.csv"))
    history, released = project.history(), stored("history")["moves"]
    assert without_additions(history["moves"][: len(released)], released) == released
    moves = [(move["action"], move["previous"], move["version"]) for move in history["moves"][len(released) :]]
    assert moves == [("approve", 4, 6), ("rollback", 6, 4), ("rollback", 4, 3)]


def test_a_model_split_by_time_is_retrained_on_later_rows(project, enter):
    enter("by-time")
    result = retrain(project, "later.csv", "--max-churn", 0.2)
    assert (result.code, result.json["outcome"]) == (0, "promoted"), result.json["reason"]
    assert (result.json["judged_against"], result.json["champion"]) == (1, 2)
    assert (project.predict("fresh.csv")["decision"] != pd.read_csv("predict-1.csv")["decision"]).mean() < 0.2


@pytest.mark.parametrize("name", ["no-id", "thousands"])
def test_the_gate_reads_a_champion_as_the_release_did_and_on_the_same_rows(project, enter, name):
    """Other gate rows would include some that the champion learnt from."""
    enter(name)
    # No table this small can prove such a budget.
    flags = ["--model", "linear", "--set", "linear.C=0.01", "--method", "baseline", "--max-churn", 0.001]
    result, released = retrain(project, "table.csv", *flags), stored("verdict")
    assert (result.code, result.json["champion"]) == (4, 1), result.err
    assert result.json["rows"]["gate"] == released["rows"]["gate"]
    for metric in ("error", "brier", "auc"):
        assert result.json["metrics"]["champion"][metric] == pytest.approx(released["metrics"]["baseline"][metric])


def test_the_released_profile_and_suites_object_to_a_changed_table(project, enter, tmp_path):
    enter("subscribers")
    table = pd.read_csv("table.csv")
    in_minutes = project.file(table.assign(usage_hours=table["usage_hours"] * 60), "minutes.csv")
    health = project.command("monitor", in_minutes, "--json")
    assert health.code == 5, health.err
    assert [feature["column"] for feature in health.json["features"] if feature["breach"]] == ["usage_hours"]

    # The first has a suite file. The second has only the suite that is stored with its champion.
    for name in ("subscribers", "no-id"):
        enter(name)
        refused = retrain(project, project.file(pd.read_csv("table.csv").head(300), "truncated.csv"))
        assert (refused.code, refused.json["outcome"]) == (3, "invalid_data")
        assert "expectations" in refused.json["reason"]

    scoring = ("predict", "fresh.csv", "--output", "scores.csv")
    assert project.command(*scoring, "--version", 9).code == 2
    for file in tmp_path.glob("home/artifacts/**/0.skops"):
        file.write_bytes(b"damaged")
    assert project.command(*scoring).code == 1


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickled_estimator_predicts_the_same_and_can_be_cloned(name):
    estimator, expected = pickle.loads(FILES[f"pickles/{name}.pickle"]), json.loads(FILES[f"pickles/{name}.json"])
    assert isinstance(estimator, churngate.ChurnConstrainedClassifier if name == "classifier" else churngate.Calibrator)
    X = np.array(expected["X"])
    np.testing.assert_allclose(estimator.predict_proba(X), expected["predict_proba"], rtol=0, atol=1e-9)
    assert estimator.predict(X).tolist() == expected["predict"]
    assert [attribute for attribute in expected["attributes"] if not hasattr(estimator, attribute)] == []
    # Cloning reads every parameter of today's constructor, which an old pickle has only if the class supplies it.
    assert clone(estimator).get_params(deep=False).keys() == estimator.get_params(deep=False).keys()
