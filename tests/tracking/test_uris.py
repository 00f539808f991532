"""Each form of an MLflow URI finds its model in the home, and leaves nothing in the working folder."""

import os
from pathlib import Path

import pytest
from mlflow import MlflowClient

from churngate.errors import SettingsError
from churngate.tracking.client import connect
from churngate.tracking.home_database import sqlite_uri
from churngate.tracking.loading import fetched
from churngate.tracking.registry import Record, Registry

pytestmark = pytest.mark.filterwarnings("ignore:.*transition_model_version_stage")


def register(client, name, text, location):
    """Register a folder whose files hold this text."""
    run = client.create_run(client.create_experiment(text, location)).info
    for file in ("model/MLmodel", "model/inner/MLmodel"):
        client.log_text(run.run_id, f"{file.count('inner') * 'inner '}{text}", file)
    Registry(client, name).register(run.run_id, f"{run.artifact_uri}/model", Record())
    return run


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home with two versions and a logged model, and the ids in their URIs."""
    folder = tmp_path_factory.mktemp("uris")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHURNGATE_HOME", str(folder / "home"))
        client = connect()
    run, _ = (register(client, "left", text, str(folder / "files")) for text in ("first", "second"))
    client.set_registered_model_alias("left", "champion", "1")
    client.transition_model_version_stage("left", "1", "Production")
    logged = client.create_logged_model(run.experiment_id, "logged", run.run_id)
    (folder / "MLmodel").write_text("logged")
    client.log_model_artifact(logged.model_id, str(folder / "MLmodel"))
    client.create_registered_model("by-hand")
    client.create_model_version("by-hand", f"runs:/{run.run_id}/logged")
    return folder / "home", {"run": run.run_id, "logged": logged.model_id}


@pytest.fixture
def ids(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CHURNGATE_HOME", str(home[0]))
    monkeypatch.chdir(tmp_path)
    return home[1]


def text_at(uri):
    with fetched(uri) as folder:
        return (folder / "MLmodel").read_text()


@pytest.mark.parametrize(
    ("uri", "text"),
    [
        ("models:/left/1", "first"),
        ("models:/left/1/", "first"),
        ("models:/left/latest", "second"),
        ("models:/left/Latest", "second"),
        ("models:/left/production", "first"),
        ("models:/left@champion", "first"),
        ("models:/left/2/inner", "inner second"),
        ("models:/left@champion/inner", "inner first"),
        ("models:/{logged}", "logged"),
        ("models:/by-hand/1", "logged"),
        ("runs:/{run}/model", "first"),
        ("runs:/{run}/logged", "logged"),
    ],
)
def test_a_uri_is_found(ids, uri, text):
    assert text_at(uri.format(**ids)) == text
    assert (list(Path().iterdir()), os.environ.get("MLFLOW_TRACKING_URI")) == ([], None)


@pytest.mark.parametrize(
    "uri", ["models:/left", "models:/left/Staging", "models:/left/9", "models:/", "runs:/none/model"]
)
def test_a_uri_of_nothing_is_refused(ids, uri):
    Path("mlruns").mkdir()
    with pytest.raises(SettingsError):
        text_at(uri)
    assert [file.name for file in Path().iterdir()] == ["mlruns"]


def test_the_working_folders_own_store_answers_only_for_what_it_holds(ids, tmp_path):
    theirs = MlflowClient(*[sqlite_uri(tmp_path / "mlflow.db")] * 2)
    assert text_at("models:/left/1") == text_at(f"runs:/{ids['run']}/model") == "first"
    run = register(theirs, "left", "theirs", str(tmp_path / "files"))
    assert text_at("models:/left/latest") == text_at(f"runs:/{run.run_id}/model") == "theirs"
    with pytest.raises(SettingsError, match="no version 2"):
        text_at("models:/left/2")
