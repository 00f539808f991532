"""Connect to MLflow: the user's server, or else SQLite and files in the home."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import mlflow.artifacts
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.utils.uri import get_uri_scheme

from churngate.config.environment import home, mlflow_server
from churngate.errors import SettingsError
from churngate.progress import warn
from churngate.tracking.home_database import create_database, migrate, relocate, sqlite_uri


def connect(*, create: bool = True) -> MlflowClient:
    """Return a client. Without `create`, a home that was never used is an error and stays as it is."""
    if server := mlflow_server():
        _refuse_databricks()
        if not _is_own_database(server):
            return MlflowClient(server)
    elif not database().exists():
        if not create:
            raise SettingsError(
                f"there is no model in {home()} yet",
                "run `churngate run` first, or set CHURNGATE_HOME to where you did",
            )
        home(create=True)
        create_database(database(), artifact_root())
    migrate(database())
    relocate(database(), artifact_root())
    return MlflowClient(server) if server else MlflowClient(sqlite_uri(database()), sqlite_uri(database()))


def download(client: MlflowClient | None, uri: str, folder: Path) -> Path:
    """Copy artifacts into a folder, through this client's servers. A URI of a file or a bucket needs none."""
    tracking = client.tracking_uri if client else mlflow_server()
    registry = (mlflow_server() and os.environ.get("MLFLOW_REGISTRY_URI")) or tracking
    with _as_default_store(tracking, uri):
        found = mlflow.artifacts.download_artifacts(
            uri, dst_path=str(folder), tracking_uri=tracking, registry_uri=registry
        )
    return Path(found)


def files_of(client: MlflowClient, run_id: str) -> ArtifactRepository:
    """Return a run's files. The client's own calls remember their place, even after the home has moved."""
    return get_artifact_repository(client.get_run(run_id).info.artifact_uri, tracking_uri=client.tracking_uri)


def has_files(client: MlflowClient, uri: str) -> bool:
    """Tell whether a folder of artifacts holds anything."""
    with _as_default_store(client.tracking_uri, uri):
        return bool(mlflow.artifacts.list_artifacts(uri, tracking_uri=client.tracking_uri))


@contextmanager
def _as_default_store(tracking: str | None, uri: str) -> Iterator[None]:
    """Have MLflow look a logged model up in this store. It asks its default one instead, and so creates ./mlflow.db."""
    if mlflow_server() or not tracking or not uri.startswith(("models:", "runs:")):
        yield
        return
    os.environ["MLFLOW_TRACKING_URI"] = tracking
    try:
        yield
    finally:
        del os.environ["MLFLOW_TRACKING_URI"]


def database() -> Path:
    """Return the home's MLflow database."""
    return home() / "mlflow.db"


def artifact_root() -> Path:
    """Return where runs keep their files, when no server does it for them."""
    return home() / "artifacts"


def artifact_location(client: MlflowClient) -> str | None:
    """Return where a new experiment should keep its files, or None where a server decides that.

    A bare database has no place for files, and MLflow would use whichever folder the command was started in.
    """
    scheme = get_uri_scheme(client.tracking_uri)
    if scheme not in ("", "file", *DATABASE_ENGINES):
        return None
    if scheme not in ("", "file", "sqlite"):
        warn(
            f"MLFLOW_TRACKING_URI names a database, which holds no files, so this name's models go to {artifact_root()}"
            ", where other machines cannot load them; an MLflow server in front of the database would share them"
        )
    return artifact_root().as_uri()


@contextmanager
def unless_absent() -> Iterator[None]:
    """Leave the block quietly where MLflow says that the thing asked for does not exist."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


def _refuse_databricks() -> None:
    """Its experiments are named by workspace paths, and its registry has other names and searches than MLflow's own."""
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        if os.environ.get(variable, "").partition(":")[0].lower() in ("databricks", "databricks-uc", "uc"):
            raise SettingsError(
                f"{variable} names Databricks or Unity Catalog, where churngate cannot keep its runs and models",
                "set it to an open-source MLflow server, or unset it to keep them in the home",
            )


def _is_own_database(uri: str) -> bool:
    """Tell whether a tracking URI names the home's database, as it does in a shell that is set up for serving."""
    file = Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0]))
    return uri.startswith("sqlite:///") and database().exists() and file.resolve() == database()
