"""The rows under the header of a text file or a sheet: skip blank ones, refuse a repeated header or a total."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from ...errors import DataError, pluralize, shorten
from ..reading.cells import normalize_name
from . import limits
from .header import TableOptions
from .names import is_blank
from .preview import MISSING_MARKS

TOTAL = re.compile(
    r"(grand |sub-?)?totals?( general| général)?:?|totals?[: ] ?\(?\d.*|(sum|summe|gesamt|totaal|totale):?"
    r"|\(?\d+ (rows?|records?)( affected| selected)?\)?\.?"
)
# A total is recognised by comparing it with the rows above it in its batch, so a shorter batch joins the one before.
CONTEXT_ROWS = 1_000
FOOTER_ROWS = 3


def data_rows(frames: Iterable[pd.DataFrame], options: TableOptions, notes: list[str]) -> Iterator[pd.DataFrame]:
    """Yield the data rows. A batch is held back until it is known to hold no footer."""
    footer = options.skip_footer or 0
    pending, blanks = pd.DataFrame(), 0
    for frame in frames:
        blank = _rows_where(frame, lambda _, column: is_blank(column))
        blanks += len(blank)
        frame = frame.drop(index=frame.index[blank]) if len(blank) else frame
        _refuse_repeated_header(frame)
        if pending.empty:
            pending = frame
        elif len(frame) <= footer or _is_short(frame, footer):
            pending = pd.concat([pending, frame])
        else:
            yield pending
            pending = frame
    if pending.empty:
        return
    if len(pending) <= footer:
        raise DataError(f"no rows are left after --skip-footer {footer}", "lower --skip-footer")
    if options.skip_footer is None:
        _refuse_total(pending)
    # In a table of one column, a blank row could be a missing value.
    if blanks and pending.shape[1] == 1:
        notes.append(f"skipped {pluralize(blanks, f'blank {pending.index.name}')}")
    if footer:
        notes.append(
            f"left off the last {pluralize(footer, 'row')}, from {pending.index.name} {pending.index[-footer]:,}"
        )
    yield pending.iloc[: len(pending) - footer]


def _is_short(frame: pd.DataFrame, footer: int) -> bool:
    has_few_rows = len(frame) < footer + min(CONTEXT_ROWS, limits.batch_rows(frame.shape[1]) // 2)
    return has_few_rows and 2 * limits.text_bytes(frame) < limits.BATCH_TEXT_BYTES


def _rows_where(frame: pd.DataFrame, test: Callable[[str, pd.Series], np.ndarray]) -> np.ndarray:
    """Return the positions of the rows whose every cell passes; one column usually rules out all."""
    positions = np.arange(len(frame))
    for name in frame:
        column = frame[name] if len(positions) == len(frame) else frame[name].iloc[positions]
        positions = positions[test(name, column)]
        if not len(positions):
            break
    return positions


def _refuse_repeated_header(frame: pd.DataFrame) -> None:
    def is_name(name: str, column: pd.Series) -> np.ndarray:
        # Files that were joined end to end each bring their byte-order mark.
        return (column.astype("str").str.strip(' \t"\ufeff').str.lower() == name.lower()).to_numpy(bool)

    named = [name for number, name in enumerate(frame, 1) if name != f"unnamed_{number}"]
    if named and len(found := _rows_where(frame[named], is_name)):
        raise DataError(
            f"{frame.index.name} {frame.index[found[0]]:,} repeats the header",
            "remove it; if several exports were joined, keep only the first one's header",
        )


def _refuse_total(frame: pd.DataFrame) -> None:
    for from_end in range(min(FOOTER_ROWS, len(frame) - 1), 0, -1):
        row, above = frame.iloc[-from_end], frame.iloc[:-from_end]
        if sign := _total_label(row, above) or _total_amount(row, above):
            raise DataError(
                f"{frame.index.name} {row.name:,} looks like a total, not data: {sign}",
                f"leave it out with --skip-footer {from_end}, or keep it with --skip-footer 0",
            )


def _total_label(row: pd.Series, above: pd.DataFrame) -> str | None:
    """Find a word such as Total. Past the first cell of a row with no blank, it is a category like any other."""
    for name, cell in (row if is_blank(row).any() else row.iloc[:1]).items():
        if isinstance(cell, str) and TOTAL.fullmatch(normalize_name(cell)) and not (above[name] == cell).any():
            return f'it says "{shorten(cell.strip())}"'
    return None


def _total_amount(row: pd.Series, above: pd.DataFrame) -> str | None:
    """Find a total with no label: a blank cell in an otherwise full column, and a number that sums a column."""
    if all(is_blank(above[name]).any() for name in row.index[is_blank(row)]):
        return None
    numbers = pd.to_numeric(row.astype("str"), errors="coerce")
    # A few small numbers add up to the next by chance. A row that shares a word with those above it is one of them.
    words = (name for name, cell in row.items() if isinstance(cell, str) and cell.strip()[:1].isalpha())
    if any(normalize_name(row[name]) not in MISSING_MARKS and (above[name] == row[name]).any() for name in words):
        return None
    for name, figure in numbers.items():
        if figure > 0:
            figures = pd.to_numeric(above[name].astype("str"), errors="coerce").astype(float)
            # Only the last batch is in memory, so in a long table it is enough that the number exceeds its sum.
            exceeds = len(above) >= CONTEXT_ROWS - FOOTER_ROWS and figure > figures.abs().sum()
            if (figures > 0).sum() > 2 and (exceeds or math.isclose(figure, figures.sum(), rel_tol=1e-6)):
                return f'its "{shorten(name)}" is as much as the rows above it together'
    return None
