"""A predictor: whatever turns a raw table into probabilities and decisions.

The gate, `predict` and the server know a version through this class alone, so they cannot disagree about it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .policies.policy import Actions, Policy
from .probabilities import Scorer
from .reading.cells import Dialect, Flags, Floats, Indices
from .reading.columns import Column, Rows, read_rows


@dataclass(frozen=True, repr=False)
class Predictions:
    """A probability and a decision for each row.

    `action` is what the policy does with the row, one of so many `levels`, and `decision` is its yes or no. A `held`
    row has another action than its `calibrated` probability gives; where the policy pins, its `probability` is moved
    to agree. `raw` is the score before any calibration.
    """

    probability: Floats
    decision: Flags
    held: Flags
    calibrated: Floats
    raw: Floats
    action: Actions
    levels: int = 2
    money: dict[str, Floats] = field(default_factory=dict)
    outputs: Callable[[], dict[str, Any]] = dict

    @classmethod
    def of(cls, policy: Policy, calibrated: Floats, rows: Rows | None = None, action: Actions | None = None) -> Self:
        """Return what a policy makes of probabilities, or what it serves with actions that are already chosen."""
        own = policy.decide(calibrated, rows)
        action = own if action is None else action
        held, decision = action != own, policy.is_yes(action)
        outputs = partial(policy.outputs, calibrated, rows, action)
        served = policy.served(calibrated, rows, decision, held)
        return cls(served, decision, held, calibrated, calibrated, action, policy.levels, outputs=outputs)

    def take(self, at: Indices) -> "Predictions":
        """Return some of the rows' probabilities and decisions."""
        arrays = {name: values[at] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, money={}, outputs=dict, **arrays)  # type: ignore[arg-type]

    def differs_from(self, other: "Predictions") -> Flags:
        """Tell which rows flip. Actions of different kinds can be compared only by their yes or no."""
        flips = self.decision != other.decision
        return flips | (self.action != other.action) if self.levels == other.levels else flips

    def is_above(self, other: "Predictions") -> Flags:
        """Tell which rows flip to a yes, or to a higher band."""
        return self.action > other.action if self.levels == other.levels else self.decision > other.decision

    def to_frame(self, index: pd.Index) -> pd.DataFrame:
        """Return the columns that a user gets."""
        columns = {"probability": self.probability, "decision": self.decision.astype(np.int64), **self.money}
        return pd.DataFrame(columns | {"held": self.held.astype(np.int64)} | self.outputs(), index=index)


class Predictor(ABC):
    """A version with its own rules for reading cells and its own policy."""

    @property
    @abstractmethod
    def policy(self) -> Policy:
        """The rule behind its decisions."""

    @abstractmethod
    def score(self, frame: pd.DataFrame, whole: int | None = None, counts: Floats | None = None) -> Predictions:
        """Score a raw table: one row out for each row in, in order. `Rows` explains `whole` and `counts`."""

    @abstractmethod
    def with_policy(self, policy: Policy) -> Self:
        """Return it with the same probabilities, decided by another policy."""

    @abstractmethod
    def with_flags(self, flags: Dialect) -> Self:
        """Return it as told how a file is written, by flags such as `predict --decimal ,`."""

    @abstractmethod
    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        """Return it able to read a table that a later version reads by `dialect`, and otherwise as it is served."""

    def chain(self) -> tuple[Any, ...]:
        """Return the links that another model would carry to hold this one's decisions; none where it cannot."""
        return ()

    @property
    def scorers(self) -> list[Scorer]:
        """Its own scorer and then those of any ancestors."""
        return [link.scorer for link in self.chain()]

    @property
    def scorer(self) -> Scorer | None:
        """What gives its probabilities; None where they cannot be worked out for other rows."""
        return next(iter(self.scorers), None)

    @property
    def columns(self) -> list[Column]:
        """Every column that its scorer and its policy read, and those of any ancestors."""
        return list(dict.fromkeys(column for link in self.chain() for column in link.columns))

    @property
    def holds(self) -> bool:
        """Whether it holds some decisions of earlier versions."""
        return len(self.chain()) > 1

    @property
    def decides_itself(self) -> bool:
        """Whether it is an adopted model that decides by a rule of its own, and not by its policy."""
        return any(link.decides_itself for link in self.chain()[:1])

    def for_server(self) -> Self:
        """Return it as it decides each row by itself."""
        return self

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Score a raw table into the columns that a user gets."""
        return self.score(frame).to_frame(frame.index)


@dataclass(frozen=True, repr=False)
class ExternalScores(Predictor):
    """Scores that are in the table, such as a champion's logged ones."""

    scores: Callable[[pd.DataFrame, Dialect], Floats]
    rule: Policy
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def policy(self) -> Policy:
        return self.rule

    def score(self, frame: pd.DataFrame, whole: int | None = None, counts: Floats | None = None) -> Predictions:
        rows = replace(read_rows(frame, self.rule.columns), whole=whole, counts=counts)
        return Predictions.of(self.rule, self.scores(frame, self.dialect), rows)

    def with_policy(self, policy: Policy) -> Self:
        return replace(self, rule=policy)

    def with_flags(self, flags: Dialect) -> Self:
        return replace(self, dialect=flags)

    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        return replace(self, dialect=replace(dialect, missing=dialect.missing_words))
