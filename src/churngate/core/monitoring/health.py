"""The champion on fresh rows: drift and, where there are labels, calibration."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from churngate.core.data.labels import known_labels
from churngate.core.data.row_marks import read_weights
from churngate.core.gate.checks import Check, calibration_check
from churngate.core.metrics.weights import RowWeights
from churngate.core.monitoring.drift import Drift, Profile
from churngate.core.splitting.keys import checked_ids, groups_of, keys_of_ids
from churngate.core.verdict import to_json_value
from churngate.errors import listing
from churngate.model.cells import Dialect, Floats
from churngate.model.columns import Contract, cells_of, has_columns
from churngate.model.scoring import Model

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
        return {"format": FORMAT, "outcome": "breach" if self.breaches else "healthy"} | to_json_value(asdict(self))


@dataclass(frozen=True, kw_only=True)
class MonitorOptions:
    """The settings of `monitor`."""

    model_name: str
    max_drift: float
    max_calibration_error: float | None
    prior: float | None
    missing: tuple[str, ...]


def examine(
    model: Model, profile: dict[str, Any], frame: pd.DataFrame, options: MonitorOptions, version: int
) -> Health:
    """Check a version against fresh rows."""
    rows = model.read(frame)
    probability = model.score_rows(rows).probability
    features, scores = Profile.from_dict(profile, model.links[0].scorer.columns).drift(
        rows, probability, options.max_drift
    )
    calibration = _calibration(model.contract, frame, probability, options)
    breaches = []
    if drifted := [drift.column for drift in features if drift.breach]:
        breaches.append(f"drift in {listing(drifted, 5)}")
    if scores.breach:
        breaches.append("drift in the probabilities")
    if calibration and calibration.status == "fail":
        breaches.append(f"calibration error {calibration.estimate:.3f}, against a limit of {calibration.limit:.3f}")
    return Health(options.model_name, version, len(frame), breaches, scores, features, calibration)


def _calibration(contract: Contract, frame: pd.DataFrame, probability: Floats, options: MonitorOptions) -> Check | None:
    if not has_columns(frame, [contract.target]):
        return None
    marks = Dialect(missing=contract.dialect.missing + options.missing)
    labels = known_labels(cells_of(frame, contract.target), marks, contract)
    counts = None
    if contract.weight and has_columns(frame, [contract.weight]):
        counts = read_weights(frame, contract.weight, contract.dialect)
        labels = np.where(counts > 0, labels, np.nan)
    if not (known := ~np.isnan(labels)).any():
        return None
    groups = None
    if contract.id and has_columns(frame, [contract.id]):
        groups = groups_of(keys_of_ids(checked_ids(cells_of(frame, contract.id)[known])))
    weights = RowWeights.of(labels[known], options.prior, groups, None if counts is None else counts[known])
    return calibration_check(labels[known], probability[known], weights, options.max_calibration_error)
