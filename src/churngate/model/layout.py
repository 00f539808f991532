"""The keys of `model.json`. They are listed here, so that adding or renaming a field cannot change them unseen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from .background import Background, Marginal
from .chain import Link, Provenance
from .encoder import Encoder, Feature
from .packed import Packed
from .policies.kinds import KINDS
from .policies.policy import Amount, Policy
from .reading.cells import Dialect
from .reading.columns import Column, Contract
from .reading.input_types import InputType

T = TypeVar("T")
Json = dict[str, Any]

# Beside an adopted model's own files, from format 3 on: the types of its columns, and its background.
INPUTS_FILE = "churngate-inputs.json"

# The fields of each type that are stored, under their own names.
_KEYS: dict[type, tuple[str, ...]] = {
    Contract: (
        "target", "positive", "negative", "id", "time", "time_kind", "split_by", "header", "dropped", "weight",
        "treated", "monotone",
    ),
    Link: ("version", "band", "lean", "decides_itself", "policy", "provenance", "background"),
    Marginal: ("name", "values", "shares"),
    Provenance: ("split", "rows", "ids", "until"),
    Packed: ("storage", "requirements", "python", "positive", "by_name"),
    Policy: ("value", "cost", "success", "mistakes"),
    Amount: ("factor", "column"),
    Encoder: ("features", "layout"),
    Feature: (
        "column", "names", "rates", "center", "scale", "missing_as", "dtype", "levels", "usual", "alias", "direction",
    ),
    Column: ("name", "kind", "keeps_na", "dialect", "foreign", "duration", "input_type"),
    Dialect: ("missing", "date_order", "decimal", "thousands"),
    InputType: ("dtype", "origin", "categories", "ordered", "kept"),
}  # fmt: skip
# The keys that hold such a type, or a list of them.
_TYPES: dict[str, type] = {
    "split_by": Column,
    "provenance": Provenance,
    "background": Marginal,
    "value": Amount,
    "cost": Amount,
    "mistakes": Amount,
    "features": Feature,
    "column": Column,
    "dialect": Dialect,
    "input_type": InputType,
}


def to_json(value: Any) -> Any:
    """Return one of those types as JSON values."""
    if isinstance(value, tuple):
        return list(map(to_json, value))
    if (keys := _KEYS.get(Policy if isinstance(value, Policy) else type(value))) is None:
        return value
    stored = {key: to_json(getattr(value, key)) for key in keys}
    if isinstance(value, Contract):
        return stored | to_json(value.dialect)
    return value.to_json() | stored if isinstance(value, Policy) else stored


def from_json(kind: type[T], stored: Json, **others: Any) -> T:
    """Rebuild what `to_json` returned. `others` are the fields that are stored apart."""
    if kind is Contract:
        others["dialect"] = from_json(Dialect, stored)
    return kind(**{key: _field(key, stored[key]) for key in _KEYS[kind]}, **others)


def policy_from_json(stored: Json) -> Policy:
    """Rebuild a policy of the kind whose key it has."""
    own = next(kind for key, kind in KINDS.items() if key in stored).from_json(stored)
    return replace(own, **{key: _field(key, stored[key]) for key in _KEYS[Policy]})


def _field(key: str, stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(_field(key, item) for item in stored)
    if not isinstance(stored, dict):
        return stored
    return policy_from_json(stored) if key == "policy" else from_json(_TYPES[key], stored)


def inputs_to_json(inputs: Mapping[str, InputType | None], background: Background = ()) -> Json:
    types = [{"name": name, "input_type": to_json(found)} for name, found in inputs.items()]
    return {"inputs": types, "background": to_json(background)}


def background_from_json(stored: Json) -> Background:
    return _field("background", stored["background"])


def inputs_from_json(stored: Json) -> dict[str, InputType | None]:
    return {one["name"]: _field("input_type", one["input_type"]) for one in stored["inputs"]}
