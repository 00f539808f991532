"""What the rows that a model serves may look like, if nothing has changed.

That need not be the table. Weights and a prior say that it stands for other rows; in time order the next rows resemble
the newest ones; and a population is the very rows to be scored. A version stores each of these that it has.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from churngate.data.dataset import Dataset
from churngate.data.profile.histogram import FEWEST_ROWS, Histogram
from churngate.data.splitting.keys import RowKeys
from churngate.data.splitting.splits import Part, Splits
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Column, Rows
from churngate.model.scoring import Model

SCORE = Column("probability", "number")
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Reference:
    """The histograms of some `rows`: "table", "newest" or "population", which may be `weighted` by the weight column.

    A model is surer of rows that it has learnt from, so `scores` may have one histogram of those and one of others.
    They are of calibrated probabilities, which holding a decision does not move.
    """

    rows: str
    weighted: bool
    features: list[Histogram]
    scores: list[Histogram]

    @classmethod
    def from_dict(cls, stored: dict[str, Any], columns: Mapping[str, Column]) -> "Reference":
        """Rebuild what `as_stored` returned."""
        features = [Histogram.from_dict(item, columns[item["column"]["name"]]) for item in stored["features"]]
        scores = [Histogram.from_dict(item, SCORE) for item in stored["scores"]]
        return cls(stored["rows"], stored["weighted"], features, scores)


def score_rows(probability: Floats) -> Rows:
    """Return probabilities as the one column of some rows."""
    return Rows({SCORE: probability}, len(probability))


def references_of(
    dataset: Dataset, keys: RowKeys, splits: Splits, model: Model, on_gate: Floats, prior: float | None
) -> list[Reference]:
    """Describe the rows. `on_gate` has the raw scores of the gate's sample, by an estimator that has not seen it."""
    gate, scorer, found = splits.gate.sample, model.scorer, []
    # In time order that estimator is the rehearsal's. Its raw scores are like the model's, but its calibrator is not.
    unseen = score_rows(scorer.calibrate(on_gate))
    for name, part in _parts(dataset, keys, splits):
        probability = scorer.probability(part.rows)
        # Rows that come without the weight column may be those that the table stands for, or more like its own.
        for weighted in (False,) if part.counts is None else (True, False):
            weights = _weights(part, prior, weighted=weighted)
            features = [Histogram.of(column, part.rows, weights) for column in scorer.columns]
            scores = [Histogram.of(SCORE, score_rows(probability), weights)]
            if name != "population" and len(gate) >= FEWEST_ROWS:
                scores.append(Histogram.of(SCORE, unseen, _weights(gate, prior, weighted=weighted)))
            found.append(Reference(name, weighted, features, scores))
    return found


def _parts(dataset: Dataset, keys: RowKeys, splits: Splits) -> Iterator[tuple[str, Part]]:
    yield "table", Part.of(dataset, keys, np.argsort(keys.identity, kind="stable")[:_MOST_ROWS])
    if splits.in_time and len(splits.gate) >= FEWEST_ROWS:
        yield "newest", splits.gate.take(np.arange(min(len(splits.gate), _MOST_ROWS)))
    if (population := splits.population) and len(population) >= FEWEST_ROWS:
        # A population is in the order of its file, so its first rows are no fair sample.
        yield "population", population.take(np.random.default_rng(0).permutation(len(population))[:_MOST_ROWS])


def _weights(part: Part, prior: float | None, *, weighted: bool) -> RowWeights:
    return RowWeights.of(part.labels, prior, part.weights.groups, part.counts if weighted else None)
