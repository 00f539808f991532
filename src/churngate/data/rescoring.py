"""Whether a version can score recorded cells as it would have scored the table that they came from."""

import pandas as pd

from churngate.errors import DataError, shorten
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import cells_of
from churngate.model.reading.conversion import CODES, OPAQUE
from churngate.model.reading.input_types import InputType

_NOT_KEPT = {"decimal": "decimals", OPAQUE: "values such as bytes or lists", CODES: "the codes of a `category`"}


def check_rescorable(predictor: Predictor, cells: pd.DataFrame) -> None:
    """Stop where an adopted model, by itself or as an ancestor, takes a column in a form that the ledger has lost."""
    for column in predictor.columns or predictor.for_table(cells, Dialect()).columns:
        if not isinstance(wanted := column.input_type, InputType):
            continue
        lost, recorded = _NOT_KEPT.get(wanted.dtype), cells_of(cells, column.name)
        # A later version read these as dates or fractions, which can be written in many ways.
        is_parsed = recorded.dtype.kind == "M" or (recorded.dtype.kind == "f" and (recorded % 1 > 0).any())
        if is_parsed and InputType(wanted.dtype).kind == "category":
            lost = "it was written"
        if lost:
            raise DataError(
                f'an adopted model takes "{shorten(column.name)}" as {lost}, which the ledger does not keep'
            )
