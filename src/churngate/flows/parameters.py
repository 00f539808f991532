"""From a flow's parameters to its settings. A form may neither run code nor reach outside the project."""

import json
import os
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, TypeVar

from prefect.runtime import deployment
from pydantic import WithJsonSchema

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE, home, mlflow_server
from churngate.config.file import build_settings, load_settings, overlaid
from churngate.config.flags import parse_flags
from churngate.config.groups.gate import GateSettings
from churngate.config.groups.operations import SCHEDULED_FILES, ServerSettings
from churngate.config.groups.training import KINDS
from churngate.config.settings import TABLE_KEYS
from churngate.config.urls import is_store, public_url
from churngate.errors import SettingsError, shorten
from churngate.workflows.in_memory import InMemory

T = TypeVar("T")
# All the settings, from this process; or changes to the project's, from a program that starts a deployment.
Given = Annotated[dict[str, Any] | Settings | None, WithJsonSchema({"type": "object"})]
# Frames and estimators reach a flow this way, because Prefect would turn a parameter into JSON.
in_memory = ContextVar("in_memory", default=InMemory())  # noqa: B039

# SQL is code, a suite can hold expressions, and a challenger and a scheduler's replies are unpickled.
_FIXED = ("query", "suite", "scheduler", "challenger", *ServerSettings.model_fields)
# From here up, a number with no percent sign is as likely to be meant as a percentage.
_AMBIGUOUS_FROM = {key: 1.0 for key in GateSettings.model_fields if key.startswith("max_")}
_AMBIGUOUS_FROM |= {"max_churn": 0.1, "max_negative_flips": 0.1, "offer_success": 1.0}


def run_settings(
    settings: Given, overrides: str | None = None, *, table: str | None = None, output: str | None = None, **fields: Any
) -> Settings:
    """Return a run's settings: under a deployment the project's, then the `fields`, `settings` and `overrides`.

    A form's `fields` arrive with every run, changed or not, so what a program gives as `settings` wins over them.
    `table` and `output` are the files of a flow that does not train.
    """
    fields = {key: value for key, value in fields.items() if value not in (None, "")}
    flags = ({"data": table} if table else {}) | parse_flags(overrides or "")
    _refuse_ambiguous(fields | flags)
    if not deployment.id:
        own = settings if isinstance(settings, Settings) else build_settings(settings or {})
        return _changed(own, fields | flags)
    given = settings.model_dump(exclude_unset=True) if isinstance(settings, Settings) else settings or {}
    given = {key: value for key, value in _without_nulls(given).items() if key not in ServerSettings.model_fields}
    project = deployed_project()
    changed = _changed(project, overlaid(fields | given, flags))
    _refuse_code(changed, project)
    for place in filter(None, (changed.data, changed.population, output)):
        _refuse_outside(place, project)
    return changed


def required(value: T | None, what: str) -> T:
    """Return a parameter that the run cannot do without."""
    if value is None or value == "":
        raise SettingsError(f"{what} is not given", "fill it in, in the form or in the schedule")
    return value


def served_projects() -> dict[str, Settings]:
    """Return the settings of each model that `churngate up` serves, if it started this process."""
    stored = json.loads(os.environ.get(PROJECT_VARIABLE, "{}"))
    return {name: Settings.model_validate(values) for name, values in stored.items()}


def deployed_project() -> Settings:
    """Return the settings behind this deployment: those given to `up`, or in a work pool the folder's own."""
    if project := served_projects().get(str(deployment.name)):
        return project
    if not (mlflow_server() or os.environ.get("CHURNGATE_HOME") or home().exists()):
        raise SettingsError(
            f"this run would keep its models in a new folder, {home()}, which a worker may delete",
            "set CHURNGATE_HOME or MLFLOW_TRACKING_URI in the deployment's job variables",
        )
    return load_settings({})


def check_ledger_lasts(settings: Settings) -> None:
    """Stop where a work pool's run would start a ledger in a folder that goes when the run ends."""
    has_place = settings.ledger or served_projects() or os.environ.get("CHURNGATE_HOME") or (home() / "ledger").exists()
    if deployment.id and settings.record and not has_place:
        raise SettingsError(
            f"this run would keep its ledger in {home()}, which a worker may delete",
            "set `ledger` in churngate.toml to a folder that lasts, or to an s3:// address",
        )


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """Prefect's dialog for a schedule saves null for what was left alone, so only "" clears a setting."""
    given = {key: value for key, value in values.items() if value is not None}
    return {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in given.items()}


def _changed(project: Settings, changes: dict[str, Any]) -> Settings:
    # Prefect stores a flow's parameters, so a URL goes through it without any options that could be secret.
    shown = {key: public_url(url) for key in TABLE_KEYS if (url := getattr(project, key))}
    changes = {key: value for key, value in changes.items() if key not in shown or value != shown[key]}
    values = overlaid(project.model_dump(exclude_unset=True), changes)
    return build_settings({key: value for key, value in values.items() if value not in ("", [""])})


def _refuse_ambiguous(typed: dict[str, Any]) -> None:
    for key in typed.keys() & _AMBIGUOUS_FROM.keys():
        text = str(typed[key]).strip()
        if text.replace(".", "", 1).isdecimal() and float(text) >= _AMBIGUOUS_FROM[key]:
            raise SettingsError(
                f'{key}: "{shorten(text)}" could mean {shorten(text)}% or {float(text) * 100:g}%',
                "write it with a percent sign",
            )


def _refuse_code(changed: Settings, project: Settings) -> None:
    for key in (*_FIXED, "name") if served_projects() else _FIXED:
        if getattr(changed, key) not in (None, getattr(project, key)):
            raise SettingsError(f"a form cannot set {key}", "set it in churngate.toml")
    if changed.ledger != project.ledger:
        raise SettingsError("a form cannot set ledger", "set it in churngate.toml")
    if not {changed.model, *changed.compare} <= {*KINDS, project.model, *project.compare}:
        raise SettingsError("a form cannot set a model that is code", "set it in churngate.toml")


def _refuse_outside(place: str, project: Settings) -> None:
    """Take only a place that the project lists, or a file inside one or inside the project's folder."""
    listed = [own for key in (*TABLE_KEYS, *SCHEDULED_FILES) if (own := getattr(project, key))]
    if place in listed:
        return
    if "://" in place:
        # A database URL names a driver to import, and a host that would be sent the password.
        is_allowed = ".." not in place and any(
            is_store(own) and place.startswith(f"{own.rstrip('/')}/") for own in listed
        )
    else:
        path, folders = _resolved(place), [Path.cwd(), *(_resolved(own) for own in listed if "://" not in own)]
        is_allowed = any(map(path.is_relative_to, folders)) and not path.is_relative_to(home())
    if not is_allowed:
        raise SettingsError(
            f'a form cannot name "{shorten(public_url(place), 200)}"',
            f"name a file in the project's folder, {Path.cwd()}, or a place that churngate.toml lists",
        )


def _resolved(place: str) -> Path:
    # `Path.expanduser` raises for the name of a user who does not exist.
    return Path(os.path.expanduser(place)).resolve()  # noqa: PTH111
