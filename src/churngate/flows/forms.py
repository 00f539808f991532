"""What a deployment's form shows, and what it may change."""

import os
from copy import deepcopy
from typing import Any

from prefect.runtime import deployment

from churngate.config import Reading, Settings
from churngate.config.environment import PROJECT_VARIABLE
from churngate.config.file import build_settings, load_settings
from churngate.config.settings import KINDS, TABLE_KEYS
from churngate.config.urls import public_url
from churngate.errors import SettingsError

# SQL is code, a suite can hold expressions, and a challenger and a scheduler's replies are unpickled.
_FIXED = ("query", "suite", "scheduler", "challenger")
# A database URL names a driver to import, and a host that would be sent the password.
_FIXED_IF_URL = ("data", "population")
_NOT_FOR_ONE_RUN = ("name", "cron", "timezone", "retrain_on_breach", "prefect_port", "mlflow_port")

_READING = [key for key in Reading.model_fields if key not in _FIXED]
_FIRST = ["data", "max_churn", "method", "model", "threshold", "top", "max_turnover", "bands", "redraft"]
_ELSEWHERE = {*_FIRST, *_READING, *_FIXED, *_NOT_FOR_ONE_RUN, "max_drift"}
# The settings in each flow's form, in order.
_SHOWN: dict[str, list[str]] = {
    "retrain": [*_FIRST, *(key for key in Settings.model_fields if key not in _ELSEWHERE), *_READING],
    "score": ["id", *_READING],
    "monitor": ["max_drift", "max_calibration_error", "prior", *_READING],
    "approve": [],
    "rollback": [],
}


def defaults(flow: str, project: Settings) -> dict[str, Any]:
    """Return the settings that a flow's form is filled with."""
    return project.model_dump(mode="json", include=set(_SHOWN[flow]))


def schema(flow: str, whole: dict[str, Any], project: Settings) -> dict[str, Any]:
    """Cut a flow's parameter schema down to its form: its own parameters, then the settings that bear on it."""
    form = deepcopy(whole)
    settings = form["properties"].pop("settings")
    if not _SHOWN[flow]:
        form["required"].remove("settings")
        return form | {"definitions": {}}
    form["properties"]["settings"] = settings | {"position": len(form["properties"]) + 1}
    fields = form["definitions"]["Settings"]
    fields["properties"] = {key: fields["properties"][key] | {"position": at} for at, key in enumerate(_SHOWN[flow])}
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


def within_project(settings: Settings, **changes: Any) -> Settings:
    """Return the settings for a flow. Under a deployment they are the project's, with what the form may change."""
    given = settings.model_dump(mode="json", exclude_unset=True) | changes
    if not deployment.id:
        return build_settings(_with_whole_urls(given, settings))
    stored = os.environ.get(PROJECT_VARIABLE)
    project = Settings.model_validate_json(stored) if stored else load_settings({})
    # The form sends an emptied field as "".
    given = project.model_dump(mode="json") | {key: None if value == "" else value for key, value in given.items()}
    merged = build_settings(_with_whole_urls(given, project))
    for key in (*_FIXED, *_FIXED_IF_URL):
        value = getattr(merged, key)
        if value not in (None, getattr(project, key)) and (key in _FIXED or "://" in value):
            raise SettingsError(
                f"a form cannot set {key}{'' if key in _FIXED else ' to a URL'}", "set it in churngate.toml"
            )
    if not {merged.model, *merged.compare} <= set(_models(project)):
        raise SettingsError("a form cannot set a model that is code", "set it in churngate.toml")
    return merged
