"""Test a model that was trained elsewhere, as it is taken in: a row's score must not depend on the rows beside it."""

import numpy as np
import pandas as pd

from ..errors import ChurngateError, DataError
from .packed import UnfitModelError
from .probabilities import Scorer
from .reading.cells import Floats, Indices
from .reading.columns import Column, read_rows

_ROWS, _ALONE = 32, 6
# Sums in single precision differ by less with the size of a batch.
_TOLERANCE = 1e-5
_HINT = (
    "it must learn its encodings, scales and fill values when it is fitted, not from the rows that it is given; "
    "or put its scores in a column, for column:NAME or --champion-scores"
)


def check_rows_are_independent(scorer: Scorer, frame: pd.DataFrame) -> None:
    """Refuse a model that scores some rows otherwise in another order, or alone."""
    sample = frame.iloc[np.unique(np.linspace(0, len(frame) - 1, min(len(frame), _ROWS)).astype(int))]

    def scores(at: Indices) -> Floats:
        return scorer.scores(read_rows(sample.iloc[at], scorer.columns))

    every = np.arange(len(sample))
    together = scores(every)
    # The highest and the lowest scores are the likeliest to move.
    alone = np.argsort(together)[np.unique(np.linspace(0, len(sample) - 1, min(len(sample), _ALONE)).astype(int))]
    for how, at in [("in another order", np.roll(every[::-1], 1)), *(("alone", row[None]) for row in alone)]:
        try:
            again = scores(at)
        except DataError as error:
            raise UnfitModelError(f"rows that score among others fail {how}: {error.message}", _HINT) from error
        if (gaps := np.abs(again - together[at])).max(initial=0) > _TOLERANCE:
            worst = gaps.argmax()
            raise UnfitModelError(
                f"the model scores a row {together[at][worst]:.5f} among others, and {again[worst]:.5f} {how}", _HINT
            )


def check_on_made_up_rows(scorer: Scorer) -> None:
    """Make the same test where there is no table. A model may well refuse such rows, which then prove nothing."""
    frame = pd.DataFrame({column.name: np.resize(_made_up(column), _ROWS) for column in scorer.columns})
    try:
        check_rows_are_independent(scorer, frame)
    except ChurngateError as error:
        if isinstance(error, UnfitModelError):
            raise


def _made_up(column: Column) -> list[str]:
    if levels := getattr(column.input_type, "categories", None):
        return list(levels)
    if column.kind == "date":
        return [f"2020-{month:02}-{2 * month:02}" for month in range(1, 13)]
    return [str(number) for number in range(_ROWS if column.kind == "number" else 2)]
