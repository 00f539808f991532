"""`gate`: open two models by name, and compare them. It needs no Prefect, and MLflow only for a model that does."""

from pathlib import Path
from typing import Any

import pandas as pd

from churngate.config import Settings
from churngate.data.release import Release, logged_scores
from churngate.errors import SettingsError
from churngate.gating.verdict import Verdict
from churngate.model.foreign import Foreign
from churngate.model.policies.policy import Policy
from churngate.pipeline import comparing
from churngate.pipeline.sources import column_in
from churngate.tables import describe_source


def gate(old: Any, new: Any, source: str | pd.DataFrame, settings: Settings) -> Verdict:
    """Judge `new` against `old`. Each is a model's name, or a fitted classifier."""
    name = f"{_described(new)} against {_described(old)}"
    return comparing.gate(_open(old, settings), _open(new, settings), source, settings, name)


def _open(model: Any, settings: Settings) -> Release:
    if not isinstance(model, str | Path):
        from churngate.training.pickling import pack

        if len(getattr(model, "classes_", ())) != 2:
            raise SettingsError(
                f"a {type(model).__name__} is not a fitted binary classifier",
                "give one, or an MLflow model's URI or folder, or column:NAME for scores in the table",
            )
        return Release(Foreign(pack(model), Policy(settings.threshold) if settings.threshold else None))
    if (column := column_in(str(model))) is not None:
        return Release(logged_scores(column, Policy(settings.threshold or 0.5), "check the name after column:"))
    from churngate.tracking.loading import load_by_name

    return load_by_name(str(model), settings.threshold)


def _described(model: Any) -> str:
    if not isinstance(model, str | Path):
        return type(model).__name__
    return describe_source(str(model)) if "://" in str(model) else str(model)
