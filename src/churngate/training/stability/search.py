"""Search the multiplier on the true 0-1 churn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

MULTIPLIERS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 9.0, 19.0, 49.0)


@dataclass(frozen=True, repr=False)
class Trial:
    """One way of meeting the budget. `strength` is its multiplier or its band.

    `loss` is the Brier score by which trials are chosen, on rows that are not the gate's. So many rows `taught` a fit
    that was made for it.
    """

    method: str
    strength: float
    churn: float
    error: float
    brier: float
    within_budget: bool
    model: Any = None
    loss: float = 0.0
    taught: int = 0


def search(
    trial: Callable[[float], Trial], baseline_churn: float, aim: float, rivals: Sequence[Trial] = ()
) -> list[Trial]:
    """Bisect for the smallest multiplier that meets the budget, in at most four fits.

    It stops early at a fit that misses the budget and already has a worse Brier score than a rival
    within it, since a stronger pull would only lose more.
    """
    # A pull that gives the champion a share of the target removes about that share of the flips.
    expected = [baseline_churn / (1 + multiplier) for multiplier in MULTIPLIERS]
    low, high = 0, len(MULTIPLIERS) - 1
    # Neither end of the ladder comes first, or the rest could take four more fits.
    rung = min(max(next((at for at, churn in enumerate(expected) if churn <= aim), high), 1), high - 2)
    to_beat = min((rival.loss for rival in rivals if rival.within_budget), default=float("inf"))
    trials = []
    while low <= high:
        trials.append(tried := trial(MULTIPLIERS[rung]))
        if tried.within_budget:
            high = rung - 1
        elif tried.loss > to_beat:
            break
        else:
            low = rung + 1
        rung = (low + high + tried.within_budget) // 2
    return trials


def least_lean(trial: Callable[[float], Trial], matching: Callable[[], float]) -> Trial:
    """Return a fit as it is or, where that misses the budget and leaning flips less, with the lean.

    Calibrating undoes any pull towards a champion that is itself out of calibration at the threshold. A lean that
    matches their rates of yes takes that part of the churn out, and unlike a search for one it cannot fit noise.
    """
    unshifted = trial(0.0)
    return unshifted if unshifted.within_budget or not (lean := matching()) else best([unshifted, trial(lean)])


def best(trials: Sequence[Trial]) -> Trial:
    """Return the best Brier score within budget, the earlier on a tie; failing that, the least churn."""
    within = [trial for trial in trials if trial.within_budget]
    if within:
        return min(within, key=lambda trial: trial.loss)
    return min(trials, key=lambda trial: (trial.churn, trial.loss))
