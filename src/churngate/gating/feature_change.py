"""The columns that arrive or leave between two models, which decide what a table to be scored must have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from churngate.errors import listing
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column, names_of

_MOST_NAMED = 8


@dataclass(frozen=True)
class FeatureChange:
    """The new model's features against the champion's.

    `inherited` are the columns that only the earlier models inside it read, to hold their decisions.
    """

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    inherited: tuple[str, ...] = ()

    @classmethod
    def between(cls, champions: Sequence[Column], new: Predictor) -> "FeatureChange":
        """Compare them by name. Where either model's features are not known, nothing is said to change."""
        if not (champions and new.scorer):
            return cls()
        own = new.scorer.columns
        inherited = _not_among(new.columns, [*own, *new.policy.columns])
        return cls(_not_among(own, champions), _not_among(champions, own), inherited)

    def cautions(self) -> Iterator[str]:
        """Name the columns that arrive or leave, and say what that means for scoring."""
        if self.added:
            yield (
                f"The new model uses {_named(self.added)}, which the champion does not. Every table that it scores "
                f"must have {'them' if len(self.added) > 1 else 'it'}, filled in before the decision is made."
            )
        if self.removed:
            sentences = [f"The new model no longer uses {_named(self.removed)}."]
            if self.inherited:
                sentences.append(
                    f"But it holds some decisions of earlier models, so every table that it scores must still have "
                    f"{listing(self.inherited, _MOST_NAMED)}. The standalone method avoids that."
                )
            yield " ".join(sentences)

    def notes(self) -> Iterator[str]:
        """Recall the columns that left at an earlier version, and are still needed."""
        if self.inherited and not self.removed:
            names = listing(self.inherited)
            yield f"the ancestors inside this model still read {names}; --method standalone gives one that does not"


def _not_among(columns: Sequence[Column], others: Sequence[Column]) -> tuple[str, ...]:
    known = {normalize_name(column.name) for column in others}
    return tuple(name for name in names_of(columns) if normalize_name(name) not in known)


def _named(names: Sequence[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {listing(names, _MOST_NAMED)}"
