"""Settle, for each column of dates, whether 01/02/2024 has the day or the month first."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from churngate.errors import shorten
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column, cells_of
from churngate.model.reading.dates import OrderShown, order_shown

_WORDS = {"dmy": "day first", "mdy": "month first"}


@dataclass(frozen=True)
class DateOrders:
    """Each column's order, by its normalised name, and the `usual` one, for a column that is not listed.

    `assumed` has a warning for each column whose order the user should check.
    """

    by_name: dict[str, str | None]
    usual: str | None
    assumed: dict[str, str]

    def of(self, column: Column) -> str | None:
        return self.by_name.get(normalize_name(column.name), self.usual)


def date_orders(frame: pd.DataFrame, columns: Sequence[Column], flag: str | None, remembered: str | None) -> DateOrders:
    """Return the orders of these columns, of which the champion's come with the order that it learnt.

    A day past the 12th proves a column's order. Without one, it is the flag's, else the champion's for that column.
    Failing those it is borrowed, with a warning: from columns that are written alike, else from the champion's table.
    """
    shown = {column: order_shown(cells_of(frame, column.name)) for column in columns}
    proven = {found.order for found in shown.values() if found.order}
    usual = flag or (remembered if not proven else min(proven) if len(proven) == 1 else None)
    # A flag that no column has a use for is a mistake, which reading by it will show.
    flag_is_used = any(found.separator and found.order in (None, flag) for found in shown.values())
    by_name, assumed = {}, {}
    for column, found in shown.items():
        name = shorten(column.name)
        if not found.separator:
            order = flag or column.dialect.date_order or usual
        elif flag and found.order not in (None, flag) and flag_is_used:
            order = found.order
            assumed[column.name] = (
                f'column "{name}" has days past the 12th, so it is read {_WORDS[order]} despite --date-order'
            )
        elif not (order := flag or found.order or column.dialect.date_order):
            order, source = _borrowed(found, shown, remembered)
            if order:
                assumed[column.name] = (
                    f'in column "{name}", day and month could be swapped; it is read {_WORDS[order]}, like {source}. '
                    "If that is wrong, set --date-order"
                )
        by_name[normalize_name(column.name)] = order
    return DateOrders(by_name, usual, assumed)


def _borrowed(own: OrderShown, shown: dict[Column, OrderShown], remembered: str | None) -> tuple[str | None, str]:
    alike = {found.order: column for column, found in shown.items() if found.order and found.separator == own.separator}
    if len(alike) == 1:
        order, column = alike.popitem()
        return order, f'"{shorten(column.name)}"'
    return None if any(found.order for found in shown.values()) else remembered, "the champion's dates"
