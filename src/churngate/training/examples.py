"""What an estimator is fitted to, and by which settings."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from churngate.model.encoder import Encoder
from churngate.model.packed import Packed
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.model.reading.columns import Column, Rows


@dataclass(frozen=True)
class FitSpec:
    """The settings of one kind of model and of its calibrator. A user's own kind has an unfitted `estimator`.

    `frame_changes` say how that estimator's DataFrame differs from the usual one, once trial fits have shown it.
    `monotone` has 1 or -1 for each constrained column, by its normalised name.
    """

    kind: str
    hyperparameters: dict[str, Any]
    seed: int = 0
    calibration: str = "auto"
    prior: float | None = None
    bayes_edges: int = 15
    estimator: Packed | None = None
    frame_changes: tuple[str, ...] | None = None
    monotone: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class DeferredMatrix:
    """A dense matrix whose rows are encoded when they are taken. `given` is as for `Encoder.matrix`.

    Each fit needs its own copy of the rows that it learns from, so one of all the rows would double the memory.
    """

    encoder: Encoder
    rows: Rows
    given: dict[Column, Floats]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.encoder.width

    @property
    def size(self) -> int:
        return len(self.rows) * self.encoder.width

    def __getitem__(self, rows: Indices | slice) -> Floats:
        at = np.arange(len(self.rows))[rows]
        return self.encoder.matrix(self.rows.view(at), {column: rates[at] for column, rates in self.given.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        """Go to a worker as the matrix itself, without the table's other rows and columns."""
        return np.asarray, (self[:],)


@dataclass(frozen=True, repr=False)
class Examples:
    """Encoded rows, a target between 0 and 1 for each, and their weights if they are not all 1.

    `labels` are the true ones, where the target is not. `categorical` lists the matrix's columns that hold codes.
    `directions` has 1, -1 or 0 for each of its columns, where any is constrained.
    A user's estimator also has the rows' `times` and `groups`, where there are any.
    """

    matrix: Any
    target: Floats
    weights: Floats | None = None
    labels: Floats | None = None
    categorical: tuple[int, ...] = ()
    times: Floats | None = None
    groups: Indices | None = None
    directions: tuple[int, ...] = ()

    def take(self, rows: Indices) -> "Examples":
        """Return some of the rows."""
        weights, labels, times = (None if one is None else one[rows] for one in (self.weights, self.labels, self.times))
        groups = None if self.groups is None else self.groups[rows]
        matrix, target = take_rows(self.matrix, rows), self.target[rows]
        return replace(self, matrix=matrix, target=target, weights=weights, labels=labels, times=times, groups=groups)

    def encoded(self) -> "Examples":
        """Return them with a matrix that an estimator can take."""
        return replace(self, matrix=self.matrix[:]) if isinstance(self.matrix, DeferredMatrix) else self

    @property
    def is_soft(self) -> Flags:
        """Which targets are neither 0 nor 1."""
        return (self.target > 0) & (self.target < 1)

    @property
    def true_labels(self) -> Indices:
        """Each row's label, as an integer."""
        return (self.target if self.labels is None else self.labels).astype(np.int64)

    def as_labels(self) -> tuple[Any, Indices, Floats | None]:
        """Return a classifier's X, y and weights. A row with a soft target counts once for each class, by its share."""
        soft, labels = np.flatnonzero(self.is_soft), (self.target > 0).astype(np.int64)
        if not len(soft):
            return self.matrix, labels, self.weights
        rows = np.concatenate([np.arange(len(labels)), soft])
        shares = np.concatenate([np.where(labels, self.target, 1.0), 1 - self.target[soft]])
        weights = shares if self.weights is None else shares * self.weights[rows]
        # In time order, a row's second copy stays beside its first.
        order = np.arange(len(rows)) if self.times is None else np.argsort(rows, kind="stable")
        return take_rows(self.matrix, rows[order]), np.append(labels, np.zeros_like(soft))[order], weights[order]


def take_rows(matrix: Any, rows: Indices) -> Any:
    """Return some rows of a DataFrame, an array, a sparse matrix or a list."""
    if hasattr(matrix, "iloc"):
        return matrix.iloc[rows].reset_index(drop=True)
    if hasattr(matrix, "take") and not isinstance(matrix, np.ndarray):
        return matrix.take(rows)
    return matrix[rows] if hasattr(matrix, "shape") else [matrix[row] for row in rows]
