"""What decisions come to in each segment. `run`, `gate`, `monitor` and `audit` all get their figures here."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from churngate.data.segments import Segmented
from churngate.gating.checks.calibration import calibration_by_segment
from churngate.gating.segments import Burden, Members, Segment, by_column, members_of
from churngate.metrics.bounds import ALPHA, lower_share, upper_share
from churngate.metrics.intervals import Estimate, Interval, lowest_ratio
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats, Indices

# Flips fall on a segment where it has so many times the others' share of them, and more than chance explains.
_CONCENTRATED = 1.5


@dataclass(frozen=True, repr=False)
class Decided:
    """Every row's decision. `flips` is 1 or 0, and NaN where there is no earlier version to differ from."""

    weights: RowWeights
    yes: Flags
    held: Flags
    flips: Floats | None = None


@dataclass(frozen=True, repr=False)
class Labelled:
    """The rows, `at` some places among all, whose labels show the risk if left alone, and what they are judged on."""

    at: Indices
    weights: RowWeights
    labels: Floats
    probability: Floats
    yes: Flags


def measure_segments(
    segmented: Segmented, decided: Decided, labelled: Labelled | None, limit: float | None = None
) -> tuple[Segment, ...]:
    """Return each segment's figures. `limit` is the user's on K."""
    members = members_of(segmented, decided.weights)
    found = {
        (one.column, one.value): segment
        for own in by_column(members).values()
        for one, segment in zip(own, _decisions(own, decided, ALPHA / len(members)), strict=True)
    }
    if not labelled:
        return tuple(found.values())
    weights, labels, yes = labelled.weights, labelled.labels, labelled.yes
    known = members_of({name: values[labelled.at] for name, values in segmented.items()}, weights, labels)
    has_errors = _has_both_decisions(decided, labelled)
    calibrations = calibration_by_segment(labels, labelled.probability, weights, known, limit)
    for one, calibration in zip(known, calibrations, strict=True):
        found[one.column, one.value] = replace(
            found[one.column, one.value],
            labelled_rows=int(one.chosen.sum()),
            caveat=one.caveat,
            calibration=calibration,
            predicted_rate=weights.where(one.chosen).mean(labelled.probability[one.chosen]),
            positive_rate=_share(labels, weights, one.chosen),
            false_positive_rate=_share(yes, weights, one.chosen & (labels == 0)) if has_errors else None,
            false_negative_rate=_share(~yes, weights, one.chosen & (labels == 1)) if has_errors else None,
        )
    return tuple(found.values())


def _decisions(members: Sequence[Members], decided: Decided, alpha: float) -> list[Segment]:
    """Return the figures that need no labels, for the segments of one column."""
    weights, everyone = decided.weights, np.logical_or.reduce([one.chosen for one in members])
    shares = [_interval(decided.yes, weights, one.chosen) for one in members]
    compared = [share.estimate for share, one in zip(shares, members, strict=True) if one.is_compared]
    return [
        Segment(
            column=one.column,
            value=one.value,
            rows=int(one.chosen.sum()),
            caveat=one.caveat,
            is_compared=one.is_compared,
            yes_rate=share,
            yes_ratio=share.estimate / (max(compared) or np.nan),
            no_ratio=(1 - share.estimate) / (1 - min(compared) or np.nan),
            flips=None if decided.flips is None else _burden(decided.flips, weights, one.chosen, everyone, alpha),
            held=_burden(decided.held.astype(float), weights, one.chosen, everyone, alpha),
        )
        for one, share in zip(members, shares, strict=True)
    ]


def _burden(events: Floats, weights: RowWeights, chosen: Flags, everyone: Flags, alpha: float) -> Burden | None:
    """Compare a segment's share of some events with that of the other rows. An event that is NaN is not known."""
    own, others = (rows & ~np.isnan(events) for rows in (chosen, everyone & ~chosen))
    if not (found := _share(events, weights, own)):
        return None
    if not others.any():
        return Burden(**asdict(found), others=np.nan, is_concentrated=False)
    mine, theirs = found.estimate, min(weights.where(others).mean(events[others]), 1.0)
    below = mine - lower_share(mine, weights.where(own).independent_rows(events[own]), alpha)
    above = upper_share(theirs, weights.where(others).independent_rows(events[others]), alpha) - theirs
    is_more = mine >= _CONCENTRATED * theirs and lowest_ratio(mine, below, theirs, above) > 1
    return Burden(**asdict(found), others=theirs, is_concentrated=bool(is_more))


def _has_both_decisions(decided: Decided, labelled: Labelled) -> bool:
    """Tell whether the labelled rows hold at least half of their due of yeses, and of noes.

    A declined loan has no outcome, and an offer's says nothing. Without such rows no yes would ever seem wrong.
    """
    due = decided.weights.mean(decided.yes)
    # Their weights restore a control group's share, but a prior moves it, so either count will do.
    return any(
        share >= due / 2 and 1 - share >= (1 - due) / 2 - 1e-9
        for share in (labelled.weights.mean(labelled.yes), labelled.yes.mean())
    )


def _share(events: Flags | Floats, weights: RowWeights, chosen: Flags) -> Interval | None:
    return _interval(events, weights, chosen) if chosen.any() else None


def _interval(events: Flags | Floats, weights: RowWeights, chosen: Flags) -> Interval:
    ids = np.arange(chosen.sum()) if weights.groups is None else weights.groups[chosen]
    return Estimate.share(events[chosen].astype(float), weights.values[chosen], ids).interval
