"""Signs, in a trained model, of a leak that no column shows alone. They prove nothing, so they only warn."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from churngate.data.leaks import FEWEST_OF_A_CLASS, TOO_GOOD
from churngate.data.splitting.splits import Part
from churngate.explaining.attribution import reliance
from churngate.model.chain import Scorer
from churngate.model.reading.cells import normalize_name

# A model leans on a column whose reliance is this many times the champion's, and higher by this share of the reliance
# that a copy of the labels would have.
_TIMES, _RISE = 3.0, 0.25
_MOST_NAMED, _NAMED_SHARE, _COMPARED_ROWS = 3, 0.25, 2_000


@dataclass(frozen=True)
class TooGood:
    """A model that removes the share `explained` of the base rate's Brier score, and what it relies on most."""

    columns: tuple[str, ...]
    explained: float


@dataclass(frozen=True)
class Leaning:
    """A column on which a model relies far more than its champion did."""

    column: str
    reliance: float
    champion_reliance: float


def too_good(scorer: Scorer, brier: float, gate: Part, accepted: Collection[str]) -> TooGood | None:
    """Return the sign, unless the column that the model relies on most is among the `accepted` normalized names."""
    if not _has_both_classes(gate) or (explained := 1 - brier / _base_brier(gate)) <= TOO_GOOD:
        return None
    relied = reliance(scorer, gate.rows)
    names = sorted(relied, key=lambda name: -relied[name])[:_MOST_NAMED]
    if normalize_name(names[0]) in accepted:
        return None
    return TooGood(tuple(name for name in names if relied[name] >= _NAMED_SHARE * relied[names[0]]), explained)


def leanings(scorer: Scorer, champion: Scorer, gate: Part, accepted: Collection[str]) -> list[Leaning]:
    """Return the columns that the model has come to lean on, the heaviest first, but none that is `accepted`."""
    # Shuffling a copy of the labels changes it in a share 2 p (1 - p) of the rows.
    rise = _RISE * 2 * _base_brier(gate)
    some = gate.rows.take(np.arange(min(len(gate), _COMPARED_ROWS)))
    # Reliance compares two sets of scores, so it differs by at most about twice what the models do. Most are too alike.
    if not _has_both_classes(gate) or 2 * np.abs(scorer.probability(some) - champion.probability(some)).mean() < rise:
        return []
    before = {normalize_name(name): value for name, value in reliance(champion, gate.rows).items()}
    if scorer.kind != champion.kind:
        # Another kind of model spreads its reliance differently over related columns, so only a new column tells.
        accepted = {*accepted, *before}
    found = [
        Leaning(name, now, earlier)
        for name, now in reliance(scorer, gate.rows).items()
        if now >= max(_TIMES * (earlier := before.get(normalize_name(name), 0.0)), earlier + rise)
        and normalize_name(name) not in accepted
    ]
    return sorted(found, key=lambda leaning: -leaning.reliance)[:_MOST_NAMED]


def _base_brier(gate: Part) -> float:
    rate = gate.weights.mean(gate.labels)
    return rate * (1 - rate)


def _has_both_classes(gate: Part) -> bool:
    return bool(min(gate.labels.sum(), (1 - gate.labels).sum()) >= FEWEST_OF_A_CLASS)
