"""The champion on fresh rows: drift and, where there are labels, calibration."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.core.data.dataset import dialect_of
from churngate.core.data.labels import known_labels
from churngate.core.gate.checks import Check, calibration_check
from churngate.core.metrics.weights import RowWeights
from churngate.core.monitoring.drift import Drift, Profile
from churngate.core.splitting.splits import checked_id_keys, groups_of
from churngate.core.verdict import plain
from churngate.errors import listing
from churngate.model.cells import Floats, normalize_name
from churngate.model.columns import find
from churngate.model.scoring import Model, chain_probability, remembered

FORMAT = 1


@dataclass(frozen=True)
class Health:
    """What `monitor` found. `breaches` says in words what is past its limit, and is empty where all is well."""

    name: str
    champion: int
    rows: int
    breaches: list[str]
    scores: Drift
    features: list[Drift]
    calibration: Check | None

    @property
    def summary(self) -> str:
        """The finding in one line."""
        return f"{self.name}: version {self.champion} on {self.rows:,} rows: " + (
            "; ".join(self.breaches) or "no breach"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `monitor --json` prints."""
        return {"format": FORMAT, "outcome": "breach" if self.breaches else "healthy"} | plain(asdict(self))


def examine(model: Model, profile: Profile, frame: pd.DataFrame, settings: Settings, version: int) -> Health:
    """Check a version against fresh rows."""
    rows = model.read(frame, dialect_of(settings))
    probability = chain_probability(model.links, rows)
    features, scores = profile.drift(rows, probability, settings.max_drift)
    calibration = _calibration(model, frame, probability, settings)
    breaches = []
    if drifted := [drift.column for drift in features if drift.breach]:
        breaches.append(f"drift in {listing(drifted, 5)}")
    if scores.breach:
        breaches.append("drift in the probabilities")
    if calibration and calibration.status == "fail":
        breaches.append(f"calibration error {calibration.estimate:.3f}, against a limit of {calibration.limit:.3f}")
    return Health(settings.model_name, version, len(frame), breaches, scores, features, calibration)


def _calibration(model: Model, frame: pd.DataFrame, probability: Floats, settings: Settings) -> Check | None:
    contract, present = model.contract, set(map(normalize_name, frame))
    if normalize_name(contract.target) not in present:
        return None
    labels = known_labels(
        frame[find(frame, [contract.target])[0]], remembered(dialect_of(settings), contract), contract
    )
    if not (known := ~np.isnan(labels)).any():
        return None
    ids = (
        frame[find(frame, [contract.id])[0]][known] if contract.id and normalize_name(contract.id) in present else None
    )
    weights = RowWeights.of(labels[known], settings.prior, None if ids is None else groups_of(checked_id_keys(ids)))
    return calibration_check(labels[known], probability[known], weights, settings.max_calibration_error)
