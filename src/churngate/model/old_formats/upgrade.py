"""Bring what an earlier release stored to today's format, as it is loaded. The stored files are never rewritten.

Each step gives a format the keys of the next one, with the values that make it score as it did.
"""

from collections.abc import Iterator
from typing import Any

from ..layout import Json, from_json, to_json
from ..packed import Packed
from ..portable import portable
from ..reading.cells import Dialect
from ..reading.columns import Column, Contract
from .skops_file import attributes_in

_SKOPS = "skops"


def upgrade_model(stored: Json) -> Json:
    """Return the content of `model.json`, changed in place."""
    for step in _STEPS[stored["format"] - 1 :]:
        step(stored)
    return stored


def upgrade_estimator(packed: Packed, kind: str) -> Packed:
    """Return an estimator as a file that today's code can open."""
    return portable(kind, attributes_in(packed.content)) if packed.storage == _SKOPS else packed


def upgrade_profile(stored: Json, stored_format: int) -> Json:
    """Return the content of `profile.json`, changed in place. Format 1 has only histograms, with one typical size."""
    if stored_format == 1:
        _add(stored, references=[], rate=None, prior=None)
        for histogram in (*stored["features"], stored["scores"]):
            size = histogram["magnitude"]
            _add(histogram, sizes=[size] * 3 if size else [], extent=[], zeros=0.0, usual_signs=[])
    if stored_format == 2:
        # Its one sample of rows has gate rows too, though fewer.
        _add(stored, gate_memory=stored.get("memory"))
    if stored_format <= 2:
        _add(stored, trends=[])
    return stored


def _from_format_1(stored: Json) -> None:
    contract = stored["contract"]
    _add(contract, decimal=None, thousands=None, weight=None)
    for column in _columns(stored):
        # A column had no rules of its own, and was read by those of the whole model.
        own = Column(column["name"], column["kind"]).read_by(from_json(Dialect, contract))
        _add(column, dialect=to_json(own.dialect), foreign=False)
    # Only how the newest link's rows were split is known, which is the best guess for its ancestors too.
    split_by = tuple(Column(column["name"], column["kind"]) for column in contract["split_by"])
    split = Contract("", "", "", id=contract["id"], time=contract["time"], split_by=split_by).split
    for link in stored["links"]:
        packed: Json = {"storage": _SKOPS, "requirements": [], "python": None, "positive": "1", "sha256": None}
        provenance: Json = {"split": split, "rows": [], "ids": [], "until": None}
        _add(link, packed=packed, provenance=provenance, decides_itself=False)
        _add(link["policy"], pin=True)
        _add(link["encoder"], layout="scaled" if link["encoder"]["scaled"] else "rates")
        for feature in link["encoder"]["features"]:
            _add(feature, dtype="double", levels=[], usual=[])


def _from_format_2(stored: Json) -> None:
    _add(stored["contract"], time_kind=None, treated=None, monotone=[])
    for column in _columns(stored):
        _add(column, duration=False, input_type=None)
    for link in stored["links"]:
        _add(link["policy"], mistakes=[])
        _add(link, background=[])
        if "bands" in link["policy"]:
            _add(link["policy"]["bands"], stops_short=False)
        _add(link["packed"], by_name=False)
        for feature in link["encoder"]["features"]:
            _add(feature, direction=0, alias=None)


_STEPS = (_from_format_1, _from_format_2)


def _add(stored: Json, **keys: Any) -> None:
    stored.update(keys | stored)


def _columns(stored: Json) -> Iterator[Json]:
    yield from stored["contract"]["split_by"]
    for link in stored["links"]:
        yield from (feature["column"] for feature in link["encoder"]["features"])
        amounts = link["policy"]["value"], link["policy"]["cost"]
        yield from (amount["column"] for amount in amounts if amount and amount["column"])
