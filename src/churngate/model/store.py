"""Write a model to a folder and read it back: JSON, and a file for each link's estimator."""

import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
import skops.io

from ..errors import ChurngateError, StoredModelError
from . import layout
from .calibration import Calibration
from .chain import Link, Scorer
from .encoder import Encoder
from .packed import WAY_OUT, Packed
from .policies.policy import Policy
from .reading.cells import Categories
from .reading.columns import Column, Contract, Rows
from .scoring import Model

FORMAT = 2
_PROBE_ROWS = 64
# What scikit-learn's four kinds of estimator hold beyond the types that skops trusts by itself.
_TRUSTED = [
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
]


def save(model: Model, folder: Path) -> None:
    """Write `model.json`, and one estimator file for each link."""
    folder.mkdir(parents=True, exist_ok=True)
    links = []
    for position, link in enumerate(model.links):
        scorer = link.scorer
        packed = scorer.estimator if isinstance(scorer.estimator, Packed) else None
        if packed:
            (folder / f"{position}.{packed.storage}").write_bytes(packed.content)
        else:
            file = scorer.file or skops.io.dumps(scorer.estimator, compression=zipfile.ZIP_DEFLATED)
            (folder / f"{position}.skops").write_bytes(file)
        links.append(
            {
                "kind": scorer.kind,
                "version": link.version,
                "band": link.band,
                "lean": link.lean,
                "decides_itself": link.decides_itself,
                "packed": packed and layout.packed_to_json(packed),
                "policy": layout.policy_to_json(link.policy),
                "encoder": layout.encoder_to_json(scorer.encoder),
                "provenance": layout.provenance_to_json(link.provenance),
                "calibration": scorer.calibration.to_dict(),
                "probe": _probed(scorer),
            }
        )
    stored = {
        "format": FORMAT,
        "scikit-learn": sklearn.__version__,
        "contract": layout.contract_to_json(model.contract),
        "links": links,
    }
    (folder / "model.json").write_text(json.dumps(stored, allow_nan=False), encoding="utf-8")


def load(folder: Path) -> Model:
    """Read a model, and refuse one that would not score as it did when it was stored."""
    stored = _read_json(folder)
    contract = layout.contract_from_json(stored["contract"])
    links = []
    for position, link in enumerate(stored["links"]):
        encoder = layout.encoder_from_json(link["encoder"], contract.dialect)
        links.append(
            Link(
                scorer=_packed_scorer(link, encoder, folder / f"{position}.{link['packed']['storage']}")
                if link.get("packed")
                else _scorer(link, encoder, folder / f"{position}.skops", stored["scikit-learn"]),
                policy=layout.policy_from_json(link["policy"], contract.dialect),
                band=link["band"],
                version=link["version"],
                lean=link["lean"],
                provenance=layout.provenance_from_json(link.get("provenance"), contract),
                decides_itself=link.get("decides_itself", False),
            )
        )
    return Model(tuple(links), contract)


def load_rules(folder: Path) -> tuple[Contract, Policy]:
    """Read a model's contract and policy, which stay readable when its estimators no longer run."""
    stored = _read_json(folder)
    contract = layout.contract_from_json(stored["contract"])
    return contract, layout.policy_from_json(stored["links"][0]["policy"], contract.dialect)


def _read_json(folder: Path) -> layout.Json:
    stored = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    if stored["format"] > FORMAT:
        raise StoredModelError(
            f"the model has format {stored['format']}, and this churngate reads formats up to {FORMAT}",
            "upgrade churngate, or load the model with mlflow.pyfunc, which uses the code logged with it",
        )
    return stored


def _scorer(link: layout.Json, encoder: Encoder, file: Path, stored_with: str) -> Scorer:
    refusal = StoredModelError(
        f"the model was stored with scikit-learn {stored_with}, and {sklearn.__version__} does not "
        f"give the same scores from {file.name}",
        f"install scikit-learn=={stored_with}, or replace the model: run with --champion-scores COL",
    )
    try:
        with warnings.catch_warnings():
            # The probe answers the question that this warning raises.
            warnings.simplefilter("ignore", sklearn.exceptions.InconsistentVersionWarning)
            estimator = skops.io.loads(content := file.read_bytes(), trusted=_TRUSTED)
        scorer = Scorer(link["kind"], encoder, estimator, Calibration.from_dict(link["calibration"]), content)
        scores = scorer.scores(_probe(encoder))
    except Exception as error:
        raise refusal from error
    if not np.allclose(scores, link["probe"], rtol=0, atol=1e-9):
        raise refusal
    return scorer


def _packed_scorer(link: layout.Json, encoder: Encoder, file: Path) -> Scorer:
    packed = layout.packed_from_json(link["packed"], file.read_bytes())
    scorer = Scorer(link["kind"], encoder, packed, Calibration.from_dict(link["calibration"]))
    # Opening it now finds a missing package. Some libraries score in single precision.
    if packed.opened and link["probe"] and not np.allclose(_probed(scorer) or np.nan, link["probe"], rtol=0, atol=1e-6):
        raise StoredModelError(
            f"{file.name} does not give the scores that it gave when it was stored",
            f"install the versions in the model's requirements.txt; {WAY_OUT}",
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
