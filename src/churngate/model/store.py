"""Write a model to a folder and read it back: JSON and skops, never a pickle."""

import json
import warnings
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
import skops.io

from ..errors import StoredModelError
from .calibration import Calibration
from .cells import Categories
from .columns import Column, Contract, Rows
from .encoder import Encoder, Feature
from .policy import Amount, Policy
from .scoring import Link, Model, Scorer

FORMAT = 1
_PROBE_ROWS = 64
# What the four kinds of estimator hold beyond the types that skops trusts by itself.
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
        file = scorer.file or skops.io.dumps(scorer.estimator, compression=zipfile.ZIP_DEFLATED)
        (folder / f"{position}.skops").write_bytes(file)
        links.append(
            {
                "kind": scorer.kind,
                "version": link.version,
                "band": link.band,
                "lean": link.lean,
                "policy": asdict(link.policy),
                "encoder": asdict(scorer.encoder),
                "calibration": scorer.calibration.to_dict(),
                "probe": scorer.scores(_probe(scorer.encoder)).tolist(),
            }
        )
    stored = {
        "format": FORMAT,
        "scikit-learn": sklearn.__version__,
        "contract": asdict(model.contract),
        "links": links,
    }
    (folder / "model.json").write_text(json.dumps(stored, allow_nan=False), encoding="utf-8")


def load(folder: Path) -> Model:
    """Read a model, and refuse one that would not score as it did when it was stored."""
    stored = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    if stored["format"] > FORMAT:
        raise StoredModelError(
            f"the model has format {stored['format']}, and this churngate reads formats up to {FORMAT}",
            "upgrade churngate, or load the model with mlflow.pyfunc, which uses the code logged with it",
        )
    links = [
        Link(
            _scorer(link, folder / f"{position}.skops", stored["scikit-learn"]),
            _policy(link["policy"]),
            link["band"],
            link["version"],
            link["lean"],
        )
        for position, link in enumerate(stored["links"])
    ]
    contract = _frozen(stored["contract"])
    contract["split_by"] = tuple(Column(**column) for column in contract["split_by"])
    return Model(tuple(links), Contract(**contract))


def _scorer(link: dict[str, Any], file: Path, stored_with: str) -> Scorer:
    features = [Feature(Column(**found.pop("column")), **_frozen(found)) for found in link["encoder"]["features"]]
    encoder = Encoder(tuple(features), link["encoder"]["scaled"])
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


def _policy(policy: dict[str, Any]) -> Policy:
    def amount(found: dict[str, Any] | None) -> Amount | None:
        return Amount(found["factor"], Column(**found["column"]) if found["column"] else None) if found else None

    return Policy(policy["threshold"], amount(policy["value"]), amount(policy["cost"]), policy["success"])


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def _probe(encoder: Encoder) -> Rows:
    """Make up rows from an encoder's own parameters. This is part of the format: it must never change."""
    values: dict[Column, Any] = {}
    for place, feature in enumerate(encoder.features):
        # Whole-number arithmetic, since a random generator's stream may change between versions of numpy.
        draws = (np.arange(1, _PROBE_ROWS + 1) ** 2 * (7 * place + 3) + 13 * place) % 101
        if feature.column.kind == "category":
            values[feature.column] = Categories(draws % (len(feature.names) + 1) - 1, list(feature.names))
        else:
            spread = feature.center[0] + feature.scale[0] * (draws - 50) / 32
            values[feature.column] = np.where(draws % 17 == 0, np.nan, spread)
    return Rows(values, _PROBE_ROWS)
