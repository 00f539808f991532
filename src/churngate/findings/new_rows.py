"""Validate the rows that the champion never saw, by themselves.

Broken data makes the champion look bad and a model trained on it look good, so the gate's checks cannot catch it. Among
the old rows it is diluted, so neither can the suite.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from churngate.data.dataset import Dataset
from churngate.data.profile.histogram import FEWEST_ROWS
from churngate.data.profile.memory import Memory, row_hashes
from churngate.data.profile.profile import Profile
from churngate.data.splitting.keys import Keys, RowKeys, groups_of
from churngate.data.splitting.splits import Part
from churngate.data.splitting.timeline import split_by_time
from churngate.data.validation import Finding
from churngate.errors import DataError, shorten
from churngate.findings.damaged_columns import damaged_columns
from churngate.metrics.probabilities import auc_with_error
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Indices, normalize_name
from churngate.model.reading.columns import Column
from churngate.training.examples import FitSpec
from churngate.training.fits import encode, fit

_MOST_ROWS = 20_000
_FEWEST_OF_A_CLASS = 15
# The AUC that a champion is taken to have had, where that is not known.
_USUAL_AUC = 0.7
_QUICK_TREES = FitSpec("trees", {"max_iter": 40, "max_leaf_nodes": 8, "min_samples_leaf": 20, "l2_regularization": 5.0})


def rows_to_examine(dataset: Dataset, keys: RowKeys, memory: Memory | None) -> dict[str, Indices]:
    """Return the sets of rows in which to look for damage, each under the words for it, and at most 20,000 of each."""
    everything = np.ones(len(dataset.labels), dtype=bool)
    sets: dict[str, Flags] = {}
    if dataset.time:
        times = dataset.rows.numbers(dataset.time)
        sets["newest rows"] = split_by_time(times, dataset.cutoff)[1]
        if dataset.cutoff is not None:
            sets = {"new rows": times > dataset.cutoff} | (sets if times.max() > dataset.cutoff else {})
    columns = dataset.champion_links[0].scorer.columns if dataset.champion_links else ()
    if memory and columns and all(column in dataset.rows.values for column in columns):
        sets["new or changed rows"] = memory.is_new(row_hashes(dataset, keys, columns))
    order, found = np.argsort(keys.identity, kind="stable"), dict[str, Indices]()
    for name, chosen in (sets | {"rows": everything}).items():
        at = order[chosen[order]][:_MOST_ROWS]
        if len(at) and not any(np.array_equal(at, other) for other in found.values()):
            found["rows" if chosen.all() else name] = at
    return found


def find_damage(
    dataset: Dataset,
    keys: RowKeys,
    sets: dict[str, Indices],
    profile: Profile | None,
    memory: Memory | None,
    accept: Sequence[str],
) -> list[Finding]:
    """Return a finding for each way in which a column, or the target, is grossly damaged in one of the sets."""
    used = {normalize_name(column.name) for column in dataset.features}
    histograms = [
        histogram
        for histogram in (profile.features if profile else ())
        if normalize_name(histogram.column.name) in used and histogram.column in dataset.rows.values
    ]
    findings: dict[str, Finding] = {}
    all_ids = len(pd.unique(keys.unit))

    def add(rows: str, column: str, sign: str, words: str) -> None:
        found = Finding("critical", column, f'in {rows}, column "{shorten(column)}" {words}', sign)
        findings.setdefault(found.name, found.given(accept))

    for name, at in sets.items():
        labels, counts = dataset.labels[at], None if dataset.counts is None else dataset.counts[at]
        weights = RowWeights.of(labels, None, groups_of(keys.unit[at]), counts)
        part = Part(dataset.frame, at, dataset.rows.take(at), labels, weights, dataset.champion)
        size, rows = _independent_rows(keys.unit[at], all_ids), f"{len(at):,} {name}"
        for found in damaged_columns(histograms, part.rows, size):
            add(rows, *found)
        # A broken column misleads the champion too, and then the labels are not to blame.
        for sign, words in _label_signs(part, size, dataset, memory) if size >= FEWEST_ROWS else ():
            if all(finding.severity != "critical" for finding in findings.values()):
                add(rows, dataset.contract.target, sign, words)
    return list(findings.values())


def _independent_rows(ids: Keys, all_ids: int) -> float:
    """Return how many independent rows some rows are worth.

    An id's rows may be all alike, so a few ids are a small sample. But the more of the table's ids they are, the less
    luck there is in which ones they are.

    >>> _independent_rows(np.arange(5).repeat(100), 1000), _independent_rows(np.arange(5).repeat(100), 5)
    (5.0, 500.0)
    """
    counts = np.unique(ids, return_counts=True)[1]
    variance = (1 - len(counts) / all_ids) * np.sum((counts / len(ids)) ** 2)
    return round(float(1 / max(variance, 1 / len(ids))), 1)


def _label_signs(part: Part, size: float, dataset: Dataset, memory: Memory | None) -> Iterator[tuple[str, str]]:
    assert part.champion is not None
    rate, auc, error = part.labels.mean(), *auc_with_error(part.labels, part.champion.calibrated, part.weights)
    # With only a few rows of one class, neither an AUC nor its error says anything.
    is_ranked = min(rate, 1 - rate) * size >= _FEWEST_OF_A_CLASS
    if is_ranked and auc + 3 * error < 0.45:
        yield "swapped", f"has labels that look swapped: the champion ranks the rows backwards (AUC {auc:.2f})"
    if memory:
        change = f"{rate:.0%} are positive, against {memory.rate:.0%} before"
        is_mirrored = abs(memory.rate - 0.5) > 0.2 and abs(rate - (1 - memory.rate)) < 0.1
        # Swapping labels changes no other cell. If the champion expects the new rate, it is the rows that differ.
        is_foreseen = (part.champion.calibrated.mean() - memory.rate) * np.sign(rate - memory.rate) > 0.15
        if is_mirrored and not (is_foreseen or auc - 2 * error > 0.55):
            yield "swapped", f"has labels that look swapped: {change}"
        if dataset.time and _is_collapsed(rate, memory.rate, size):
            yield "incomplete", f"has labels that look incomplete, which --label-delay is for: {change}"
    earlier = memory.auc if memory else _USUAL_AUC
    is_lost = earlier > 0.55 and auc - 0.5 < (earlier - 0.5) / 2 and auc + 2 * error < earlier
    # After a real change the champion is lost too, but then the rows still have something to teach.
    if is_ranked and is_lost and not _is_learnable(part, dataset.features):
        yield (
            "shuffled",
            f"has labels that look shuffled: the champion's AUC is {auc:.2f}, and no new model does better",
        )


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
