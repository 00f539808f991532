"""What a deployment's form may change."""

import os
from typing import Any

from prefect.runtime import deployment

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE
from churngate.config.file import build_settings, load_settings
from churngate.errors import SettingsError

# SQL is code, a suite can hold expressions, and a scheduler's replies are unpickled.
_FIXED = ("query", "suite", "scheduler")
# A database URL names a driver to import, and a host that would be sent the password.
_FIXED_IF_URL = ("data", "population")


def within_project(settings: Settings, **changes: Any) -> Settings:
    """Return the settings for a flow. Under a deployment they are the project's, with what the form may change."""
    given = settings.model_dump(mode="json", exclude_unset=True) | changes
    if not deployment.id:
        return build_settings(given)
    stored = os.environ.get(PROJECT_VARIABLE)
    project = Settings.model_validate_json(stored) if stored else load_settings({})
    # The form sends an emptied field as "".
    merged = build_settings(
        project.model_dump(mode="json") | {key: None if value == "" else value for key, value in given.items()}
    )
    for key in (*_FIXED, *_FIXED_IF_URL):
        value = getattr(merged, key)
        if value not in (None, getattr(project, key)) and (key in _FIXED or "://" in value):
            raise SettingsError(
                f"a form cannot set {key}{'' if key in _FIXED else ' to a URL'}", "set it in churngate.toml"
            )
    return merged
