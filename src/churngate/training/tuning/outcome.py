"""What came of tuning, as values for the verdict and for MLflow."""

from dataclasses import dataclass, field
from typing import Any, Literal

from churngate.errors import shorten


@dataclass(frozen=True)
class Tuning:
    """The `hyperparameters` of one kind of `model` that a search has set, and how they came to be used.

    The best trial's `gain` over the first and its `standard_error` are shares of the first one's Brier score, on so
    many `rows` that did not choose it. They are None where no trial beat the first.
    """

    model: str
    outcome: Literal["changed", "kept", "too_few_rows", "inherited", "own_search"]
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    trials: int = 0
    gain: float | None = None
    standard_error: float | None = None
    rows: int | None = None

    @property
    def sentence(self) -> str:
        """What was chosen, and why."""
        values = ", ".join(f"{key}={value}" for key, value in self.hyperparameters.items())
        if self.outcome == "own_search":
            return f"the search in {shorten(self.model)} chose {shorten(values, 400)}"
        if self.outcome == "inherited":
            return f"{self.model} keeps the champion's tuned settings: {values}"
        if self.outcome == "changed":
            return f"{self.model} takes the best of {self.trials} trials: {values}. It {self._evidence}"
        kept = f"{self.model} keeps its settings" + (f" ({values})" if values else "")
        if self.outcome == "too_few_rows":
            return f"{kept}: the training rows are too few, or too close in time, to compare others on"
        if self.gain is None:
            return f"{kept}, which were the best of {self.trials} trials"
        return f"{kept}, since new ones must win by a standard error. The best of {self.trials} trials {self._evidence}"

    @property
    def _evidence(self) -> str:
        assert self.gain is not None
        return (
            f"{'lowers' if self.gain >= 0 else 'raises'} a single fit's Brier score by {abs(self.gain):.2%}, with a "
            f"standard error of {self.standard_error:.2%}, on {self.rows:,} training rows that did not choose it"
        )


@dataclass(frozen=True)
class Trial:
    """The values that were tried, and their Brier score on the rows that choose. A pruned trial has none."""

    hyperparameters: dict[str, Any]
    brier: float | None


@dataclass(frozen=True, repr=False)
class Search:
    """A search's outcome, and its trials in order. The first is of the settings that it started from."""

    tuning: Tuning
    trials: tuple[Trial, ...] = ()
