"""Other places to track than the home: a server that hides what a user has no permission on, and other schemes."""

import shutil

import httpx
import pytest
from mlflow.server.auth.client import AuthServiceClient
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._tracking_service.utils import _tracking_store_registry

from churngate.config.file import build_settings
from churngate.errors import SettingsError
from churngate.tracking.client import connect
from churngate.tracking.runs import Run
from tests.servers.processes import is_open, service
from tests.servers.truths import ROWS, assert_history_is, easy, easy_promotion
from tests.support.needs import free_port
from tests.support.project import table

PASSWORD = "only-for-this-test"
AUTH = """[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///auth.db
admin_username = admin
auth_cache_ttl_seconds = 600
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server's address and folder. Its users are admin, ana and ben."""
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    (folder / "auth.ini").write_text(AUTH)
    command = ["mlflow", "server", "--app-name", "basic-auth", "--workers", "1", "--port", str(port)]
    command += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", str(folder / "artifacts")]
    environment = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    url = f"http://127.0.0.1:{port}"
    with service([*command, "--allowed-hosts", f"127.0.0.1:{port}"], environment, folder, folder / "log") as mlflow:
        mlflow.wait_for(lambda: is_open(port), "MLflow")
        for user in ("ana", "ben"):
            login = {"username": user, "password": PASSWORD}
            create = f"{url}/api/2.0/mlflow/users/create"
            httpx.post(create, json=login, auth=("admin", PASSWORD), timeout=300).raise_for_status()
        yield url, folder


@pytest.fixture
def log_in(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0])
    monkeypatch.setenv("HOME", str(tmp_path))

    def log_in(user, password=PASSWORD):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)

    log_in("ana")
    return log_in


def refusal(project):
    result = project.run(table(ROWS), *easy())
    assert result.code == 1 and "trying again" not in result.err, result.err
    return result.err


@pytest.mark.exhaustive
def test_a_new_name_is_its_creators_and_others_are_told_which_permission_they_lack(project, server, log_in):
    def grant(*what):
        log_in("admin")
        AuthServiceClient(server[0]).grant_user_permission("ben", *what)
        log_in("ben")

    assert "either has no model named" in project.command("history").err
    assert_history_is(project, [easy_promotion(project)])
    experiment = connect().get_experiment_by_name(project.name).experiment_id

    log_in("ben", "a-mistyped-password")
    assert "refused the login" in refusal(project)
    log_in("ben")
    assert "accepted the login, but this user has no permission" in refusal(project)
    assert not project.registry.is_unused()
    grant("experiment", experiment, "EDIT")
    assert "no permission on the registered model" in refusal(project)
    grant("registered_model", project.name, "EDIT")
    assert_history_is(project, [1, easy_promotion(project)])


@pytest.mark.exhaustive
def test_a_dry_run_of_a_new_name_registers_no_version(project, log_in):
    assert project.run(table(ROWS), *easy(), "--dry-run").json["outcome"] == "passed"
    assert project.history()["versions"] == []
    assert_history_is(project, [easy_promotion(project)])


@pytest.mark.exhaustive
def test_an_address_that_the_server_does_not_allow_is_no_fault_of_the_login(project, server, log_in, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0].replace("127.0.0.1", "localhost"))
    assert "--allowed-hosts" in project.command("history").err


@pytest.mark.exhaustive
def test_files_that_a_server_has_lost_are_noticed_as_in_a_home(project, server, log_in):
    easy_promotion(project)
    logged = table(ROWS).assign(logged=project.predict(table(ROWS))["probability"])
    shutil.rmtree(next(server[1].glob(f"artifacts/*/{project.registry.version(1).run_id}")))
    assert "files are missing" in refusal(project)
    assert project.promote(logged, *easy(), "--champion-scores", "logged").json["judged_against"] == 1


@pytest.mark.parametrize(
    ("variable", "uri"),
    [
        ("MLFLOW_TRACKING_URI", "databricks"),
        ("MLFLOW_TRACKING_URI", "databricks://profile"),
        ("MLFLOW_REGISTRY_URI", "databricks-uc"),
        ("MLFLOW_REGISTRY_URI", "uc:"),
    ],
)
def test_databricks_and_unity_catalog_are_refused(tmp_path, monkeypatch, variable, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    monkeypatch.setenv(variable, uri)
    with pytest.raises(SettingsError, match=f"{variable} names Databricks or Unity Catalog"):
        connect()


@pytest.mark.exhaustive
def test_a_plugins_store_chooses_where_files_go(tmp_path, monkeypatch):
    store = SqlAlchemyStore(f"sqlite:///{tmp_path}/plugin.db", (tmp_path / "theirs").as_uri())
    monkeypatch.setitem(_tracking_store_registry._registry, "plugin", lambda **_: store)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "plugin://workspace")
    run = Run.start(connect(), build_settings({"name": "hosted"}), "retrain", {})
    assert run.artifact_uri.startswith((tmp_path / "theirs").as_uri())
