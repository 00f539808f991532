"""The pipeline from Python."""

import os
import re
from typing import TYPE_CHECKING, Any, TypeAlias

from churngate.config import Settings
from churngate.config.environment import prepare_environment
from churngate.config.file import build_settings
from churngate.errors import DataError, SettingsError
from churngate.servers.embedded import run_flow
from churngate.workflows.in_memory import InMemory

if TYPE_CHECKING:
    import pandas as pd

    from churngate.gating.verdict import Verdict

    Table: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def run(data: "Table", **settings: Any) -> "Verdict":
    """Retrain on a table, as `churngate run` does; the keywords are the keys of `churngate.toml`, which is not read.

    `model` and `compare` also take unfitted classifiers, and `challenger` a fitted one. A rejection is a verdict.
    Invalid data raises `DataError`, and a wrong setting `SettingsError`.
    """
    models = _take_objects(settings)
    parsed, table = _parse(data, settings)
    parsed.require("target")
    prepare_environment()
    verdict: Verdict = run_flow("retrain", parsed, given=InMemory(table, models=models))
    if verdict.outcome == "invalid_data":
        raise DataError(verdict.reason, *verdict.notes)
    return verdict


def predict(data: "Table", *, name: str, version: int | None = None, **settings: Any) -> "pd.DataFrame":
    """Score a table with the champion, or with `version`. A DataFrame's results have its index."""
    parsed, table = _parse(data, settings | {"name": name})
    prepare_environment()
    import pandas as pd

    from churngate.workflows.predict import load, scored_batches

    source = str(parsed.data) if table is None else table
    results = pd.concat(scored_batches(load(parsed, version), source, parsed), ignore_index=True)
    return results if table is None else results.set_axis(table.index)


def gate(old: Any, new: Any, data: "Table", **settings: Any) -> "Verdict":
    """Judge `new` against `old` on a table, as `churngate gate` does. Nothing is stored.

    Each is an MLflow URI or folder, "column:NAME" for scores in the table, or a fitted scikit-learn classifier.
    """
    parsed, table = _parse(data, settings)
    prepare_environment()
    from churngate.workflows.compare import compare

    return compare(old, new, str(parsed.data) if table is None else table, parsed)


def _take_objects(settings: dict[str, Any]) -> dict[str, Any]:
    """Put a name in the place of each model that is a Python object, and return the objects by those names."""
    objects: dict[str, Any] = {}

    def named(model: Any) -> Any:
        if not (hasattr(model, "fit") or callable(model)):
            return model
        name = "object:" + re.sub(r"\W", "", getattr(model, "__name__", type(model).__name__))
        name += f".{len(objects) + 1}" * (name in objects)
        objects[name] = model
        return name

    for key in ("model", "compare", "challenger"):
        if key in settings:
            value = settings[key]
            settings[key] = list(map(named, value)) if isinstance(value, list | tuple) else named(value)
    return objects


def _parse(data: "Table", settings: dict[str, Any]) -> tuple[Settings, "pd.DataFrame | None"]:
    if isinstance(data, str | os.PathLike):
        return build_settings(settings | {"data": data}), None
    if not hasattr(data, "iloc") or data.ndim != 2:
        raise SettingsError(
            f"the data must be a path, a database URL or a pandas DataFrame, not a {type(data).__name__}"
        )
    return build_settings(settings), data
