"""Cells as people write them: missing marks, categories and ids. Numbers and dates have their own files."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]

MISSING_MARKS = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "\\N", "NaN", "nan", "NaT"]
)
# Words that can be a real category, but cannot be a number or a date.
MISSING_UNLESS_CATEGORY = frozenset(["None", "none", "na", "-", "."])
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}

_WHOLE = r"^(-?\d+)\.0+$"
_DECIMAL = re.compile(r"[-+]?\d{1,15}(\.\d+)?", re.ASCII)


@dataclass(frozen=True)
class Dialect:
    """How a table writes its numbers, its dates and its missing values."""

    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", tuple(sorted(set(self.missing))))

    @cached_property
    def marks(self) -> frozenset[str]:
        """Every text that is missing in a column of numbers or dates."""
        return MISSING_MARKS | MISSING_UNLESS_CATEGORY | {mark.strip() for mark in self.missing}

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The marks that, unlike -999, could not be a value in a column of numbers."""
        return tuple(mark for mark in self.missing if not re.fullmatch(r"[-+\d.,eE ]*\d[.,]?", mark.strip()))

    @property
    def has_notation(self) -> bool:
        """Whether it says how numbers are written."""
        return bool(self.decimal or self.thousands)


@dataclass(frozen=True)
class Categories:
    """A column of categories: `codes` index `names`, and -1 is missing."""

    codes: Indices
    names: list[str]

    def __getitem__(self, rows: Indices) -> "Categories":
        return Categories(self.codes[rows], self.names)

    def counts(self) -> Indices:
        """Return how many rows hold each name."""
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def merged(self) -> "Categories":
        """Return them with the spellings of one word, such as Plus and PLUS, under the commonest.

        Names such as a and A, 7 and 07, or xYz and XyZ may be different codes, and stay apart.
        """
        groups: dict[str, list[int]] = {}
        for code, name in enumerate(self.names):
            groups.setdefault(match_key(name), []).append(code)
        if len(groups) == len(self.names):
            return self
        counts, targets = self.counts(), np.arange(len(self.names))
        for codes in groups.values():
            if len(codes) > 1 and all(_is_word(self.names[code]) for code in codes):
                targets[codes] = max(codes, key=lambda code: (counts[code], self.names[code]))
        kept, recoded = np.unique(targets, return_inverse=True)
        return Categories(np.append(recoded, -1).astype(np.int32)[self.codes], [self.names[code] for code in kept])


def _is_word(name: str) -> bool:
    if name in TRUTH or name in TRUTH.values():
        return True
    usual_cases = (name.lower(), name.upper(), name.title(), name.capitalize())
    return len(name) > 2 and name in usual_cases and not any(map(str.isdigit, name))


def normalize_name(name: object) -> str:
    """Return the form in which column names are compared."""
    return unicodedata.normalize("NFC", " ".join(str(name).split())).casefold()


def canonical_text(value: object) -> str:
    """Return one text for a value, whether it arrived as text, an integer, a float or a boolean."""
    if not isinstance(value, str):
        if pd.isna(value) is True:
            return ""
        if isinstance(value, float | np.floating | Decimal) and abs(float(value)) < 1e21 and value == int(value):
            return str(int(value))
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    if text.lower() in TRUTH:
        return text.lower()
    return re.sub(_WHOLE, r"\1", text) if text.endswith("0") else text


def match_key(name: str) -> str:
    """Return a name without what exports change: letter case and width, a final point, 07 for 7, yes for 1."""
    name = unicodedata.normalize("NFKC", name).removesuffix(".")
    if _DECIMAL.fullmatch(name):
        return canonical_text(float(name))
    return TRUTH.get(name.casefold(), name.casefold())


def distinct(cells: pd.Series) -> tuple[Indices, list[Any]]:
    """Return each cell's position among the distinct values, and those values; a null is one of them."""
    # A dictionary is quicker than pandas for the few rows of a request.
    if len(cells) <= 64:
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(cell, len(seen)) for cell in cells.tolist()], dtype=np.int32), list(seen)
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return codes, values.tolist()


def read_categories(cells: pd.Series, dialect: Dialect, *, keeps_na: bool = False) -> Categories:
    """Read a column as categories. With `keeps_na`, the text NA is a category like any other."""
    marks = _category_marks(dialect.missing, keeps_na)
    codes, values = distinct(cells)
    names: dict[str, int] = {}
    recoded = [
        -1 if (name := canonical_text(value)) in marks else names.setdefault(name, len(names)) for value in values
    ]
    return Categories(np.array(recoded, dtype=np.int32)[codes], list(names))


@lru_cache
def _category_marks(missing: tuple[str, ...], keeps_na: bool) -> frozenset[str]:
    return (MISSING_MARKS - {"NA"} if keeps_na else MISSING_MARKS).union(map(canonical_text, missing))


def read_verbatim(cells: pd.Series, marks: Sequence[str]) -> Categories:
    """Read a column as categories that keep their exact text. Only nulls and the `marks` are missing."""
    codes, values = distinct(cells)
    texts = [value if isinstance(value, str) else canonical_text(value) or None for value in values]
    names: dict[str, int] = {}
    recoded = [-1 if text is None or text in marks else names.setdefault(text, len(names)) for text in texts]
    return Categories(np.array(recoded, dtype=np.int32)[codes], list(names))


class Vocabulary:
    """Known names, among which others are looked up. A loose match counts only where it is the only one."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known, self._exact = known, {name: position for position, name in enumerate(known)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        loose: dict[str, int] = {}
        for position, key in enumerate(map(match_key, self._known)):
            loose[key] = -1 if key in loose else position
        return _spelt_in_hex(self._known) | loose

    def position(self, name: str, unknown: int = -1) -> int:
        """Return a name's position among the known ones."""
        at = self._exact[name] if name in self._exact else self._loose.get(match_key(name), -1)
        return unknown if at < 0 else at


def _spelt_in_hex(names: Sequence[str]) -> dict[str, int]:
    """Return the words that all these names spell in hex, which is how formats 1 and 2 learnt unmarked Parquet text."""
    try:
        words = [canonical_text(bytes.fromhex(name).decode()) for name in names]
    except ValueError:
        return {}
    # Codes such as 41 and 42 are hex too, but spell no more than a letter.
    is_text = any(len(word) > 2 for word in words) and all(map(str.isprintable, words))
    return {match_key(word): position for position, word in enumerate(words)} if is_text else {}


def locate(names: Sequence[str], known: Sequence[str]) -> Indices:
    """Return each name's position in `known`, or -1."""
    return np.array(list(map(Vocabulary(known).position, names)), dtype=np.int32)


def as_text(cells: pd.Series) -> Any:
    """Return a column's cells as an Arrow array of text."""
    if isinstance(cells.dtype, pd.StringDtype) or pd.api.types.is_integer_dtype(cells):
        return pc.cast(pa.array(cells), pa.large_string())
    codes, values = distinct(cells)
    return pa.array(
        [value if isinstance(value, str) else canonical_text(value) for value in values], pa.large_string()
    ).take(codes)


def read_ids(cells: pd.Series) -> pd.Series:
    """Return ids as their exact text, without the spaces around it; a missing one is empty."""
    text = pc.fill_null(pc.utf8_trim_whitespace(as_text(cells)), "")
    return pd.Series(pd.array(text, dtype="str"), index=cells.index)


def id_keys(ids: pd.Series) -> pd.Series:
    """Return ids in the form in which they are compared: 7.0 is 7, but 007 is not."""
    return ids.str.replace(_WHOLE, r"\1", regex=True) if ids.str.endswith(".0").any() else ids
