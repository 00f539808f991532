"""Weighting by age: how much less an older row should count, chosen by how well that would have done before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.stats import rankdata

from churngate.data.splitting.splits import Part
from churngate.errors import DataError
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Floats, Indices
from churngate.model.reading.columns import Column
from churngate.training.examples import FitSpec
from churngate.training.fits import SubmitFit, encode
from churngate.training.own import UnweightedModelError

# The half-lives that are tried beside none, as shares of the training rows.
_SHARES = (1 / 4, 1 / 12)
_SHORTEST = 250
_PERIODS = 3
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.1, 0.25
_FEWEST_ROWS = 100
_SLIGHT_LOSS = 0.1


def age_weights(times: Floats | None, half_life: float | None) -> Floats | None:
    """Return weights that halve with each `half_life` newer rows, and add up to their effective number of rows.

    Age is counted in rows, so that neither a stray date nor a quiet season decides how much is left to learn from.

    >>> weights = age_weights(np.array([1.0, 2.0, 3.0]), 1)
    >>> (weights / weights.max()).tolist()
    [0.25, 0.5, 1.0]
    """
    if times is None or half_life is None:
        return None
    ages = rankdata(-times)
    weights = np.maximum(0.5 ** ((ages - ages.min()) / half_life), 1e-4)
    return weights * weights.sum() / (weights**2).sum()


def last_periods(times: Floats, share: float, delay: float) -> Iterator[tuple[Indices, Indices]]:
    """Yield the rows before each of the last three periods, and those in it. A period has about a `share` of the rows.

    The label `delay` is left out before each period. Outcomes that overlap with its own would favour the newest rows.
    """
    length = np.clip(share, _SHORTEST_PERIOD, _LONGEST_PERIOD)
    edges = np.quantile(times, 1 - length * np.arange(_PERIODS, 0, -1), method="higher")
    for start, end in pairwise(np.append(np.unique(edges), np.inf)):
        before = np.flatnonzero((times < start) & (times <= start - delay))
        period = np.flatnonzero((times >= start) & (times < end))
        if min(len(before), len(period)) >= _FEWEST_ROWS:
            yield before, period


def choose_half_life(
    spec: FitSpec, train: Part, horizon: int, features: Sequence[Column], submit: SubmitFit, delay: float
) -> int | None:
    """Return the half-life, in rows, with which earlier models would best have predicted the period after them.

    Each period is about `horizon` rows long, since what helps over a few rows may harm over more. A shorter half-life
    is taken only where it beats the longer ones by a standard error, and clearly loses in no period: what helps only
    at times is following a season.
    """
    part = train.sample
    if part.times is None:
        return None
    shares = [None, *(share for share in _SHARES if share * len(part) >= _SHORTEST)]
    trials = []
    for before, period in last_periods(part.times, horizon / len(train), delay) if len(shares) > 1 else ():
        past, encoded = part.take(before), []
        try:
            for share in shares:
                encoded.append(encode(spec, past, features, age_weights(past.times, share and share * len(past))))
                # The types that a user's estimator takes are found once.
                spec = encoded[-1].spec
        except DataError:
            continue
        # A fit without one fold is enough to compare half-lives by.
        fits = [submit(replace(data, held_out=data.held_out[:1], refit=False), None) for data in encoded]
        trials.append((part.take(period), fits))
    if not trials:
        return None
    try:
        losses = [[_losses(period, fit().scorer) for fit in fits] for period, fits in trials]
    except UnweightedModelError:
        return None
    chosen = 0
    for shorter in range(1, len(shares)):
        gains = [loss[chosen] - loss[shorter] for loss in losses]
        # Before a sudden change, forgetting costs a little. That must not outweigh all that it gains afterwards.
        slight = _SLIGHT_LOSS * max(gain.mean() for gain in gains)
        if _is_shown(np.concatenate(gains)) and not any(_is_shown(-gain) and -gain.mean() > slight for gain in gains):
            chosen = shorter
    return None if (share := shares[chosen]) is None else round(share * len(train))


def _losses(period: Part, scorer: Scorer) -> Floats:
    losses = (period.labels - scorer.scores(period.rows)) ** 2
    return losses if period.counts is None else losses * period.counts


def _is_shown(gains: Floats) -> bool:
    """Tell whether the rows' mean gain is more than a standard error."""
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
