"""Where a command may write: never over, or inside, anything that the project reads."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from churngate.config.environment import home, mlflow_server
from churngate.config.file import DEFAULT_FILE, stored_settings
from churngate.config.groups.training import KINDS
from churngate.config.settings import FILE_KEYS, Settings
from churngate.config.urls import is_database, is_store, public_url
from churngate.errors import SettingsError, shorten

_READ = (*(key for key in FILE_KEYS if key != "score_output"), "challenger")


def project_inputs(*settings: Settings, files: Iterable[Path] | None = None) -> list[str]:
    """Return what these settings read, and what the settings files do, since a flag only stands in for one run."""
    files = [file for file in (*(files or ()), DEFAULT_FILE) if file.is_file()]
    values = [*(one.model_dump() for one in settings), *map(stored_settings, files)]
    places = [*map(str, files), *(place for one in values for place in _named_in(one)), mlflow_server()]
    places += [str(suite) for folder in ("expectations", "suites") for suite in Path(folder).glob("*.json")]
    return list(filter(None, places))


def check_output(output: str | Path, flag: str = "--output", inputs: Iterable[str] = ()) -> None:
    """Stop where a file cannot be written, or where writing it would change an input or the home."""
    name, hint = shorten(public_url(str(output)), 200), f"choose another {flag}"
    if is_database(str(output)):
        raise SettingsError(f"cannot write to {name}", f"give {flag} a file, or an s3:// address")
    if is_store(str(output)):
        clashes = (place for place in inputs if f"{output}/".startswith(f"{place.rstrip('/')}/"))
    else:
        path = _local(str(output))
        target = Path(os.path.realpath(path))
        if not os.path.isdir(target.parent):  # noqa: PTH112
            raise SettingsError(f"cannot write {name}: the folder {path.parent} does not exist", f"make it, or {hint}")
        if os.path.isdir(path) or not os.access(path if os.access(path, os.F_OK) else target.parent, os.W_OK):  # noqa: PTH112
            raise SettingsError(f"cannot write {name}", f"give {flag} a file in a folder that is yours")
        if any(map(target.is_relative_to, _state())):
            raise SettingsError(f"{name} would be written inside {home()}, where churngate keeps its models", hint)
        clashes = (place for place in inputs if _would_change(path, _local(place)))
    if place := next(clashes, None):
        raise SettingsError(f"{name} would be written over or inside the input {public_url(place)}", hint)


def check_page(page: Path, flag: str, inputs: Iterable[str]) -> None:
    """Stop where a page could not be written, before the work that it would show."""
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise SettingsError(f'"{shorten(str(page))}" is not the name of an HTML file', f"give {flag} a name.html")
    check_output(page, flag, inputs)


def resolved(output: str) -> str:
    """Return an output's place in full."""
    return output if is_store(output) else str(Path(output).expanduser().resolve())


def _named_in(values: Mapping[str, Any]) -> Iterator[str]:
    yield from (place for key in _READ if isinstance(place := values.get(key), str))
    others = values.get("compare", ())
    for model in (values.get("model"), *(others if isinstance(others, list | tuple) else [others])):
        if isinstance(model, str) and model not in KINDS:
            source = model.rpartition(":")[0]
            yield source if source.endswith(".py") else f"{source.replace('.', '/')}.py"


def _state() -> list[Path]:
    """Return the home, or churngate's own parts of it where the project's folder is inside."""
    parts = ("mlflow.db", "artifacts", "prefect", "reports", "ledger")
    return [home() / part for part in parts] if Path.cwd().is_relative_to(home()) else [home()]


def _local(place: str) -> Path:
    """Return the path that a place names, or would. Of all URLs, only SQLite's and `file:` are on this machine."""
    return Path(os.path.expanduser(re.sub(r"^(?:sqlite[\w+]*:///|file://)([^?]*).*", r"\1", place)))  # noqa: PTH111


def _would_change(path: Path, source: Path) -> bool:
    """Tell whether a path is a source or lies in it, by any link."""
    target, folder = Path(os.path.realpath(path)), path.parent.resolve()
    if not os.access(source, os.F_OK):
        return target == Path(os.path.realpath(source))
    places = [place for place in (target, *target.parents, folder, *folder.parents) if place.exists()]
    # An input folder may contain a link to the target.
    reached = [source, *source.rglob("*")] if source.is_dir() and target.exists() else [source]
    return any(other.exists() and other.samefile(place) for other in reached for place in places)
