"""Divide a dataset into its three splits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from churngate.core.data.dataset import Dataset
from churngate.core.metrics.probabilities import auc_with_error
from churngate.core.metrics.weights import RowWeights
from churngate.core.splitting.keys import Keys, RowKeys, groups_of, uniform
from churngate.errors import DataError, shorten
from churngate.model.cells import Floats, Indices
from churngate.model.columns import Rows
from churngate.model.predictor import Predictions, Predictor

SPLITS = ("train", "calibration", "gate")
TRAIN_END, CALIBRATION_END = 0.6, 0.8
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True, repr=False)
class Part:
    """The rows of `table` at some `positions`. Those of a population have no labels."""

    table: pd.DataFrame
    positions: Indices
    rows: Rows
    labels: Floats
    weights: RowWeights
    champion_predictor: Predictor | None

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def frame(self) -> pd.DataFrame:
        """The rows as the table has them."""
        return self.table.iloc[self.positions]

    @cached_property
    def champion(self) -> Predictions | None:
        """What the champion serves for these rows."""
        return self.champion_predictor.score(self.frame) if self.champion_predictor else None

    @cached_property
    def sample(self) -> "Part":
        """At most 50,000 of the rows. A split is in order of hash, so its first rows are a random sample."""
        return self if len(self) <= _SAMPLE_ROWS else self.take(np.arange(_SAMPLE_ROWS))

    def take(self, at: Indices) -> "Part":
        """Return some of the rows."""
        return replace(
            self,
            positions=self.positions[at],
            rows=self.rows.take(at),
            labels=self.labels[at],
            weights=self.weights.where(at),
        )


@dataclass(frozen=True, repr=False)
class Splits:
    """The three splits, and the two parts of a population: one to tune on, one to certify on."""

    train: Part
    calibration: Part
    gate: Part
    population: tuple[Part, Part] | None = None


def divide(dataset: Dataset, keys: RowKeys, prior: float | None) -> Splits:
    """Split the rows, and order each split by hash so that the order of the file makes no difference."""
    assigned = split_by_time(dataset.rows.numbers(dataset.time)) if dataset.time else split_by_key(keys.unit)
    order = np.argsort(keys.identity, kind="stable")
    parts = []
    for number, name in enumerate(SPLITS):
        positions = order[assigned[order] == number]
        labels = dataset.labels[positions]
        _require_rows(name, labels, dataset)
        weights = RowWeights.of(labels, prior, groups_of(keys.unit[positions]))
        parts.append(Part(dataset.frame, positions, dataset.rows.take(positions), labels, weights, dataset.champion))
    return Splits(parts[0], parts[1], parts[2])


def split_by_key(keys: Keys) -> Indices:
    """Return each row's split: 0 to train, 1 to calibrate, 2 to gate."""
    return np.searchsorted([TRAIN_END, CALIBRATION_END], uniform(keys), side="right")


def split_by_time(times: Floats) -> Indices:
    """Split into oldest, next and newest, as near to 60/20/20 as equal times allow."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 3:
        return np.searchsorted(moments, times)
    before = np.cumsum(counts)[:-1] / len(times)
    second = 1 + int(np.argmin(np.abs(before[1:] - CALIBRATION_END)))
    first = int(np.argmin(np.abs(before[:second] - TRAIN_END)))
    return np.searchsorted(moments[[first, second]], times, side="left")


def refuse_swapped_labels(part: Part, target: str) -> None:
    """Stop where the champion ranks the rows backwards. With balanced classes, no rate would show that."""
    if part.champion is None:
        return
    auc, error = auc_with_error(part.labels, part.champion.probability, part.weights)
    if auc + 3 * error < 0.45:
        raise DataError(
            f'the labels in "{shorten(target)}" look swapped: the champion ranks the rows backwards (AUC {auc:.2f})',
            "correct the export or --positive; if the labels are right, add --redraft",
        )


def _require_rows(name: str, labels: Floats, dataset: Dataset) -> None:
    positives, negatives = int(labels.sum()), int((1 - labels).sum())
    if len(labels) >= 2 and (name == "gate" or min(positives, negatives) >= 2):
        return
    hint = "each split needs at least two rows of each class, and a few hundred rows to prove anything: add rows"
    if dataset.time:
        hint += "; --time needs both classes in each period, and at least three different times"
    elif len(dataset.labels) >= 200:
        hint += "; rows with the same id, or with no --id the same values, stay in one split"
    raise DataError(
        f"too few rows: of {len(dataset.labels):,}, the {name} split gets "
        f"{positives:,} positive and {negatives:,} negative",
        hint,
    )
