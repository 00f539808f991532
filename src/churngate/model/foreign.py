"""A model that was trained elsewhere. It gets the cells as it would outside, not as churngate cleans them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from ..errors import DataError, SettingsError, listing
from .background import Background, background_of
from .calibration import Calibration
from .chain import Link, score_chain
from .declared import declared_types
from .encoder import Encoder, Feature
from .old_formats.untyped import scorer_as_adopted
from .opening import names_are_rewritten, without_spaces
from .packed import WAY_OUT, Packed, ScoringError
from .policies.kinds import DEFAULT_POLICY
from .policies.policy import Policy
from .predictor import Predictions, Predictor
from .probabilities import AS_IT_IS, Scorer
from .reading.cells import Dialect, Floats, normalize_name
from .reading.columns import Column, find, read_rows
from .reading.conversion import NUMBER, TYPED_HINT
from .reading.input_types import InputType, settle
from .reading.typed import typed_cells
from .trial import check_on_made_up_rows, check_rows_are_independent

# A model's columns in its own order, each with its type, or None where nothing has said it.
Inputs = Mapping[str, InputType | None]


@dataclass(frozen=True, repr=False)
class Foreign(Predictor):
    """Such a model as it is, with no calibration. Without a `rule` it makes its own decisions.

    `inputs` and any `background` are from its adoption. Any other model is taken in on the table that it is given.
    """

    estimator: Packed
    rule: Policy | None = None
    dialect: Dialect = field(default_factory=Dialect)
    link: Link | None = None
    inputs: Inputs | None = None
    background: Background = ()

    @property
    def policy(self) -> Policy:
        return self.rule or DEFAULT_POLICY

    def chain(self) -> tuple[Link, ...]:
        return (self.link,) if self.link else ()

    def score(self, frame: pd.DataFrame, whole: int | None = None, counts: Floats | None = None) -> Predictions:
        chain = self.chain() or self.for_table(frame, self.dialect).chain()
        with _naming_text_columns(chain[0].scorer, frame):
            return score_chain(chain, replace(read_rows(frame, chain[0].columns), whole=whole, counts=counts))

    def with_policy(self, policy: Policy) -> Self:
        link = self.link and replace(self.link, policy=policy, decides_itself=False)
        return replace(self, rule=policy, link=link)

    def with_flags(self, flags: Dialect) -> Self:
        return replace(self, dialect=flags)

    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        if not self.estimator.by_name:
            scorer = scorer_as_adopted(self.estimator, frame, dialect)
        elif self.inputs is None:
            scorer = foreign_scorer(self.estimator, frame, dialect)
        else:
            inputs = _settled(self.estimator, self.inputs, frame, dialect, are_fixed=True)
            scorer = _scorer(self.estimator, _features(inputs, dialect))
        link = Link(scorer, self.policy, decides_itself=self.rule is None, background=self.background)
        return replace(self, link=link)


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


def take_in(estimator: Packed, frame: pd.DataFrame | None, dialect: Dialect) -> Inputs:
    """Fix the type of each of a model's columns, from its own word and any table, and test it."""
    inputs_of(estimator)
    inputs: Inputs = declared_types(estimator.opened)
    if frame is None:
        assumed = {name: found or InputType(NUMBER) for name, found in inputs.items()}
        check_on_made_up_rows(_scorer(estimator, _features(assumed, dialect)))
        return inputs
    inputs = _settled(estimator, inputs, frame, dialect, are_fixed=False)
    with _naming_text_columns(scorer := _scorer(estimator, _features(inputs, dialect)), frame):
        check_rows_are_independent(scorer, frame)
    return inputs


def background_in(frame: pd.DataFrame, inputs: Inputs, dialect: Dialect) -> Background:
    """Summarise the table on which a model was taken in. One with a cell that cannot be read gives nothing."""
    columns = [feature.column for feature in _features(inputs, dialect)]
    try:
        return background_of(columns, read_rows(frame, columns))
    except DataError:
        return ()


def foreign_scorer(estimator: Packed, frame: pd.DataFrame, dialect: Dialect) -> Scorer:
    """Take a model in on a whole table, so that no few of its rows are typed otherwise."""
    if estimator.storage != "column":
        return _scorer(estimator, _features(take_in(estimator, frame, dialect), dialect))
    scores = Column(next(iter(inputs_of(estimator))), "number", foreign=True)
    return _scorer(estimator, (Feature(scores.read_by(replace(dialect, missing=dialect.missing_words))),))


def _scorer(estimator: Packed, features: tuple[Feature, ...]) -> Scorer:
    return Scorer(AS_IT_IS, Encoder(features, "frame"), estimator, Calibration())


def _features(inputs: Inputs, dialect: Dialect) -> tuple[Feature, ...]:
    # A mark such as -999 is a value to a model that was not told of it.
    dialect = replace(dialect, missing=dialect.missing_words)
    return tuple(
        Feature(Column(name, found.kind, foreign=True, input_type=found).read_by(dialect))
        for name, found in inputs.items()
        if found
    )


def _settled(estimator: Packed, inputs: Inputs, frame: pd.DataFrame, dialect: Dialect, *, are_fixed: bool) -> Inputs:
    """Return the inputs with a type for each. Where those that it has `are_fixed`, the table does not add to them."""
    names = [_spelt_as_in(frame, name) for name in inputs] if names_are_rewritten(estimator.opened) else list(inputs)
    labels = find(frame, names, f"a model that was trained elsewhere needs it; {WAY_OUT}")
    dialect = replace(dialect, missing=dialect.missing_words)
    return {
        name: found if found and are_fixed else settle(found, frame[label], dialect)
        for name, label, found in zip(names, labels, inputs.values(), strict=True)
    }


def _spelt_as_in(frame: pd.DataFrame, name: str) -> str:
    """Return the table's name for a column in which LightGBM may have put underscores for spaces."""
    key = without_spaces(normalize_name(name))
    alike = [str(label) for label in frame if without_spaces(normalize_name(label)) == key]
    if len(alike) > 1 and " " not in name:
        raise SettingsError(
            f"LightGBM writes the columns {listing(alike)} alike, so the model could mean either",
            "log it with a signature, or leave the other column out of the table",
        )
    return alike[0] if len(alike) == 1 else name


@contextmanager
def _naming_text_columns(scorer: Scorer, frame: pd.DataFrame) -> Iterator[None]:
    """A model's own error seldom says which column it wanted in another type, so name those that were left as text."""
    try:
        yield
    except ScoringError as error:
        labels = find(frame, [column.name for column in scorer.columns])
        texts = [
            column.name
            for column, label in zip(scorer.columns, labels, strict=True)
            if column.kind == "category" and typed_cells(frame[label]) is None
            if isinstance(found := column.input_type, InputType) and found.categories is None
        ]
        if not texts:
            raise
        raise DataError(
            f"{error.message}; it was given {listing(texts, 30)} as text",
            f"list any marks among numbers with --missing; for dates or a `category`, {TYPED_HINT}",
        ) from error
