"""Read and write `churngate.toml`."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from churngate.config.settings import ADDRESS_KEYS, FILE_KEYS, Settings
from churngate.errors import SettingsError

DEFAULT_FILE = Path("churngate.toml")
# Written as comments in a new file, since most projects come to want them.
_SUGGESTED: dict[str, Any] = {
    "id": "customer_id", "drop": ["a_column"], "model": "trees", "method": "auto", "max_churn": 0.025,
    "threshold": 0.5, "segment": ["region"], "cron": "0 6 * * 1", "timezone": "UTC",
}  # fmt: skip


def build_settings(values: dict[str, Any], where: str = "") -> Settings:
    """Validate settings, with an error that names the key and never repeats a URL."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        given = (
            f' (got "{first["input"]}")' if key and first["type"] != "value_error" and key not in ADDRESS_KEYS else ""
        )
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        raise SettingsError(f"{where}{key + ': ' if key else ''}{message}{given}") from None


def as_budget(share: object) -> float:
    """Return one of a backtest's budgets, which is written as `max_churn` is."""
    try:
        return build_settings({"max_churn": share}).max_churn
    except SettingsError as error:
        raise SettingsError(error.message, "give each budget as one share, such as 2.5% or 0.025") from None


def load_settings(flags: dict[str, Any], file: Path | None = None) -> Settings:
    """Return the file's settings with the flags on top. The default file need not exist."""
    path = file or DEFAULT_FILE
    if file is None and not path.exists():
        return build_settings(flags)
    return build_settings(overlaid(stored_settings(path), flags), f"in {path} or the flags, ")


def stored_settings(path: Path) -> dict[str, Any]:
    """Return a file's keys, unchecked, with each path taken as relative to the file."""
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        hint = 'text, and a share such as "2%", go in quotes' if isinstance(error, tomllib.TOMLDecodeError) else None
        raise SettingsError(f"cannot read {path}: {error}", hint) from None
    for key in FILE_KEYS:
        if isinstance(source := stored.get(key), str) and "://" not in source:
            stored[key] = str(path.parent / Path(source).expanduser())
    for key in {"model", "compare", "challenger"} & stored.keys():
        stored[key] = _beside(path.parent, stored[key], is_code=key != "challenger")
    return stored


def overlaid(stored: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return settings with some changed. A kind's other hyperparameters stay."""
    # A query belongs to its own database, not to a file that is named instead.
    if "://" not in str(changes.get("data", "://")):
        stored = {key: value for key, value in stored.items() if key != "query"}
    tables = {
        key: stored[key] | value
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(stored.get(key), dict)
    }
    return stored | changes | tables


def _beside(folder: Path, model: Any, *, is_code: bool) -> Any:
    """Take a model's path, if it has one, as relative to the settings file."""
    if isinstance(model, list):
        return [_beside(folder, one, is_code=is_code) for one in model]
    is_path = isinstance(model, str) and (".py:" in model if is_code else ":" not in model)
    return str(folder / Path(model).expanduser()) if is_path else model


def settings_text(settings: Settings, proposed: dict[str, Any] | None = None) -> str:
    """Return a commented file with the settings that were given, and with the `proposed` ones commented out."""
    import tomli_w

    suggested = _SUGGESTED | (proposed or {})
    given = settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    blocks = [
        "# Settings of this churngate project. A flag wins over this file; `churngate run --help` lists them all."
    ]
    for key, field in Settings.model_fields.items():
        if key in given or key in suggested:
            line = tomli_w.dumps({key: given.get(key, suggested.get(key))}).strip()
            line = (
                line if key in given else "# " + "".join(part.strip() for part in line.splitlines()).replace(",]", "]")
            )
            blocks.append(f"# {field.description}\n{line}" if field.description else line)
    return "\n\n".join(blocks) + "\n"
