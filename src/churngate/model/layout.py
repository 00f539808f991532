"""The keys of `model.json`. They are written out here, so that renaming a field cannot change what is stored."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .chain import Provenance
from .encoder import Encoder, Feature
from .packed import Packed
from .policies.kinds import KINDS
from .policies.policy import Amount, Policy
from .reading.cells import Dialect
from .reading.columns import Column, Contract
from .reading.input_types import InputType

Json = dict[str, Any]

# Beside an adopted model's own files, from format 3 on: the types of its columns.
INPUTS_FILE = "churngate-inputs.json"


def dialect_to_json(dialect: Dialect) -> Json:
    return {
        "missing": list(dialect.missing),
        "date_order": dialect.date_order,
        "decimal": dialect.decimal,
        "thousands": dialect.thousands,
    }


def dialect_from_json(stored: Json) -> Dialect:
    return Dialect(stored["decimal"], stored["thousands"], stored["date_order"], tuple(stored["missing"]))


def input_type_to_json(found: object) -> Json | None:
    if not isinstance(found, InputType):
        return None
    return {
        "dtype": found.dtype,
        "origin": found.origin,
        "categories": found.categories,
        "ordered": found.ordered,
        "kept": found.kept,
    }


def input_type_from_json(stored: Json | None) -> InputType | None:
    if stored is None:
        return None
    categories = None if stored["categories"] is None else tuple(stored["categories"])
    return InputType(stored["dtype"], stored["origin"], categories, stored["ordered"], tuple(stored["kept"]))


def inputs_to_json(inputs: Mapping[str, InputType | None]) -> Json:
    return {"inputs": [{"name": name, "input_type": input_type_to_json(found)} for name, found in inputs.items()]}


def inputs_from_json(stored: Json) -> dict[str, InputType | None]:
    return {one["name"]: input_type_from_json(one["input_type"]) for one in stored["inputs"]}


def column_to_json(column: Column) -> Json:
    return {
        "name": column.name,
        "kind": column.kind,
        "keeps_na": column.keeps_na,
        "dialect": dialect_to_json(column.dialect),
        "foreign": column.foreign,
        "duration": column.duration,
        "input_type": input_type_to_json(column.input_type),
    }


def column_from_json(stored: Json) -> Column:
    column = Column(
        stored["name"],
        stored["kind"],
        stored["keeps_na"],
        foreign=stored["foreign"],
        duration=stored["duration"],
        input_type=input_type_from_json(stored["input_type"]),
    )
    return column.read_by(dialect_from_json(stored["dialect"]))


def contract_to_json(contract: Contract) -> Json:
    return {
        "target": contract.target,
        "positive": contract.positive,
        "negative": contract.negative,
        "id": contract.id,
        "time": contract.time,
        "split_by": list(map(column_to_json, contract.split_by)),
        "header": list(contract.header),
        "dropped": list(contract.dropped),
        "weight": contract.weight,
    } | dialect_to_json(contract.dialect)


def contract_from_json(stored: Json) -> Contract:
    return Contract(
        target=stored["target"],
        positive=stored["positive"],
        negative=stored["negative"],
        id=stored["id"],
        time=stored["time"],
        split_by=tuple(map(column_from_json, stored["split_by"])),
        dialect=dialect_from_json(stored),
        header=tuple(stored["header"]),
        dropped=tuple(stored["dropped"]),
        weight=stored["weight"],
    )


def policy_to_json(policy: Policy) -> Json:
    def amount(found: Amount | None) -> Json | None:
        return {"factor": found.factor, "column": found.column and column_to_json(found.column)} if found else None

    return policy.to_json() | {"value": amount(policy.value), "cost": amount(policy.cost), "success": policy.success}


def policy_from_json(stored: Json) -> Policy:
    def amount(found: Json | None) -> Amount | None:
        return Amount(found["factor"], found["column"] and column_from_json(found["column"])) if found else None

    policy = next(kind for key, kind in KINDS.items() if key in stored).from_json(stored)
    return replace(policy, value=amount(stored["value"]), cost=amount(stored["cost"]), success=stored["success"])


def encoder_to_json(encoder: Encoder) -> Json:
    features = [
        {
            "column": column_to_json(feature.column),
            "names": feature.names,
            "rates": feature.rates,
            "center": feature.center,
            "scale": feature.scale,
            "missing_as": feature.missing_as,
            "dtype": feature.dtype,
            "levels": feature.levels,
            "usual": feature.usual,
            "alias": feature.alias,
        }
        for feature in encoder.features
    ]
    return {"features": features, "layout": encoder.layout}


def encoder_from_json(stored: Json) -> Encoder:
    features = tuple(
        Feature(
            column=column_from_json(feature["column"]),
            names=tuple(feature["names"]),
            rates=tuple(feature["rates"]),
            center=tuple(feature["center"]),
            scale=tuple(feature["scale"]),
            missing_as=feature["missing_as"],
            dtype=feature["dtype"],
            levels=tuple(feature["levels"]),
            usual=tuple(feature["usual"]),
            alias=feature["alias"],
        )
        for feature in stored["features"]
    )
    return Encoder(features, stored["layout"])


def packed_to_json(packed: Packed) -> Json:
    return {
        "storage": packed.storage,
        "requirements": packed.requirements,
        "python": packed.python,
        "positive": packed.positive,
        "by_name": packed.by_name,
        "sha256": hashlib.sha256(packed.content).hexdigest(),
    }


def packed_from_json(stored: Json, content: bytes) -> Packed:
    requirements = tuple(stored["requirements"])
    return Packed(stored["storage"], content, requirements, stored["python"], stored["positive"], stored["by_name"])


def provenance_to_json(provenance: Provenance) -> Json:
    return {"split": provenance.split, "rows": provenance.rows, "ids": provenance.ids, "until": provenance.until}


def provenance_from_json(stored: Json) -> Provenance:
    return Provenance(stored["split"], tuple(stored["rows"]), tuple(stored["ids"]), stored["until"])
