"""Groups of rows whose outcomes surprise the champion.

Wrong labels teach the challenger and judge it alike, so no comparison of the two models can catch them. Nor can the
data tell them from a real change, so a surprise refuses nothing: it leaves the release to a person.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from churngate.data.dataset import Dataset
from churngate.data.groups import Direction, Surprise
from churngate.data.profile.memory import Memory, row_hashes
from churngate.data.splitting.keys import RowKeys
from churngate.data.splitting.splits import Part
from churngate.findings.residual_tree import worst_branch
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Column

# The log likelihood ratio over which a group is a surprise.
MOST_EVIDENCE = 10.0
_MOST_ROWS, _MOST_NAMED = 20_000, 3
# A group is one that was accepted before, if this share of its rows is in that one.
_OVERLAP = 0.8


def find_surprises(dataset: Dataset, keys: RowKeys, gate: Part, profile: dict[str, Any]) -> tuple[Surprise, ...]:
    """Return the surprises among the rows that are new to the champion with this profile, or else among the gate's.

    The gate's show what has befallen only the newest rows, or the labels of old ones. A champion's own surprises were
    accepted by whoever approved it, and stay so for as long as they last.
    """
    if not (columns := [column for column in dataset.champion_features if column in dataset.rows.values]):
        return ()
    stored = (Surprise.from_dict(one, {c.name: c for c in columns}) for one in profile.get("surprises", ()))
    accepted = [replace(one, is_accepted=True) for one in stored if one]
    order = np.argsort(keys.identity, kind="stable")
    at = order[_is_new(dataset, keys, profile)[order]][:_MOST_ROWS]
    # Too few of a group's rows cannot show that its change is over.
    found = [one for one in accepted if one.holds(dataset.rows.take(at)).sum() < one.rows / 2]
    if dataset.treatment:
        at = at[dataset.treatment.weights[at] > 0]
    newest = gate.left_alone.sample
    for part in [Part.of(dataset, keys, at), newest] if len(at) else [newest]:
        found += _in_rows(part, columns, _expected(part, profile), accepted)
        if not all(one.is_accepted for one in found):
            break
    return tuple(dict.fromkeys(found))


def _is_new(dataset: Dataset, keys: RowKeys, profile: dict[str, Any]) -> Flags:
    if dataset.time and dataset.cutoff is not None:
        return dataset.rows.numbers(dataset.time) > dataset.cutoff
    columns = dataset.champion_features
    if "memory" in profile and all(column in dataset.rows.values for column in columns):
        return Memory.from_dict(profile["memory"]).is_new(row_hashes(dataset, keys, columns))
    return np.zeros(len(dataset.labels), dtype=bool)


def _expected(part: Part, profile: dict[str, Any]) -> Floats:
    """Return the champion's probabilities for its table, which may have been sampled by class."""
    assert part.champion is not None
    if (prior := profile.get("prior")) is None:
        return part.champion.calibrated
    return expit(logit(part.champion.calibrated) + logit(profile["rate"]) - logit(prior))


def _in_rows(part: Part, columns: Sequence[Column], expected: Floats, accepted: list[Surprise]) -> Iterator[Surprise]:
    """Yield the worst group, then the worst among the other rows, and so on."""
    weights = _observations(part)
    for _ in range(_MOST_NAMED + len(accepted)):
        branch = worst_branch(part.rows, columns, part.labels, expected, weights)
        if not branch.evidence > MOST_EVIDENCE:
            return
        inside = np.logical_and.reduce([condition.holds(part.rows) for condition in branch.conditions])
        counts = None if part.counts is None else part.counts[inside]
        observed, predicted = (float(np.average(values[inside], weights=counts)) for values in (part.labels, expected))
        direction = _direction(observed, predicted, part.labels[inside], expected[inside])
        alike = (one for one in accepted if one.direction == direction)
        known = next((one for one in alike if one.holds(part.rows)[inside].mean() >= _OVERLAP), None)
        yield known or Surprise(branch.conditions, direction, int(inside.sum()), observed, predicted, branch.evidence)
        weights = np.where(inside, 0.0, weights)


def _observations(part: Part) -> Floats:
    """Return how much of an independent observation each row is. An id's rows, or copies of a row, share one."""
    groups = np.arange(len(part)) if part.weights.groups is None else part.weights.groups
    shares = 1 / np.bincount(groups)[groups]
    counts = np.ones(len(part)) if part.counts is None else part.counts
    return shares * counts * np.sum(shares * counts) / np.sum(shares * counts**2)


def _direction(observed: float, predicted: float, labels: Floats, expected: Floats) -> Direction:
    runs_backwards = np.mean((labels - observed) * (expected - predicted)) < 0
    if runs_backwards and abs(observed - predicted) < 0.15:
        return "reversed"
    return "more" if observed > predicted else "fewer"
