"""What a deployment's form shows, and what it may change."""

import json
import os
from copy import deepcopy
from typing import Any

from prefect.runtime import deployment

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE, home, mlflow_server
from churngate.config.file import build_settings, load_settings
from churngate.config.forms import FIXED, SHOWN, title
from churngate.config.settings import KINDS, TABLE_KEYS
from churngate.config.urls import public_url
from churngate.errors import SettingsError

# A database URL names a driver to import, and a host that would be sent the password.
_FIXED_IF_URL = ("data", "population")


def defaults(flow: str, project: Settings) -> dict[str, Any]:
    """Return what a flow's form is filled with, which is also what its scheduled runs are given."""
    files = {
        "monitor": {"data": project.monitor_data},
        "score": {"data": project.score_data, "output": project.score_output},
    }
    given = {key: file for key, file in files.get(flow, {}).items() if file}
    return given | {"settings": project.model_dump(mode="json", include=set(SHOWN[flow]))}


def schema(flow: str, whole: dict[str, Any], project: Settings) -> dict[str, Any]:
    """Cut a flow's parameter schema down to its form: its own parameters, then the settings that bear on it."""
    form = deepcopy(whole)
    settings = form["properties"].pop("settings")
    for key, field in form["properties"].items():
        field["title"] = title(key)
    if not SHOWN[flow]:
        form["required"].remove("settings")
        return form | {"definitions": {}}
    form["properties"]["settings"] = settings | {"position": len(form["properties"]) + 1}
    fields = form["definitions"]["Settings"]
    fields["properties"] = {key: fields["properties"][key] | {"position": at} for at, key in enumerate(SHOWN[flow])}
    if "model" in fields["properties"]:
        fields["properties"]["model"]["enum"] = fields["properties"]["compare"]["items"]["enum"] = _models(project)
    return form


def _models(project: Settings) -> list[str]:
    """Return the models that a form may choose among. Code that it could name would be run."""
    return list(dict.fromkeys([*KINDS, project.model, *project.compare]))


def _with_whole_urls(values: dict[str, Any], known: Settings) -> dict[str, Any]:
    """Put back the options that a URL lost on its way through Prefect, which stores a flow's parameters."""
    urls = {key: url for key in TABLE_KEYS if (url := getattr(known, key))}
    return values | {key: url for key, url in urls.items() if values.get(key) == public_url(url)}


def served_projects() -> dict[str, Settings]:
    """Return the settings of each model that `churngate up` serves, if it started this process."""
    stored = json.loads(os.environ.get(PROJECT_VARIABLE, "{}"))
    return {name: Settings.model_validate(values) for name, values in stored.items()}


def _deployed_project() -> Settings:
    """Return the settings behind this deployment: those given to `up`, or in a work pool the folder's own."""
    if project := served_projects().get(str(deployment.name)):
        return project
    if not (mlflow_server() or os.environ.get("CHURNGATE_HOME") or home().exists()):
        raise SettingsError(
            f"this run would keep its models in a new folder, {home()}, which a worker may delete",
            "set CHURNGATE_HOME or MLFLOW_TRACKING_URI in the deployment's job variables",
        )
    return load_settings({})


def within_project(settings: Settings, **changes: Any) -> Settings:
    """Return the settings for a flow. Under a deployment they are the project's, with what the form may change."""
    given = settings.model_dump(mode="json", exclude_unset=True) | changes
    if not deployment.id:
        return build_settings(_with_whole_urls(given, settings))
    project = _deployed_project()
    # The form sends an emptied field as "".
    given = project.model_dump(mode="json") | {key: None if value == "" else value for key, value in given.items()}
    merged = build_settings(_with_whole_urls(given, project))
    for key in (*FIXED, *_FIXED_IF_URL):
        scheduled = (project.monitor_data, project.score_data) if key == "data" else ()
        value = getattr(merged, key)
        if value not in (None, getattr(project, key), *scheduled) and (key in FIXED or "://" in value):
            raise SettingsError(
                f"a form cannot set {key}{'' if key in FIXED else ' to a URL'}", "set it in churngate.toml"
            )
    if not {merged.model, *merged.compare} <= set(_models(project)):
        raise SettingsError("a form cannot set a model that is code", "set it in churngate.toml")
    return merged
