"""Prefect's profiles: named sets of its settings, such as a server's address and key."""

import os
import tomllib
from pathlib import Path
from typing import Any

from churngate.errors import SettingsError, listing, shorten


def apply_named_profile() -> None:
    """Put the settings of the profile that PREFECT_PROFILE names in the environment, which wins, as in Prefect.

    Whether to start a server is decided before Prefect is imported, so its own reading of the profile comes too late.
    """
    name = os.environ.get("PREFECT_PROFILE")
    # Prefect's default profile has no server, and need not be in the file.
    if not name or name == "ephemeral" or os.environ.get("PREFECT_API_URL"):
        return
    profiles = _stored().get("profiles", {})
    if name not in profiles:
        hint = f"set PREFECT_PROFILE to one of {listing(profiles)}" if profiles else "unset PREFECT_PROFILE"
        raise SettingsError(f'{_file()} has no Prefect profile "{shorten(name)}"', hint)
    for key, value in ({"PREFECT_PROFILES_PATH": _file()} | profiles[name]).items():
        os.environ.setdefault(key, str(value))


def unused_profile() -> str | None:
    """Return the name of Prefect's active profile, if it has a server and PREFECT_PROFILE has not chosen."""
    stored = {} if os.environ.get("PREFECT_PROFILE") else _stored()
    name = stored.get("active")
    return name if stored.get("profiles", {}).get(name, {}).get("PREFECT_API_URL") else None


def _file() -> Path:
    folder = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    return Path(os.environ.get("PREFECT_PROFILES_PATH") or folder / "profiles.toml").expanduser()


def _stored() -> dict[str, Any]:
    """Like Prefect, take a file that is absent or broken to hold no profile."""
    try:
        return tomllib.loads(_file().read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
