"""Find the store, the version and the files that a models:/ or runs:/ URI names."""

import os
import re
from pathlib import Path

import mlflow
from mlflow import MlflowClient

from churngate.config.environment import mlflow_server
from churngate.errors import SettingsError, shorten
from churngate.tracking.client import connect, database, unless_absent
from churngate.tracking.home_database import sqlite_uri
from churngate.tracking.registry import Registry, Version

# The suffix is a number, `latest` or a stage. Without it or an alias, a models:/ URI has the id of a logged model.
_REGISTERED = re.compile(r"models:/+(?P<name>[^/@]+)(?:/(?P<suffix>[^/]+)|@(?P<alias>[^/]+))(?P<inside>/.*)?")


def store_of(uri: str, *, home_first: bool = False) -> MlflowClient:
    """Return a client of the user's server, or else of MLflow's store in the working folder, or of the home.

    The working folder's store is used only for what it holds, so an empty one does not hide the home.
    """
    if mlflow_server() or (home_first and database().exists() and _holds(connect(create=False), uri)):
        return connect(create=False)
    tracking, registry = _store_in_folder(), os.environ.get("MLFLOW_REGISTRY_URI")
    if registry and _REGISTERED.fullmatch(uri):
        return MlflowClient(tracking or connect().tracking_uri, registry)
    if tracking and _holds(client := MlflowClient(tracking, tracking), uri):
        return client
    return connect(create=False)


def version_named(client: MlflowClient, uri: str) -> Version | None:
    """Return the registered version that a URI names, unless it names something else, such as a folder inside one."""
    match = _REGISTERED.fullmatch(uri.rstrip("/"))
    return _version(client, match) if match and not match["inside"] else None


def files_named(client: MlflowClient, uri: str) -> str:
    """Return a URI of the same files that needs no registry, since MLflow would not ask this client's."""
    if not (match := _REGISTERED.fullmatch(uri.rstrip("/"))):
        return uri
    version = _version(client, match)
    return client.get_model_version_download_uri(version.name, str(version.number)) + (match["inside"] or "")


def _version(client: MlflowClient, match: re.Match[str]) -> Version:
    registry, suffix = Registry(client, match["name"]), match["suffix"]
    if not suffix:
        return registry.version(registry.aliased(match["alias"]))
    if suffix.isdecimal():
        return registry.version(int(suffix))
    # MLflow lists the newest version of each stage.
    newest = registry.existing().latest_versions
    if numbers := [int(one.version) for one in newest if suffix.lower() in ("latest", one.current_stage.lower())]:
        return registry.version(max(numbers))
    raise SettingsError(
        f'"{registry.name}" has no version in the stage "{shorten(suffix)}"',
        f"give a version's number, or an alias as in models:/{registry.name}@champion",
    )


def _store_in_folder() -> str | None:
    """Return the URI of MLflow's default store, if it exists. Merely asking it would create it."""
    if not (default := mlflow.get_tracking_uri()).startswith("sqlite:"):
        return default
    return sqlite_uri(file) if (file := Path("mlflow.db").resolve()).exists() else None


def _holds(client: MlflowClient, uri: str) -> bool:
    if match := _REGISTERED.fullmatch(uri):
        return bool(Registry(client, match["name"]).entry())
    scheme, _, path = uri.partition(":")
    with unless_absent():
        (client.get_run if scheme == "runs" else client.get_logged_model)(path.strip("/").partition("/")[0])
        return True
    return False
