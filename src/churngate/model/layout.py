"""The keys of `model.json`. They are written out here, so that renaming a field cannot change what is stored."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .chain import Provenance
from .encoder import Encoder, Feature
from .packed import Packed
from .policies.bands import BandPolicy
from .policies.lists import ListPolicy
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
    return Dialect(stored.get("decimal"), stored.get("thousands"), stored["date_order"], tuple(stored["missing"]))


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


def column_from_json(stored: Json, shared: Dialect) -> Column:
    """In format 1 a column has no rules of its own, and is read by those that the whole model has `shared`."""
    dialect = dialect_from_json(stored["dialect"]) if "dialect" in stored else shared
    foreign, duration = stored.get("foreign", False), stored.get("duration", False)
    column = Column(stored["name"], stored["kind"], stored["keeps_na"], foreign=foreign, duration=duration)
    return replace(column, input_type=input_type_from_json(stored.get("input_type"))).read_by(dialect)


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
    dialect = dialect_from_json(stored)
    return Contract(
        target=stored["target"],
        positive=stored["positive"],
        negative=stored["negative"],
        id=stored["id"],
        time=stored["time"],
        split_by=tuple(column_from_json(column, dialect) for column in stored["split_by"]),
        dialect=dialect,
        header=tuple(stored["header"]),
        dropped=tuple(stored["dropped"]),
        weight=stored.get("weight"),
    )


def policy_to_json(policy: Policy) -> Json:
    def amount(found: Amount | None) -> Json | None:
        return {"factor": found.factor, "column": found.column and column_to_json(found.column)} if found else None

    own: Json = {}
    if isinstance(policy, ListPolicy):
        own["list"] = {"count": policy.count, "share": policy.share, "cutoffs": policy.cutoffs}
    if isinstance(policy, BandPolicy):
        own["bands"] = {"edges": policy.edges, "names": policy.names}
    return own | {
        "threshold": policy.threshold,
        "value": amount(policy.value),
        "cost": amount(policy.cost),
        "success": policy.success,
        "pin": policy.pin,
    }


def policy_from_json(stored: Json, shared: Dialect) -> Policy:
    def amount(found: Json | None) -> Amount | None:
        return Amount(found["factor"], found["column"] and column_from_json(found["column"], shared)) if found else None

    common = stored["threshold"], amount(stored["value"]), amount(stored["cost"]), stored["success"]
    if top := stored.get("list"):
        return ListPolicy(*common, count=top["count"], share=top["share"], cutoffs=tuple(top["cutoffs"]))
    if bands := stored.get("bands"):
        return BandPolicy(*common, edges=tuple(bands["edges"]), names=tuple(bands["names"]))
    return Policy(*common, pin=stored.get("pin", True))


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


def encoder_from_json(stored: Json, shared: Dialect) -> Encoder:
    features = tuple(
        Feature(
            column=column_from_json(feature["column"], shared),
            names=tuple(feature["names"]),
            rates=tuple(feature["rates"]),
            center=tuple(feature["center"]),
            scale=tuple(feature["scale"]),
            missing_as=feature["missing_as"],
            dtype=feature.get("dtype", "double"),
            levels=tuple(feature.get("levels", ())),
            usual=tuple(feature.get("usual", ())),
            alias=feature.get("alias"),
        )
        for feature in stored["features"]
    )
    return Encoder(features, stored.get("layout") or ("scaled" if stored["scaled"] else "rates"))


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
    return Packed(
        stored["storage"],
        content,
        tuple(stored["requirements"]),
        stored["python"],
        stored["positive"],
        stored.get("by_name", False),
    )


def provenance_to_json(provenance: Provenance) -> Json:
    return {"split": provenance.split, "rows": provenance.rows, "ids": provenance.ids, "until": provenance.until}


def provenance_from_json(stored: Json | None, contract: Contract) -> Provenance:
    """Format 1 says only how the newest link's rows were split, which is the best guess for its ancestors too."""
    if stored is None:
        return Provenance(contract.split)
    return Provenance(stored["split"], tuple(stored["rows"]), tuple(stored["ids"]), stored["until"])
