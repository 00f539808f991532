"""A model that was trained elsewhere. It gets the cells as pandas would give them, not as churngate cleans them."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from ..errors import DataError, SettingsError
from .calibration import Calibration
from .chain import AS_IT_IS, Link, Scorer, score_chain
from .encoder import Encoder, Feature
from .packed import WAY_OUT, Packed
from .policies.policy import Policy
from .predictor import Predictions, Predictor
from .reading.cells import Dialect, Flags, Indices, distinct
from .reading.columns import Column, Kind, find, read_rows
from .reading.numbers import read_numbers

# The texts that `pandas.read_csv` reads as missing.
PANDAS_MARKS = frozenset([
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A", "NA",
    "NULL", "NaN", "None", "n/a", "nan", "null",
])  # fmt: skip
_KINDS: dict[str, Kind] = {
    "double": "number", "float": "number", "long": "number", "integer": "number", "datetime": "date",
}  # fmt: skip
_DTYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime"}
_TRIAL_ROWS = 20


@dataclass(frozen=True, repr=False)
class Foreign(Predictor):
    """Such a model as it is, with no calibration. Without a `rule` it makes its own decisions."""

    estimator: Packed
    rule: Policy | None = None
    dialect: Dialect = field(default_factory=Dialect)
    link: Link | None = None

    @property
    def policy(self) -> Policy:
        return self.rule or Policy()

    def chain(self) -> tuple[Link, ...]:
        return (self.link,) if self.link else ()

    def score(self, frame: pd.DataFrame, whole: int | None = None) -> Predictions:
        chain = self.chain() or self.for_table(frame, self.dialect).chain()
        return score_chain(chain, replace(read_rows(frame, chain[0].columns), whole=whole))

    def with_policy(self, policy: Policy) -> Self:
        link = self.link and replace(self.link, policy=policy, decides_itself=False)
        return replace(self, rule=policy, link=link)

    def with_flags(self, flags: Dialect) -> Self:
        return replace(self, dialect=flags)

    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        scorer = foreign_scorer(self.estimator, frame, dialect)
        return replace(self, link=Link(scorer, self.policy, decides_itself=self.rule is None))


def inputs_of(estimator: Packed) -> dict[str, str | None]:
    """Return the columns that a model takes, which it must name."""
    if not estimator.opened.inputs:
        raise SettingsError(
            "the model does not name its input columns",
            "log it with a signature, or start its pipeline with a step that sets feature_names_in_; "
            "or put its scores in a column, for column:NAME or --champion-scores",
        )
    return estimator.opened.inputs


def own_threshold(estimator: Packed) -> float | None:
    """Return the threshold of a classifier that shows one for its greater label, as scikit-learn's tuned ones do."""
    model = estimator.opened.model
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    found = getattr(model, "best_threshold_", getattr(model, "threshold", None))
    return (
        float(found)
        if isinstance(found, float) and 0 < found < 1 and estimator.positive in estimator.classes[1:]
        else None
    )


def foreign_scorer(estimator: Packed, frame: pd.DataFrame, dialect: Dialect) -> Scorer:
    """Settle on a whole table how each column reaches the model, so that no few of its rows are typed otherwise.

    A signature does not say whether text must be `category`, nor does a model without one say whether "?" among numbers
    was text or missing. So the model is tried on a few rows, first with what `pandas.read_csv` would give.
    """
    inputs = inputs_of(estimator)
    labels = find(frame, inputs, f"a model that was trained elsewhere needs it; {WAY_OUT}")
    # A mark such as -999 is a value to a model that was not told of it.
    dialect = replace(dialect, missing=dialect.missing_words)
    typed = [_feature(name, frame[label], inputs[name], dialect) for name, label in zip(inputs, labels, strict=True)]
    trial = frame.iloc[np.concatenate([np.arange(min(len(frame), _TRIAL_ROWS)), *(odd for _, odd in typed)])]

    def variant(text: str, as_numbers: bool) -> Encoder:
        features = (_as_number(one, dialect) if as_numbers and len(odd) else one for one, odd in typed)
        return Encoder(tuple(replace(one, dtype=text) if one.dtype == "string" else one for one in features), "frame")

    refusals = []
    for encoder in dict.fromkeys(variant(*way) for way in product(("string", "category"), (False, True))):
        scorer = Scorer(AS_IT_IS, encoder, estimator, Calibration())
        try:
            scorer.scores(read_rows(trial, scorer.columns))
        except DataError as error:
            refusals.append(error)
        else:
            return scorer
    raise refusals[0]


def _feature(name: str, cells: pd.Series, dtype: str | None, dialect: Dialect) -> tuple[Feature, Indices]:
    """Return how a column is passed on, and a row that makes it text to pandas if it is numbers to churngate."""
    marks, odd = PANDAS_MARKS, np.empty(0, dtype=np.int64)
    # In a DataFrame, a Parquet file or a database, "NA" is text like any other.
    if cells.index.name != "line" and cells.dtype.kind == "O" and dtype not in _KINDS:
        marks = marks.difference(distinct(cells)[1])
    if dtype is None:
        dtype, is_text = _pandas_dtype(cells, marks)
        if dtype == "string" and not read_numbers(cells, dialect)[1].any():
            odd = np.flatnonzero(is_text)[:1]
        if dialect.has_notation and (len(odd) or dtype == "double"):
            dtype, odd = "double", odd[:0]
    if dtype in _KINDS:
        return Feature(Column(name, _KINDS[dtype], foreign=True).read_by(dialect), dtype=dtype), odd
    column = Column(name, "category", dialect=Dialect(missing=tuple(marks)), foreign=True)
    return Feature(column, dtype="boolean" if dtype == "boolean" else "string"), odd


def _pandas_dtype(cells: pd.Series, marks: frozenset[str]) -> tuple[str, Flags]:
    """Return the type that pandas gives a column, and which of its cells are text."""
    if cells.dtype.kind in _DTYPES:
        return _DTYPES[cells.dtype.kind], np.zeros(len(cells), dtype=bool)
    present = cells.mask(cells.isin(list(marks)))
    numbers = pd.to_numeric(present, errors="coerce")
    is_text = (numbers.isna() & present.notna()).to_numpy()
    if not is_text.any():
        return _DTYPES.get(numbers.dtype.kind, "double"), is_text
    is_boolean = {str(cell).lower() for cell in present.dropna().unique()} <= {"true", "false"}
    return "boolean" if is_boolean else "string", is_text


def _as_number(feature: Feature, dialect: Dialect) -> Feature:
    return Feature(Column(feature.column.name, "number", foreign=True).read_by(dialect), dtype="double")
