"""Which labels can judge a probability. It is the risk if left alone, which a treated row's outcome does not show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from churngate.data.treatment import Treatment
from churngate.errors import pluralize
from churngate.metrics.weights import RowWeights
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.monitoring.labels_and_weights import Marks
from churngate.monitoring.rates import are_too_few

# A working offer must be noticed well before it could cause a breach, whose own chance is far smaller than this.
_ALPHA = 0.05
_HOW_TO_TELL = "say who got an offer with --treated COL, or score with --record"


@dataclass(frozen=True)
class Treated:
    """Of the rows with a label, so many `rows` were treated. No other row stands for those that are `unchecked`.

    It `is_presumed` where nothing says who was treated, and the outcomes look as if the yeses were.
    """

    rows: int = 0
    unchecked: int = 0
    is_presumed: bool = False

    @property
    def named(self) -> str:
        """The unchecked rows, in words."""
        return pluralize(self.unchecked, "seemingly treated row" if self.is_presumed else "treated row")


@dataclass(frozen=True, repr=False)
class LeftAlone:
    """The labelled rows that show the risk if left alone. Together they stand for the `covered` ones.

    Each `stands_for` so many rows, and any other row for 0. `may_hide_offers` is set where offers are likely, but
    nothing shows that any was made.
    """

    stands_for: Floats
    covered: Flags
    treated: Treated
    has_most_yeses: bool = True
    may_hide_offers: bool = False

    @classmethod
    def of(
        cls, marks: Marks, weights: RowWeights, treatment: Treatment | None, served: Predictions, *, is_in_doubt: bool
    ) -> "LeftAlone":
        """Choose them by the `treatment`. Where it `is_in_doubt` whether the yeses got offers, their outcomes tell."""
        known = marks.known
        is_presumed = is_in_doubt and _look_treated(served.decision & known, marks.labels, served.calibrated, weights)
        if is_presumed:
            treatment = Treatment.of(served.decision, served.decision.astype(float))
        if treatment is None:
            return cls(known.astype(float), known, Treated(), may_hide_offers=is_in_doubt)
        stands_for = np.where(known, treatment.weights, 0.0)
        # A control group stands for nobody until some of it has a label.
        unchecked = known & (treatment.unknown if (stands_for > 1).any() else stands_for == 0)
        treated = Treated(int((known & treatment.treated).sum()), int(unchecked.sum()), is_presumed)
        has_most_yeses = served.decision[unchecked].sum() <= served.decision[known].sum() / 2
        return cls(stands_for, known & ~unchecked, treated, bool(has_most_yeses))

    @property
    def at(self) -> Indices:
        """Where the rows are."""
        return np.flatnonzero(self.stands_for)

    def weigh(self, weights: RowWeights) -> RowWeights:
        """Return the weights of these rows, given all rows' own."""
        return RowWeights(weights.values * self.stands_for, weights.groups).where(self.at)

    def notes(self, *, is_breach: bool) -> Iterator[str]:
        """Say which labels were not used and why, given whether the others show a breach."""
        treated = self.treated
        if treated.is_presumed:
            yield (
                "the rows with a yes had clearly fewer positives than predicted. Offers that work do that, and so "
                "does a model that is wrong. This one is used for offers, so they are taken to be treated and are "
                f"not checked; {_HOW_TO_TELL}"
            )
        elif treated.unchecked:
            yield (
                f"no untreated row stands for {treated.unchecked:,} of the treated, so their risk if left alone "
                "cannot be known and is not checked; `predict --control 10%` leaves some of the yeses alone at random"
            )
        if (covered := treated.rows - treated.unchecked) > 0:
            yield (
                f"untreated rows like them stand for {covered:,} of the treated, so what is observed is the risk if "
                "left alone; `churngate audit` measures what the offers earned"
            )
        if self.may_hide_offers and is_breach:
            yield f"these outcomes are taken to be those of rows that got no offer. If some did, {_HOW_TO_TELL}"


def _look_treated(yes: Flags, labels: Floats, risk: Floats, weights: RowWeights) -> bool:
    """An offer can only explain too few positives, so too many are left for the checks to find."""
    return bool(yes.any()) and are_too_few(labels[yes], risk[yes], weights.where(yes), _ALPHA)
