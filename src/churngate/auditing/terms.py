"""What an audit needs to know of each offer: the row's value, the cost and the declared success."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from churngate.errors import DataError, shorten
from churngate.model.policies.kinds import DEFAULT_POLICY
from churngate.model.policies.policy import Amount, Policy
from churngate.model.reading.cells import Dialect, Floats
from churngate.model.reading.columns import Column, cells_of, has_columns, read_rows


@dataclass(frozen=True, repr=False)
class Terms:
    """The audit's `own` amounts, for versions that have none.

    A column is taken from the ledger's cells, which the offer cannot have changed, and else from the outcomes' `table`.
    """

    own: Policy = DEFAULT_POLICY
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    dialect: Dialect = field(default_factory=Dialect)

    def of(self, policy: Policy | None, cells: pd.DataFrame, lines: pd.Series, notes: list[str]) -> pd.DataFrame:
        """Return the terms of rows with these `cells`, whose outcomes are at `lines` of the table. NaN is none."""
        own, served = self.own, policy or DEFAULT_POLICY
        # A success of 1 is the default, and counts as declared only where a version decided by it.
        declared = next((one.success for one in (served, own) if one.success < 1), 1.0 if served.value else np.nan)
        found: dict[str, object] = {"declared": declared}
        for name, theirs, ours in (("value", served.value, own.value), ("cost", served.cost, own.cost)):
            found[name] = self._amounts(amount, cells, lines, notes) if (amount := theirs or ours) else np.nan
            if theirs and ours and _written(theirs).casefold() != _written(ours).casefold():
                notes.append(f"a version's own {name}, {_written(theirs)}, counts in place of {_written(ours)}")
        return pd.DataFrame(found, index=lines.index)

    def _amounts(self, amount: Amount, cells: pd.DataFrame, lines: pd.Series, notes: list[str]) -> Floats:
        if not amount.column:
            return np.full(len(lines), amount.factor)
        if (source := self._source(name := amount.column.name, cells, lines, notes)) is None:
            raise DataError(
                f'neither the ledger nor the outcomes have the column "{shorten(name)}"',
                "add it to the outcomes, or give --value and --offer-cost as numbers",
            )
        column = Column(name, "number").read_by(self.dialect)
        amounts = amount.factor * read_rows(source, [column]).numbers(column)
        if np.isnan(amounts).any():
            notes.append(f'where "{shorten(name)}" is empty, it counts as 0 in the profit')
        return np.nan_to_num(amounts)

    def _source(self, name: str, cells: pd.DataFrame, lines: pd.Series, notes: list[str]) -> pd.DataFrame | None:
        if has_columns(cells, [name]):
            return cells
        if not has_columns(self.table, [name]):
            return None
        notes.append(f'"{shorten(name)}" is read from the outcomes, so it must be as it was before the offer')
        return cells_of(self.table, name).iloc[lines.to_numpy(np.intp)].to_frame()


def _written(amount: Amount) -> str:
    return (
        f"{amount.factor:g}*{shorten(amount.column.name)}".removeprefix("1*") if amount.column else f"{amount.factor:g}"
    )
