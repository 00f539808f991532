"""A version of a model with all that is stored beside it, wherever it is kept."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from churngate.errors import DataError, shorten
from churngate.model.chain import Link
from churngate.model.policies.policy import Policy
from churngate.model.predictor import ExternalScores, Predictor
from churngate.model.reading.cells import Dialect, Floats
from churngate.model.reading.columns import Column, Contract, cells_of, examples, read_column
from churngate.model.scoring import Model


@dataclass(frozen=True, repr=False)
class Release:
    """A predictor, and what the next table is compared with. An adopted model has only its predictor and number.

    Where a version's `files_gone`, its policy is not known either, and logged scores stand in for it.
    `caveat` is for whoever scores with it.
    """

    predictor: Predictor
    number: int | None = None
    contract: Contract | None = None
    suite: dict[str, Any] | None = None
    profile: dict[str, Any] | None = None
    fingerprint: str | None = None
    files_gone: bool = False
    caveat: str | None = None

    @property
    def trained_model(self) -> Model | None:
        """The predictor, where churngate trained it."""
        return self.predictor if isinstance(self.predictor, Model) else None

    @property
    def links(self) -> tuple[Link, ...]:
        """The chain that a `hold` model would carry as its ancestors."""
        chain = self.predictor.chain()
        return (replace(chain[0], version=self.number), *chain[1:]) if chain else ()

    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> "Release":
        """Return the version able to read a table that a later one reads by `dialect`."""
        predictor = self.predictor.for_table(frame, dialect)
        contract = predictor.contract if isinstance(predictor, Model) else self.contract
        return replace(self, predictor=predictor, contract=contract)


def logged_scores(name: str, policy: Policy, hint: str = "check --champion-scores") -> Predictor:
    """Return a predictor that reads its probabilities from a column."""

    def scores(frame: pd.DataFrame, dialect: Dialect) -> Floats:
        cells = cells_of(frame, name, hint)
        values: Any = read_column(cells, Column(name, "number").read_by(dialect))
        if (wrong := ~((values >= 0) & (values <= 1))).any():
            raise DataError(
                f'column "{shorten(name)}" must hold a score from 0 to 1 in every row, but {wrong.sum():,} do not: '
                + examples(cells, wrong),
                "leave out the rows that the model never scored",
            )
        return values

    return ExternalScores(scores, policy)
