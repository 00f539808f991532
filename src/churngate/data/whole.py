"""A table of which only a sample is held. Whatever needs every row goes through it again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

import pandas as pd

from churngate.model.reading.cells import Flags, Floats

T = TypeVar("T")


class Batches(Protocol):
    """A table that can be gone through, as `tables.scan.Scan` can."""

    def map(self, function: Callable[[pd.DataFrame], T], doing: str) -> Iterator[T]:
        """Yield a function's result for each batch of raw rows."""


@dataclass(frozen=True, repr=False)
class WholeTable:
    """A table of so many `rows`, of which `labelled` can be learnt from; that is an estimate until it is validated.

    `chances` has the chance with which each labelled row of the sample was drawn. The rows that are `even` would have
    been drawn at the lowest chance too, so they are a plain random sample.
    """

    scan: Batches
    rows: int
    labelled: int
    chances: Floats
    even: Flags

    @property
    def weights(self) -> Floats | None:
        """What undoes the uneven chances, with a mean of 1; None where they are even."""
        return None if self.chances.min() == self.chances.max() else 1 / self.chances / (1 / self.chances).mean()
