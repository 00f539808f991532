"""Find a column that alone nearly gives the target away."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.errors import shorten
from churngate.findings.finding import Finding
from churngate.model.reading.cells import Floats, Indices, normalize_name
from churngate.model.reading.columns import Column, Rows

# The share of the base rate's Brier score that no honest column or model of the public tables comes near removing.
TOO_GOOD = 0.8
FEWEST_OF_A_CLASS = 10
_SAMPLE = 50_000


def find_leaky_columns(dataset: Dataset, settings: Settings) -> Iterator[Finding]:
    """Stop at each such feature that is new to the model, until the user has dropped or kept it."""
    kept, id_name = set(map(normalize_name, settings.keep)), dataset.contract.id
    new = set(dataset.new_columns)
    columns = [column for column in dataset.features if column in new and normalize_name(column.name) not in kept]
    ids = pd.factorize(dataset.frame[id_name], use_na_sentinel=False)[0] if id_name and columns else None
    for column in columns:
        if reason := _leak_reason(column, dataset.rows, dataset.labels, ids):
            message, remedy = f'column "{shorten(column.name)}" {reason}', f"add {drop_or_keep(column.name)}"
            yield Finding("leak", (column.name,), message, "critical", None, "likely leak", remedy, can_accept=False)


def drop_or_keep(column: str) -> str:
    """Return the two ways to settle a leak."""
    name = shorten(column)
    return f'--drop "{name}" if it is known only after the outcome, or --keep "{name}" if it is known before'


def _leak_reason(column: Column, rows: Rows, labels: Floats, ids: Indices | None) -> str | None:
    """Say how a column nearly gives the target away, if it does. `ids` number the rows' ids, where some recur."""
    if min(labels.sum(), (1 - labels).sum()) < FEWEST_OF_A_CLASS:
        return None
    if len(rows) > _SAMPLE:
        some = np.random.default_rng(0).choice(len(rows), _SAMPLE, replace=False)
        rows, labels = Rows({column: rows.values[column]}, len(rows)).take(some), labels[some]
        ids = None if ids is None else ids[some]
    missing = rows.is_missing(column)
    if _explained(missing.astype(np.int64), labels, ids) > TOO_GOOD:
        return "nearly gives the target by being missing"
    if column.kind == "category":
        explained = _explained(rows.categories(column).codes + 1, labels, ids)
    else:
        explained = _explained_by_number(rows.numbers(column), missing, labels, ids)
    return "nearly gives the target by its values" if explained > TOO_GOOD else None


def _explained_by_number(values: Floats, missing: np.ndarray, labels: Floats, ids: Indices | None) -> float:
    """Bin by each class's own quantiles, so that a rare class gets bins to itself."""
    steps = np.linspace(0, 1, 11)
    edges = [
        np.quantile(part, steps, method="lower")
        for label in (0, 1)
        if len(part := values[~missing & (labels == label)])
    ]
    if not edges:
        return 0.0
    cuts = np.unique(np.concatenate(edges))
    # A value on a cut has a bin of its own, which tells a column of zeros and amounts apart.
    bins = 1 + np.searchsorted(cuts, values, side="left") + np.searchsorted(cuts, values, side="right")
    return _explained(np.where(missing, 0, bins), labels, ids)


def _explained(bins: Indices, labels: Floats, ids: Indices | None) -> float:
    """Return the share of the base rate's Brier score that the bins remove, each row judged by other ids' rows."""
    rate = labels.mean()
    own = np.arange(len(bins)) if ids is None else pd.factorize(ids.astype(np.int64) * (bins.max() + 1) + bins)[0]
    others = np.bincount(bins)[bins] - np.bincount(own)[own]
    positives = np.bincount(bins, labels)[bins] - np.bincount(own, labels)[own]
    guess = np.where(others > 0, positives / np.maximum(others, 1), rate)
    return float(1 - np.mean((labels - guess) ** 2) / max(rate * (1 - rate), 1e-12))
