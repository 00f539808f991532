"""A version whose files are deleted or damaged: each command says so, and each way out that it names works."""

import shutil
from pathlib import Path

import mlflow.sklearn
import pytest
from mlflow.cli import gc
from mlflow.utils.file_utils import local_file_uri_to_path
from sklearn.linear_model import LogisticRegression

from tests.servers.truths import ROWS, easy, easy_promotion
from tests.support.project import table


def folder_of(project, version):
    return Path(local_file_uri_to_path(project.registry.version(version).source))


def collect(project, version):
    """Delete a version's run, as in MLflow's UI, and run `mlflow gc`."""
    client, run_id = project.registry.client, project.registry.version(version).run_id
    client.delete_run(run_id)
    uri = client.tracking_uri
    gc.main(["--backend-store-uri", uri, "--tracking-uri", uri, "--run-ids", run_id], standalone_mode=False)


def scoring(project, *flags):
    return project.command("predict", project.file(table(50)), "--output", "scores.csv", *flags)


@pytest.mark.exhaustive
@pytest.mark.parametrize("loss", ["gc", "0.*", "model.json", "suite.json", "*"])
def test_logged_scores_replace_a_champion_that_has_lost_its_files(project, monkeypatch, loss):
    # `mlflow gc` sets the tracking URI for the whole process, and this has it put back.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    project.promote(table(ROWS), *easy(threshold=0.3))
    logged = table(ROWS).assign(logged=project.predict(table(ROWS))["probability"])
    if loss == "gc":
        collect(project, 1)
    for file in folder_of(project, 1).glob(f"data/churngate/{loss}"):
        file.unlink()

    for result in (project.run(table(ROWS), *easy(threshold=0.3)), scoring(project)):
        assert result.code == 1
        assert "the champion, cannot be loaded: files are missing" in result.err
        assert "--champion-scores" in result.err and "rollback" not in result.err
    assert project.history()["champion"] == 1

    result = project.promote(logged, *easy(threshold=0.3), "--champion-scores", "logged")
    assert (result.json["judged_against"], result.json["champion"]) == (1, 2)
    # The two models learnt from the same rows, so they differ only if the scores are cut at another threshold.
    assert result.checks["churn"]["estimate"] < 0.02 < logged["logged"].between(0.3, 0.5).mean() / 2
    assert scoring(project).code == 0


@pytest.mark.exhaustive
def test_a_rollback_leaves_a_lost_champion_and_never_lands_on_one(project):
    for _ in range(4):
        easy_promotion(project)
    second = project.predict(table(50), "--version", 2)
    for version in (1, 3, 4):
        shutil.rmtree(folder_of(project, version).parent)

    for result in (scoring(project), project.command("rollback", "--reason", "lost")):
        assert (result.code, "churngate rollback --to 2" in result.err) == (1, True), result.err
    assert project.champion == 4
    assert project.command("rollback", "--to", 2, "--reason", "lost").code == 0
    assert project.predict(table(50)).equals(second)
    assert [version["version"] for version in project.history()["versions"]] == [1, 2, 3, 4]

    # The first champion is only reported on, so its loss stops nothing.
    waiting = project.run(table(ROWS), *easy()).json["version"]
    shutil.rmtree(folder_of(project, waiting))
    refused = project.command("approve", waiting, "--reason", "passed")
    assert ("files are missing" in refused.err, project.champion) == (True, 2)


@pytest.mark.exhaustive
@pytest.mark.parametrize("policy", [("--top", "20%"), ("--bands", "0.2,0.5")])
def test_logged_scores_stand_in_for_a_lost_list_or_bands(project, policy):
    project.promote(table(ROWS), *easy(), *policy)
    logged = table(ROWS).assign(logged=project.predict(table(ROWS))["probability"])
    shutil.rmtree(folder_of(project, 1))
    result = project.promote(logged, *easy(), *policy, "--champion-scores", "logged")
    assert result.checks["churn"]["estimate"] < 0.03


@pytest.mark.slow
@pytest.mark.exhaustive
def test_each_damaged_file_of_a_champion_is_named_and_none_blocks_a_rollback(project):
    for _ in range(2):
        easy_promotion(project)
    first, rows = project.predict(table(50), "--version", 1), project.file(table(50), "recent.csv")
    files = sorted(folder_of(project, 2).glob("data/churngate/*"))
    assert len(files) == 5
    for file in files:
        content = file.read_bytes()
        file.write_bytes(b"")
        error = scoring(project).err
        assert "version 2 of" in error and f"{file.name} is damaged" in error and "rollback --to 1" in error
        file.write_bytes(content)

    for file in [*files[-1:], folder_of(project, 2).with_name("settings.json")]:
        file.write_bytes(b"")
    # With --data it loads both versions to count the flips, and without it first reads the champion's settings.
    assert project.command("rollback", "--reason", "damaged", "--data", rows).code == 0
    assert project.predict(table(50)).equals(first)
    assert "suite.json is damaged" in project.command("rollback", "--to", 2, "--reason", "back").err
    adopted = project.command("adopt", save_classifier(project.folder / "theirs"), "--reason", "theirs")
    assert adopted.code == 0, adopted.err

    file = max(folder_of(project, 3).iterdir(), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes() + b" ")
    assert f"{file.name} is damaged" in scoring(project).err
    folder_of(project, 3).with_name("settings.json").write_bytes(b"")
    assert project.command("rollback", "--reason", "damaged").code == 0
    assert project.champion == 1


def save_classifier(folder):
    model = LogisticRegression().fit(table(500)[["tenure_months"]], table(500)["left"])
    mlflow.sklearn.save_model(model, folder, pip_requirements=["scikit-learn"], serialization_format="cloudpickle")
    return folder


@pytest.mark.exhaustive
def test_logged_scores_replace_a_champion_whose_description_is_damaged(project):
    easy_promotion(project)
    logged = table(ROWS).assign(logged=project.predict(table(ROWS))["probability"])
    (folder_of(project, 1) / "data/churngate/model.json").write_text("{")
    assert project.promote(logged, *easy(), "--champion-scores", "logged").json["champion"] == 2
