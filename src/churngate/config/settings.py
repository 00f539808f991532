"""The settings: one flat, frozen model behind the flags, `churngate.toml`, the Prefect forms and the Python API."""

import hashlib
import json
import re
from dataclasses import fields
from typing import Literal, Self, TypeVar

from pydantic import ValidationInfo, field_serializer, field_validator, model_validator

from churngate.config.groups.gate import GateSettings
from churngate.config.groups.hyperparameters import Hyperparameters
from churngate.config.groups.ledger import LedgerSettings
from churngate.config.groups.operations import MonitorSettings, ServerSettings
from churngate.config.groups.policy import PolicySettings
from churngate.config.groups.reading import Reading
from churngate.config.groups.release import ReleaseSettings
from churngate.config.groups.scores import ScoreSettings
from churngate.config.groups.table import ColumnSettings, ProjectSettings, RowSettings, ValidationSettings
from churngate.config.groups.training import KINDS, TrainingSettings
from churngate.config.strict import Group
from churngate.config.urls import holds_password, is_database, is_store, public_url
from churngate.errors import SettingsError

T = TypeVar("T")

TABLE_KEYS = ("data", "population")
_CONFLICTS = {
    **dict.fromkeys(("bands", "threshold", "offer_cost"), "each says how to decide, so give one of them"),
    "prior": "a list counts rows, so give each row's weight instead",
    "max_turnover": "bands have no list, so use max_churn",
}


class Settings(
    Hyperparameters, ServerSettings, MonitorSettings, LedgerSettings, ScoreSettings, Reading, ValidationSettings,
    ReleaseSettings, TrainingSettings, PolicySettings, GateSettings, ColumnSettings, RowSettings, ProjectSettings,
):  # fmt: skip
    """Everything that one project's runs can be told. Pydantic lists the last group's keys first, and so do we."""

    @field_validator("*", mode="before")
    @classmethod
    def _no_password(cls, source: object, field: ValidationInfo) -> object:
        if source is None or field.field_name not in ADDRESS_KEYS:
            return source
        text = str(source)
        is_query = field.field_name in TABLE_KEYS and is_database(text)
        if holds_password(text) and not is_store(text):
            raise ValueError("a URL must not hold a password; put it in CHURNGATE_DB_PASSWORD")
        if not is_query and public_url(text) != text:
            raise ValueError("an address must not hold a password, a key or options; put them in the environment")
        return text if hasattr(source, "__fspath__") else source

    @field_serializer(*TABLE_KEYS, when_used="json-unless-none")
    def _no_secret_option(self, source: str) -> str:
        """Whatever stores the settings takes them as JSON: MLflow, Prefect and `churngate.toml`."""
        return public_url(source)

    @model_validator(mode="after")
    def _groups_agree(self) -> Self:
        for key, value in self:
            if value and not all(getattr(self, other) for other in self.traits(key).needs):
                raise ValueError(f"{key} needs {' and '.join(self.traits(key).needs)}")
        if self.champion_scores and self.method == "hold":
            raise ValueError("method hold must run the champion, so it cannot use champion_scores")
        if self.challenger and (self.compare or self.method == "standalone"):
            raise ValueError("a challenger is not trained, so it cannot go with compare or method standalone")
        conflicts = {
            "top": ("bands", "threshold", "prior") if self.top else (),
            "bands": ("offer_cost", "max_turnover") if self.bands else (),
        }
        for key, others in conflicts.items():
            for other in others:
                if getattr(self, other) != Settings.model_fields[other].default:
                    raise ValueError(f"{key} cannot go with {other}: {_CONFLICTS[other]}")
        return self

    def require(self, key: Literal["data", "target"]) -> str:
        """Return a setting without which a command cannot go on."""
        if value := getattr(self, key):
            return value
        flag = "give the table's path" if key == "data" else "add --target COL"
        raise SettingsError(f"no {key} is set", f"{flag}, or set `{key}` in churngate.toml")

    def select(self, options: type[T]) -> T:
        """Return the few settings that a step uses, as the dataclass whose fields have their names."""
        return options(**{field.name: getattr(self, field.name) for field in fields(options)})  # type: ignore[arg-type]

    def digest(self, *leave_out: str) -> str:
        """Return a digest of the settings that shape the model and its gate."""
        ignored = {key for group in GROUPS for key in group.model_fields if not group.digests(key)}
        ignored |= {*self._unused(), *leave_out}
        values = self.model_dump(mode="json", exclude=ignored, exclude_defaults=True)
        # Stored digests leave out what was then the default, so these two are written against those defaults.
        for key, stored_default, used in (("pin", True, self.pin), ("threshold", 0.5, self.threshold or 0.5)):
            values.pop(key, None)
            if key not in ignored and used != stored_default:
                values[key] = used
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

    def _unused(self) -> set[str]:
        """Return the settings that the others leave with no effect on the model or its gate."""
        is_used = {kind: kind in self.built_in_kinds for kind in KINDS} | {
            "model": not self.challenger,
            "refit": not self.challenger,
            "bayes_edges": self.calibration == "bayes",
            "pin": not (self.top or self.bands),
            "offer_success": self.value is not None,
            "max_segment_churn": bool(self.segment),
            "favourable": self.min_segment_ratio is not None,
        }
        return {key for key, used in is_used.items() if not used}

    @property
    def built_in_kinds(self) -> list[str]:
        """The built-in kinds of model that a retrain fits."""
        return [] if self.challenger else [kind for kind in dict.fromkeys([self.model, *self.compare]) if kind in KINDS]

    @property
    def model_name(self) -> str:
        """The registry name: the one given, or else the target's."""
        if not (self.name or self.target):
            raise SettingsError("no model is named", "add --name NAME")
        return self.name or re.sub(r"[^a-z0-9]+", "-", (self.target or "").lower()).strip("-")[:100] or "model"


GROUPS = tuple(group for group in reversed(Settings.__bases__) if issubclass(group, Group))
FILE_KEYS = tuple(key for key in Settings.model_fields if Settings.traits(key).metavar == "FILE")
ADDRESS_KEYS = (*FILE_KEYS, "challenger", "scheduler")
