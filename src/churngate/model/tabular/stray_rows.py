"""Find the notes and subtotals among the rows to score, which would otherwise be scored as cases."""

import re

import numpy as np
import pandas as pd

from ...errors import DataError, shorten
from ..reading.cells import Flags, Indices, canonical_text
from ..reading.columns import cells_of, examples, has_columns
from .names import is_blank

_TOTAL = r"\b(?:sub-?)?totals?\b"
# A few columns, spread over the table, show as well as all of them whether a row is nearly empty.
_COLUMNS = 12


def check_rows(frame: pd.DataFrame, id_name: str | None) -> list[str]:
    """Refuse a row that is nearly empty or says "total", and whose label is unlike any other row's.

    The label is the id or the first cell. Nearly empty rows with an ordinary label are cases, and get a warning.
    """
    if len(frame) < 3:
        return []
    labels = [frame.iloc[:, 0]]
    if id_name and has_columns(frame, [id_name]) and (ids := cells_of(frame, id_name)).name != labels[0].name:
        labels.append(ids)
    sparse = _nearly_empty(frame)
    for cells in labels:
        odd = sparse | _says_total(cells)
        if odd.any() and not odd.all() and (stray := _unlike_the_rest(cells, odd, sparse)).any():
            raise DataError(
                f'column "{shorten(str(cells.name))}" shows {stray.sum():,} of the rows to be notes or totals, not '
                f"cases: {examples(cells.fillna('') if cells.dtype == 'str' else cells, stray)}",
                "remove them; --skip-footer N leaves off the last rows, and --skip-footer 0 scores every row",
            )
    return (
        [f"some rows are nearly empty, and are scored as such: {examples(labels[-1], sparse)}"] if sparse.any() else []
    )


def watched_places(columns: int) -> Indices:
    """Return the places of the columns that `check_rows` looks at, beside the id."""
    return np.unique(np.linspace(0, columns - 1, _COLUMNS).astype(int))


def _nearly_empty(frame: pd.DataFrame) -> Flags:
    """Tell which rows are blank in most of the columns that other rows fill."""
    blanks = [is_blank(frame.iloc[:, at]) for at in watched_places(frame.shape[1])]
    filled = [blank for blank in blanks if blank.sum() <= max(1, len(frame) / 3)]
    return np.sum(filled, axis=0) > len(filled) / 2 if filled else np.zeros(len(frame), dtype=bool)


def _says_total(cells: pd.Series) -> Flags:
    if not _is_text(cells):
        return np.zeros(len(cells), dtype=bool)
    return cells.astype("str").str.contains(_TOTAL, case=False).to_numpy(bool, na_value=False)


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)


def _unlike_the_rest(cells: pd.Series, odd: Flags, sparse: Flags) -> Flags:
    """Tell which odd rows have a shape, as of digits and letters, that no other has; or, if sparse, a new name."""
    texts, others = cells[odd].map(canonical_text), set(map(canonical_text, cells[~odd].unique()))
    shapes = set(map(_shape, others))
    is_category = len(others) <= 20 and (~odd).sum() > 5 * len(others) and not any(map(str.isdigit, others))
    stray = np.zeros(len(cells), dtype=bool)
    stray[odd] = [
        _shape(text) not in shapes if not is_category else text not in others and (is_sparse or _is_only_total(text))
        for text, is_sparse in zip(texts, sparse[odd], strict=True)
    ]
    return stray


def _is_only_total(text: str) -> bool:
    return bool(re.fullmatch(rf"(?i)(grand )?{_TOTAL}:?", text))


def _shape(text: str) -> str:
    """Return a text with each run of letters and digits as 9 if it has a digit, and else as a."""
    return re.sub(r"[^\W_]+", lambda run: "9" if re.search(r"\d", run[0]) else "a", text.lstrip("-"))
