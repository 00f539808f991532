"""A predictor: whatever turns a raw table into probabilities and decisions.

The gate, `predict` and the server know a version through this class alone, so they cannot disagree about it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .cells import Dialect, Flags, Floats
from .columns import Rows, read_rows
from .policy import Policy


@dataclass(frozen=True, repr=False)
class Predictions:
    """A probability and a decision for each row.

    A `held` row has another decision than its `calibrated` probability gives; where the policy pins, its `probability`
    is moved to agree. `raw` is the score before any calibration.
    """

    probability: Floats
    decision: Flags
    held: Flags
    calibrated: Floats
    raw: Floats
    money: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, policy: Policy, calibrated: Floats, rows: Rows | None = None, decision: Flags | None = None) -> Self:
        """Return what a policy makes of probabilities, or what it serves with decisions that are already made."""
        own = policy.decide(calibrated, rows)
        decision = own if decision is None else decision
        held = decision != own
        return cls(policy.served(calibrated, rows, decision, held), decision, held, calibrated, calibrated)

    def to_frame(self, index: pd.Index) -> pd.DataFrame:
        """Return the columns that a user gets."""
        columns = {"probability": self.probability, "decision": self.decision.astype(np.int64), **self.money}
        columns["held"] = self.held.astype(np.int64)
        return pd.DataFrame(columns, index=index)


class Predictor(ABC):
    """A version with its own rules for reading cells and its own policy."""

    @property
    @abstractmethod
    def policy(self) -> Policy:
        """The rule behind its decisions."""

    @abstractmethod
    def score(self, frame: pd.DataFrame) -> Predictions:
        """Score a raw table: one row out for each row in, in order."""

    @abstractmethod
    def with_flags(self, flags: Dialect) -> Self:
        """Return it as told how a file is written, by flags such as `predict --decimal ,`."""

    @abstractmethod
    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        """Return it able to read a table that a later version reads by `dialect`, and otherwise as it is served."""

    def chain(self) -> tuple[Any, ...]:
        """Return the links that another model would carry to hold this one's decisions; none where it cannot."""
        return ()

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

    def score(self, frame: pd.DataFrame) -> Predictions:
        return Predictions.of(self.rule, self.scores(frame, self.dialect), read_rows(frame, self.rule.columns))

    def with_flags(self, flags: Dialect) -> Self:
        return replace(self, dialect=flags)

    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        return replace(self, dialect=replace(dialect, missing=dialect.missing_words))
