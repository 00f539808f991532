"""Signs that the labels of the new rows are swapped, shuffled or not all there yet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.profile.histogram import FEWEST_ROWS
from churngate.data.profile.memory import Memory
from churngate.data.splitting.splits import Part
from churngate.errors import DataError
from churngate.findings.finding import Finding, without_repeats
from churngate.findings.new_rows import NewRows
from churngate.metrics.probabilities import auc_with_error
from churngate.model.reading.columns import Column
from churngate.training.examples import FitSpec
from churngate.training.fits import encode, fit

_FEWEST_OF_A_CLASS = 15
# The AUC that a champion is taken to have had, where that is not known.
_USUAL_AUC = 0.7
_QUICK_TREES = FitSpec("trees", {"max_iter": 40, "max_leaf_nodes": 8, "min_samples_leaf": 20, "l2_regularization": 5.0})


def find_damaged_labels(new: NewRows, _: Settings) -> Iterator[Finding]:
    """Yield each sign of damage to the labels, for the first set of rows that shows it."""
    return without_repeats(
        rows.damage(new.dataset.contract.target, sign, words)
        for rows in new.sets
        if (size := rows.size * _share_left_alone(rows.part)) >= FEWEST_ROWS
        for sign, words in _signs(rows.part.untreated, size, new.dataset, new.memory)
    )


def _share_left_alone(part: Part) -> float:
    return float(np.mean(part.treatment.weights > 0)) if part.treatment else 1.0


def _signs(part: Part, size: float, dataset: Dataset, memory: Memory | None) -> Iterator[tuple[str, str]]:
    assert part.champion is not None
    rate, auc, error = (
        np.average(part.labels, weights=part.counts),
        *auc_with_error(part.labels, part.champion.calibrated, part.weights),
    )
    # With only a few rows of one class, neither an AUC nor its error says anything.
    is_ranked = min(rate, 1 - rate) * size >= _FEWEST_OF_A_CLASS
    if is_ranked and auc + 3 * error < 0.45:
        yield "swapped", f"has labels that look swapped: the champion ranks the rows backwards (AUC {auc:.2f})"
    if memory:
        change = f"{rate:.0%} are positive, against {memory.rate:.0%} before"
        is_mirrored = abs(memory.rate - 0.5) > 0.2 and abs(rate - (1 - memory.rate)) < 0.1
        # Swapping labels changes no other cell. If the champion expects the new rate, it is the rows that differ.
        is_foreseen = (np.average(part.champion.calibrated, weights=part.counts) - memory.rate) * np.sign(
            rate - memory.rate
        ) > 0.15
        if is_mirrored and not (is_foreseen or auc - 2 * error > 0.55):
            yield "swapped", f"has labels that look swapped: {change}"
        if dataset.time and _is_collapsed(rate, memory.rate, size):
            yield "incomplete", f"has labels that look incomplete, which --label-delay is for: {change}"
    earlier = memory.auc if memory else _USUAL_AUC
    is_lost = earlier > 0.55 and auc - 0.5 < (earlier - 0.5) / 2 and auc + 2 * error < earlier
    # After a real change the champion is lost too, but then the rows still have something to teach.
    if is_ranked and is_lost and not _is_learnable(part, dataset.features):
        why = f"the champion's AUC is {auc:.2f}, and no new model does better"
        yield "shuffled", f"has labels that look shuffled: {why}"


def _is_collapsed(rate: float, earlier: float, rows: float) -> bool:
    """Tell whether the rarer class has all but gone, or the other has."""
    rarer, was = (rate, earlier) if earlier <= 0.5 else (1 - rate, 1 - earlier)
    return was * rows >= 30 and (logit(rarer) < logit(was) - np.log(10) or rarer > 0.98)


def _is_learnable(part: Part, features: Sequence[Column]) -> bool:
    """Tell whether a small model, fitted to some of these rows, ranks the others better than chance."""
    try:
        held_out = fit(replace(encode(_QUICK_TREES, part, features), refit=False), None)
    except DataError:
        return True
    auc, error = auc_with_error(part.labels[held_out.rows], held_out.scores, part.weights.where(held_out.rows))
    return not auc - 3 * error < 0.52
