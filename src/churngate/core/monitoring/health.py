"""The champion on fresh rows: drift and, where there are labels, calibration."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from churngate.core.data.labels import known_labels
from churngate.core.data.row_marks import read_weights
from churngate.core.gate.checks import Check, calibration_check
from churngate.core.gate.outcomes import band_rates
from churngate.core.metrics.probabilities import list_metrics
from churngate.core.metrics.weights import RowWeights
from churngate.core.monitoring.drift import Drift, Profile
from churngate.core.splitting.keys import checked_ids, groups_of, keys_of_ids
from churngate.core.verdict import to_json_value
from churngate.errors import listing
from churngate.model.reading.cells import Dialect, Flags, Floats, Indices
from churngate.model.reading.columns import Contract, Rows, cells_of, has_columns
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
    bands: list[dict[str, Any]] = field(default_factory=list)
    top: dict[str, float] = field(default_factory=dict)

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
    served = model.score_rows(rows)
    probability = served.probability
    features, scores = Profile.from_dict(profile, model.links[0].scorer.columns).drift(
        rows, probability, options.max_drift
    )
    (labels, counts), calibration = _labels(model.contract, frame, options), None
    if (known := ~np.isnan(labels)).any():
        own = None if counts is None else counts[known]
        weights = RowWeights.of(labels[known], options.prior, _groups(model.contract, frame[known]), own)
        calibration = calibration_check(labels[known], probability[known], weights, options.max_calibration_error)
    bands = band_rates(model.policy, served, labels, RowWeights.of(labels, options.prior, None, counts))
    top = _top(model, rows, served.decision, labels) if model.policy.kind == "list" else {}
    breaches = []
    if drifted := [drift.column for drift in features if drift.breach]:
        breaches.append(f"drift in {listing(drifted, 5)}")
    if scores.breach:
        breaches.append("drift in the probabilities")
    if calibration and calibration.status == "fail":
        breaches.append(f"calibration error {calibration.estimate:.3f}, against a limit of {calibration.limit:.3f}")
    return Health(options.model_name, version, len(frame), breaches, scores, features, calibration, bands, top)


def _labels(contract: Contract, frame: pd.DataFrame, options: MonitorOptions) -> tuple[Floats, Floats | None]:
    """Return the labels, NaN where there is none or the row weighs nothing, and any weights."""
    labels, counts = np.full(len(frame), np.nan), None
    if has_columns(frame, [contract.target]):
        marks = Dialect(missing=contract.dialect.missing + options.missing)
        labels = known_labels(cells_of(frame, contract.target), marks, contract)
    if contract.weight and has_columns(frame, [contract.weight]):
        counts = read_weights(frame, contract.weight, contract.dialect)
        labels = np.where(counts > 0, labels, np.nan)
    return labels, counts


def _groups(contract: Contract, frame: pd.DataFrame) -> Indices | None:
    if not (contract.id and has_columns(frame, [contract.id])):
        return None
    return groups_of(keys_of_ids(checked_ids(cells_of(frame, contract.id))))


def _top(model: Model, rows: Rows, listed: Flags, labels: Floats) -> dict[str, float]:
    """Return the list's size, how many rows a server would mark, and with labels its precision and lift."""
    found = {"size": int(listed.sum()), "by_cutoff": int(model.for_server().score_rows(rows).decision.sum())}
    known = ~np.isnan(labels)
    return found | (list_metrics(labels[known], listed[known], RowWeights.uniform(known.sum())) if known.any() else {})
