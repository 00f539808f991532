"""How a challenger that was trained elsewhere reads today's table."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from churngate.errors import DataError, SettingsError, shorten
from churngate.model.foreign import foreign_scorer
from churngate.model.packed import Packed
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Dialect, normalize_name
from churngate.model.reading.columns import find


def score_columns(challenger: Packed | None, frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the challenger's column, where it is only a column of scores."""
    names = challenger.opened.inputs if challenger and challenger.storage == "column" else ()
    return tuple(find(frame, names, "check the name after column:"))


def challenger_scorer(challenger: Packed, frame: pd.DataFrame, dialect: Dialect, target: str, positive: str) -> Scorer:
    """Return the challenger as a scorer of the table's positive label, not yet calibrated."""
    scorer = foreign_scorer(replace(challenger, positive=positive), frame, dialect)
    if normalize_name(target) in (normalize_name(column.name) for column in scorer.columns):
        raise DataError(f'the challenger reads the target, "{shorten(target)}"', "log it without that column")
    return scorer


def refuse_shared_scores(challenger: Scorer, champion: Sequence[Scorer]) -> None:
    """Stop where the champion is made from the same column of scores: they would be compared with themselves."""
    if (name := scores_read(challenger)) and name in map(scores_read, champion):
        raise SettingsError(
            f'the champion reads the column "{shorten(name)}" too, so a change in it would not count as churn',
            "keep the champion's scores in that column, and give the challenger's another name",
        )


def scores_read(scorer: Scorer) -> str | None:
    """Return the normalized name of the column that a scorer is, where it is only a column of scores."""
    is_column = scorer.estimator.storage == "column"
    return normalize_name(scorer.columns[0].name) if is_column else None
