"""Connect to MLflow: the user's server, or else SQLite and files in the home."""

import os
from pathlib import Path
from urllib.parse import quote

import mlflow.artifacts
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from churngate.config.environment import home, mlflow_server
from churngate.errors import SettingsError


def connect(*, create: bool = True) -> MlflowClient:
    """Return a client. Without `create`, a home that was never used is an error and stays as it is."""
    if server := mlflow_server():
        return MlflowClient(server)
    if not database().exists():
        if not create:
            raise SettingsError(
                f"there is no model in {home()} yet",
                "run `churngate run` first, or set CHURNGATE_HOME to where you did",
            )
        _create_database()
    return MlflowClient(sqlite_uri(database()), sqlite_uri(database()))


def download(client: MlflowClient | None, uri: str, folder: str) -> Path:
    """Copy artifacts into a folder, through this client's servers. A URI of a file or a bucket needs none."""
    tracking = client.tracking_uri if client else mlflow_server()
    registry = (mlflow_server() and os.environ.get("MLFLOW_REGISTRY_URI")) or tracking
    return Path(mlflow.artifacts.download_artifacts(uri, dst_path=folder, tracking_uri=tracking, registry_uri=registry))


def database() -> Path:
    """Return the home's MLflow database."""
    return home() / "mlflow.db"


def sqlite_uri(path: Path) -> str:
    """Return the URI of a SQLite file."""
    return "sqlite:///" + "".join(quote(c) if c in "%?#" else c for c in path.as_posix())


def artifact_root() -> Path:
    """Return where runs keep their files, when no server does it for them."""
    return home() / "artifacts"


def is_absent(error: MlflowException) -> bool:
    """Tell whether an error says that the thing asked for does not exist."""
    return error.error_code == "RESOURCE_DOES_NOT_EXIST"


def _create_database() -> None:
    """Build the schema under another name, so that a killed or racing process never sees half of it."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with FileLock(home(create=True) / "mlflow.lock"):
        if not database().exists():
            draft = home() / "mlflow-draft.db"
            for leftover in home().glob("mlflow-draft.db*"):
                leftover.unlink()
            SqlAlchemyStore(sqlite_uri(draft), artifact_root().as_uri()).engine.dispose()
            draft.replace(database())
