"""Write a model to a folder and read it back: JSON, and a file for each link's estimator."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ChurngateError, StoredModelError
from . import checksums, layout
from .calibration import Calibration
from .chain import Link
from .checksums import damaged, reading
from .encoder import Encoder
from .old_formats.upgrade import upgrade_estimator, upgrade_model, upgrade_profile
from .packed import WAY_OUT, Packed
from .policies.policy import Policy
from .probabilities import Scorer
from .reading.cells import Categories
from .reading.columns import Column, Contract, Rows
from .scoring import Model

FORMAT = 3
_PROBE_ROWS = 64
# How far a probe's scores may move. The libraries behind a model that is not built in may score in single precision.
_TOLERANCES, _OTHERS_TOLERANCE = {"onnx": 1e-9, "npz": 1e-9}, 1e-6


def save(model: Model, folder: Path, extras: Mapping[str, Any] | None = None) -> None:
    """Write `model.json`, one estimator file for each link, each of the `extras` as NAME.json, and their hashes."""
    folder.mkdir(parents=True, exist_ok=True)
    links = []
    for position, link in enumerate(model.links):
        scorer, packed = link.scorer, link.scorer.estimator
        (folder / f"{position}.{packed.storage}").write_bytes(packed.content)
        described = {
            "kind": scorer.kind,
            "packed": layout.to_json(packed) | {"sha256": hashlib.sha256(packed.content).hexdigest()},
            "encoder": layout.to_json(scorer.encoder),
            "calibration": scorer.calibration.to_dict(),
            "probe": _probed(scorer),
        }
        links.append(layout.to_json(link) | described)
    stored = {
        "format": FORMAT,
        "scikit-learn": version("scikit-learn"),
        "contract": layout.to_json(model.contract),
        "links": links,
    }
    (folder / "model.json").write_text(json.dumps(stored, allow_nan=False), encoding="utf-8")
    for name, content in (extras or {}).items():
        (folder / f"{name}.json").write_text(json.dumps(content), encoding="utf-8")
    checksums.write(folder)


def load(folder: Path) -> Model:
    """Read a model, and refuse one that would not score as it did when it was stored."""
    with reading("model.json"):
        stored = _description(folder)
        links = (
            layout.from_json(Link, link, scorer=_scorer(link, folder / f"{position}.{link['packed']['storage']}"))
            for position, link in enumerate(stored["links"])
        )
        return Model(tuple(links), layout.from_json(Contract, stored["contract"]))


def load_rules(folder: Path) -> tuple[Contract, Policy]:
    """Read a model's contract and policy, which stay readable when its estimators no longer run."""
    with reading("model.json"):
        stored = _description(folder)
        return layout.from_json(Contract, stored["contract"]), layout.policy_from_json(stored["links"][0]["policy"])


def load_profile(folder: Path) -> Any:
    """Read the profile of a model's table, which has the model's format."""
    with reading("profile.json"):
        return upgrade_profile(load_json(folder, "profile"), load_json(folder, "model")["format"])


def load_json(folder: Path, name: str) -> Any:
    """Read NAME.json, such as one of the `extras` that a model was saved with, unless it has changed since."""
    checksums.verify(folder, [f"{name}.json"])
    with reading(f"{name}.json"):
        return json.loads((folder / f"{name}.json").read_bytes())


def _description(folder: Path) -> layout.Json:
    stored = load_json(folder, "model")
    if stored["format"] > FORMAT:
        raise StoredModelError(
            f"the model has format {stored['format']}, and this churngate reads formats up to {FORMAT}",
            "upgrade churngate, or load the model with mlflow.pyfunc, which uses the code logged with it",
        )
    if stored["format"] >= 3:
        # It must be there: without it no file was checked.
        (folder / checksums.FILE).stat()
    return upgrade_model(stored)


def _scorer(link: layout.Json, file: Path) -> Scorer:
    """Open a link's estimator now, so that a missing package or a change in its scores is found before it serves."""
    content, checksum = file.read_bytes(), link["packed"]["sha256"]
    if checksum not in (None, hashlib.sha256(content).hexdigest()):
        raise damaged(file.name)
    with reading(file.name):
        packed = upgrade_estimator(layout.from_json(Packed, link["packed"], content=content), link["kind"])
    encoder = layout.from_json(Encoder, link["encoder"])
    scorer = Scorer(link["kind"], encoder, packed, Calibration.from_dict(link["calibration"]))
    tolerance = _TOLERANCES.get(packed.storage, _OTHERS_TOLERANCE)
    if packed.opened and link["probe"] and not np.allclose(_probed(scorer) or np.nan, link["probe"], 0, tolerance):
        changed = "does not give the scores that it gave when it was stored"
        if not (checksum and packed.requirements):
            raise damaged(f"{file.name} or model.json", f"the model {changed}")
        raise StoredModelError(
            f"{file.name} {changed}",
            f"install the versions of {', '.join(packed.requirements)} in the model's requirements.txt; {WAY_OUT}",
        )
    return scorer


def _probed(scorer: Scorer) -> list[float] | None:
    """Score the made-up rows. Nothing is known of a foreign model's rows, and a user's own may refuse these."""
    if any(column.foreign for column in scorer.columns):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return scorer.scores(_probe(scorer.encoder)).tolist()
    except ChurngateError:
        return None


def _probe(encoder: Encoder) -> Rows:
    """Make up rows from an encoder's own parameters. This is part of the format: it must never change."""
    values: dict[Column, Any] = {}
    has_gaps = encoder.layout != "frame"
    for place, feature in enumerate(encoder.features):
        # Whole-number arithmetic, since a random generator's stream may change between versions of numpy.
        draws = (np.arange(1, _PROBE_ROWS + 1) ** 2 * (7 * place + 3) + 13 * place) % 101
        if feature.column.kind == "category":
            codes = (
                draws % (len(feature.names) + 1) - 1 if has_gaps or not feature.names else draws % len(feature.names)
            )
            values[feature.column] = Categories(codes, list(feature.names))
        else:
            spread = feature.center[0] + feature.scale[0] * (draws - 50) / 32
            values[feature.column] = np.where(has_gaps & (draws % 17 == 0), np.nan, spread)
    return Rows(values, _PROBE_ROWS)
