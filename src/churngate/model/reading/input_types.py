"""The type in which a model that was trained elsewhere takes a column."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, pandas_dtype

from .cells import Dialect, distinct, read_verbatim
from .columns import Column, Given, Kind, parse_column
from .conversion import CODES, NUMBER, OPAQUE, PANDAS_MARKS, TEXTS, convert, is_boolean, is_text
from .numbers import read_numbers
from .typed import typed_cells, without_mask

_OBJECTS = {"boolean": "bool", "integer": "int64", "floating": "float64", "decimal": "decimal", "date": "date"}


@dataclass(frozen=True)
class InputType:
    """What text becomes. A column that has a type already is handed over as it is, if the model can take it so.

    `dtype` is pandas' name, or one of those in `conversion.py`. With `categories` the column is a `category` of that
    type, and they are its levels as text. `kept` are the marks, such as NA, that are values in this column.
    The `origin` is the `table` on which the model was taken in, the `model`'s own word, or a signature that MLflow
    has `enforced` on every call.
    """

    dtype: str
    origin: Literal["table", "model", "enforced"] = "table"
    categories: tuple[str, ...] | None = None
    ordered: bool = False
    kept: tuple[str, ...] = ()

    @classmethod
    def of(cls, cells: pd.Series) -> Self:
        """Describe a column that has a type."""
        if isinstance(dtype := cells.dtype, pd.CategoricalDtype):
            levels = cls.of(pd.Series(dtype.categories))
            names = tuple(map(str, dtype.categories))
            return levels if levels.dtype == OPAQUE else replace(levels, categories=names, ordered=bool(dtype.ordered))
        kept = PANDAS_MARKS.intersection(distinct(cells)[1]) if is_text(cells) else ()
        return cls(_name_of(cells), kept=tuple(sorted(kept)))

    @classmethod
    def of_text(cls, cells: pd.Series, dialect: Dialect) -> Self:
        """Return the type that `pandas.read_csv` gives a column, when told of the table's notation and marks."""
        present = cells.mask(cells.isin([*PANDAS_MARKS, *dialect.missing]))
        if is_boolean(present):
            return cls("bool")
        numbers = pd.to_numeric(present, errors="coerce")
        if (numbers.isna() == present.isna()).all():
            return cls(numbers.dtype.name if numbers.dtype.kind in "iu" else "float64")
        return cls("float64" if dialect.has_notation and not read_numbers(present, dialect)[1].any() else "str")

    @property
    def kind(self) -> Kind:
        """What the column is to churngate's own profile and reports."""
        content = _content(self.dtype)
        if self.categories is not None or self.dtype.startswith("bool"):
            return "category"
        return "number" if content in ("number", "decimal") else "date" if content in ("time", "date") else "category"

    def settled_on(self, typed: pd.Series) -> Self:
        """Return a model's own word on a column, with what a typed table adds: a zone, a width or the categories."""
        own = replace(self.of(typed), origin=self.origin)
        if self.origin != "enforced" and (
            own.categories is not None or (self._takes(typed) and own.kind != "category")
        ):
            return own
        return replace(self, kept=tuple(sorted({*self.kept, *own.kept})))

    def read(self, cells: pd.Series, column: Column) -> Given:
        """Return a column of a table as the model is given it."""
        typed = typed_cells(cells)
        marks = PANDAS_MARKS.difference(self.kept) if typed is None or self.dtype not in TEXTS else frozenset()
        if typed is None or not self._takes(typed):
            typed = convert(cells, self.dtype, column, marks)
            if self.categories is not None:
                typed = self._as_category(typed, column)
        read = read_verbatim(cells, tuple(marks)) if column.kind == "category" else parse_column(cells, column)[0]
        return Given(typed.reset_index(drop=True), read)

    def _takes(self, typed: pd.Series) -> bool:
        is_category = isinstance(typed.dtype, pd.CategoricalDtype)
        if self.categories is not None:
            # Some models go by the codes, so other levels are not the same type.
            return is_category and tuple(map(str, typed.cat.categories)) == self.categories
        if self.origin != "model" or is_category:
            return self.origin != "enforced"
        has, wants = _content(_name_of(typed)), _content(self.dtype)
        return self.dtype != CODES and (has == wants or None in (has, wants))

    def _as_category(self, values: pd.Series, column: Column) -> pd.Series:
        """Give each known level its code, whichever rows are here. Unseen ones come after them."""
        names = pd.Series(self.categories, dtype="str")
        levels = pd.Index(convert(names, self.dtype, replace(column, dialect=Dialect()), frozenset()))
        present = values.notna().to_numpy()
        if len(unseen := values[present & ~values.isin(levels)].unique()):
            levels = levels.append(pd.Index(unseen))
        codes = np.full(len(values), -1)
        codes[present] = levels.get_indexer(values[present])
        return pd.Series(pd.Categorical.from_codes(codes, levels, self.ordered))


def settle(declared: InputType | None, cells: pd.Series, dialect: Dialect) -> InputType:
    """Fix a column's type from what the model says of it, if anything, and from a whole table."""
    typed = typed_cells(cells)
    if typed is None and cells.dtype != object and not is_text(cells):
        typed = without_mask(cells)
    if typed is None:
        return declared or InputType.of_text(cells, dialect)
    return declared.settled_on(typed) if declared else InputType.of(typed)


def _name_of(cells: pd.Series) -> str:
    """Name a column's type, or the nearest one that text can be read as."""
    dtype: Any = cells.dtype
    if is_text(cells):
        # An encoder tells None from NaN.
        has_none = dtype == np.object_ and any(cell is None for cell in cells[cells.isna()])
        return "object" if has_none else "string" if getattr(dtype, "na_value", None) is pd.NA else "str"
    if isinstance(dtype, pd.SparseDtype):
        return _name_of(cells.sparse.to_dense())
    if isinstance(dtype, pd.ArrowDtype):
        return _name_of(cells.array.__arrow_array__().to_pandas())
    if dtype == np.object_:
        found = infer_dtype(cells)
        if (
            found in ("datetime", "timedelta", "period", "interval")
            and (inner := cells.infer_objects()).dtype != object
        ):
            return _name_of(inner)
        return "str" if found == "empty" else _OBJECTS.get(found, OPAQUE)
    try:
        return OPAQUE if dtype.kind in "cSV" else str(pandas_dtype(str(dtype)))
    except TypeError:
        # A zone that has no name.
        return OPAQUE


def _content(dtype: str) -> str | None:
    """Say which of the sorts that stand for each other in exports a type is, if it is one."""
    if dtype in TEXTS:
        return "text"
    if dtype in (NUMBER, "decimal", "date"):
        return dtype
    if dtype in (OPAQUE, CODES):
        return None
    return {"b": NUMBER, "i": NUMBER, "u": NUMBER, "f": NUMBER, "M": "time"}.get(pandas_dtype(dtype).kind)
