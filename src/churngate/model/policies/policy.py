"""What every policy can do. A kind of policy is a subclass in a file of its own, and `kinds.py` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..reading.cells import Dialect, Flags, Floats, Indices
from ..reading.columns import Column, Rows

# What is done with each row: yes or no, or the number of its band.
Actions = NDArray[Any]


@dataclass(frozen=True)
class Amount:
    """A sum of money for each row: `factor` times a column, or `factor` alone."""

    factor: float
    column: Column | None = None

    def of(self, rows: Rows) -> Floats:
        """Return the amount for each row."""
        return self.factor * (rows.numbers(self.column) if self.column else np.ones(len(rows)))


@dataclass(frozen=True, kw_only=True)
class Policy(ABC):
    """Turns probabilities into actions, holds earlier actions within a width, and says what the actions earn.

    The methods take the rows for the sake of their amounts, so a policy without amounts needs none.
    """

    # Its name in a verdict, and its key in a stored model.
    kind: ClassVar[str]
    # The settings that it is built from. Giving the first asks for this kind.
    settings: ClassVar[tuple[str, ...]]
    # The columns that `outputs` adds to the results.
    output_names: ClassVar[tuple[str, ...]] = ()
    # Whether a row's action depends on the other rows, so that a table must be decided whole.
    ranks_rows: ClassVar[bool] = False
    # Whether the rows with a yes are one list, whose turnover can be limited.
    has_turnover: ClassVar[bool] = True
    # What a reader is told of a flip upwards, and of one downwards.
    directions: ClassVar[tuple[str, str]] = ("from no to yes", "from yes to no")

    value: Amount | None = None
    cost: Amount | None = None
    success: float = 1.0
    # In place of an offer's amounts: what a wrong yes costs, and what a wrong no does.
    mistakes: tuple[Amount, ...] = ()

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Any) -> Self:
        """Build it from its own settings. The amounts are added afterwards, here and in `from_json`."""

    @classmethod
    @abstractmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Rebuild what `to_json` returned."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return its own keys in a stored model, of which one is its `kind`."""

    @abstractmethod
    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        """Return the action for each probability."""

    @abstractmethod
    def hold(self, probability: Floats, rows: Rows | None, width: float, previous: Actions) -> Actions:
        """Return the previous action where a probability is within `width` of getting it, and else its own."""

    @abstractmethod
    def widths(self, probability: Floats, rows: Rows | None, previous: Actions) -> Floats:
        """Return, for each flip, the least width at which `hold` prevents it."""

    @property
    @abstractmethod
    def flags(self) -> str:
        """The flags that ask for it, by which a message names it."""

    @abstractmethod
    def meaning(self, outcome: str) -> str:
        """Say in a sentence what an action means. `outcome` is a clause, such as `"left" is "yes"`."""

    # A kind overrides the rest where it differs. First, which actions it has.

    @property
    def levels(self) -> int:
        """The number of different actions."""
        return 2

    def is_yes(self, actions: Actions) -> Flags:
        """Return the yes or no of each action."""
        return actions

    @property
    def rule(self) -> Self:
        """Only what shapes its actions, so that two policies that act alike are equal."""
        return replace(self, value=None, cost=None, success=1.0, mistakes=())

    def is_like(self, other: "Policy") -> bool:
        """Tell whether two policies have the same kind of actions, which can be compared and held."""
        return (self.kind, self.levels) == (other.kind, other.levels)

    # How it holds.

    @property
    def widest(self) -> float:
        """The width at which `hold` holds every decision that can be."""
        return 1.0

    def monotone(self) -> Self:
        """Return it so that `hold` gives no lower action for a higher probability, or for a higher previous action."""
        return self

    def turnover_limit(self, given: float | None) -> float | None:
        """Return the limit on turnover, given the setting."""
        return given

    def may_hold(self, probability: Floats, rows: Rows | None, width: float) -> Flags:
        """Tell for which rows `hold` needs the previous action. The fewer, the less work for the ancestors."""
        return np.full(len(probability), width > 0)

    def as_newcomers(self, own: Actions) -> Actions:
        """Return what `hold` takes for the previous action of rows that have none, so that they gain nothing by it."""
        return own

    def limit_changes(
        self, probability: Floats, rows: Rows | None, actions: Actions, previous: Actions, most: int
    ) -> Actions:
        """Return `actions` with at most `most` that differ from `previous`: the others are held, the nearest first.

        That is `hold` at the least width that is enough, but exact where rows tie. Rows that `hold` cannot hold at any
        width are the first to change, and are held too if even they are too many.
        """
        widths = np.zeros(len(actions))
        widths[self.decide(probability, rows) != previous] = self.widths(probability, rows, previous)
        widths[self.hold(probability, rows, np.inf, previous) != previous] = np.inf
        changes = np.flatnonzero(actions != previous)
        held = changes[np.argsort(widths[changes], kind="stable")[: max(0, len(changes) - most)]]
        limited = actions.copy()
        limited[held] = previous[held]
        return limited

    def without(self, probability: Floats, rows: Rows | None, actions: Actions, barred: Flags) -> Actions:
        """Return `actions` with no yes for the `barred` rows."""
        return actions & ~barred

    def lean(self, probability: Floats, rows: Rows | None, lean: float) -> Actions:
        """Say yes also to the probabilities less than `lean` short of a yes; if it is negative, the reverse."""
        return self.hold(probability, rows, abs(lean), np.array(lean > 0)) if lean else self.decide(probability, rows)

    def matching_lean(self, probability: Floats, rows: Rows | None, champion: Flags, weights: Floats | None) -> float:
        """Return the lean with which a model says yes as often as the champion; 0 where leaning cannot do that."""
        return 0.0

    @property
    def pins(self) -> bool:
        """Whether a held row is served a probability that agrees with its decision."""
        return False

    def served(self, probability: Floats, rows: Rows | None, decision: Flags, held: Flags) -> Floats:
        """Return the probabilities that go out with these decisions."""
        return probability

    # How it takes a whole table, if it `ranks_rows`.

    @property
    def places(self) -> int | None:
        """The number of rows that get a yes in a table of any size. Its setting then also takes a share."""
        return None

    def with_places(self, places: int) -> Self:
        """Return it with that many places."""
        return self

    def size(self, rows: int, whole: int | None = None) -> int | None:
        """Return how many of some rows get a yes, if that is known beforehand. A sample stands for `whole` rows."""
        return None

    def tie_order(self, frame: pd.DataFrame, id_name: str | None, *targets: str | None) -> Indices:
        """Return the order in which to give it a table's rows, so that the file's own order decides nothing."""
        return np.arange(len(frame))

    def with_cutoffs(self, probability: Floats, rows: Rows, width: float, previous: Actions) -> Self:
        """Return it with what a server needs to decide rows like these one by one."""
        return self

    def for_server(self) -> Self:
        """Return it as it decides each row by itself."""
        return self

    # What it shows.

    def outputs(self, probability: Floats, rows: Rows | None, actions: Actions) -> dict[str, Any]:
        """Return the columns that it adds to the results."""
        return {}

    def ranking(self, probability: Floats, rows: Rows | None) -> Floats:
        """Return the score by which the rows would be put in order."""
        return probability

    @property
    def ranking_name(self) -> str:
        """What that score is."""
        return "probability"

    @property
    def ranges(self) -> list[tuple[str, float, float]]:
        """Each action's name and range of probabilities, where a report should compare the actions with the labels."""
        return []

    def undecidable(self, rows: Rows) -> int:
        """Count the rows that get a no whatever their probability, for want of an amount."""
        return 0

    # What its actions earn.

    @property
    def columns(self) -> list[Column]:
        """The columns that the amounts come from."""
        return [amount.column for amount in (self.value, self.cost, *self.mistakes) if amount and amount.column]

    def money(self, rows: Rows, probability: Floats) -> dict[str, Floats]:
        """Return the value at risk and the expected gain of an offer, as far as the policy has amounts."""
        if not self.value:
            return {}
        at_risk = probability * self.value.of(rows)
        cost = self.cost.of(rows) if self.cost else 0.0
        return {"value_at_risk": at_risk, "expected_gain": at_risk * self.success - cost}

    def profit(self, rows: Rows, labels: Floats, decision: Flags) -> Floats:
        """Return what each row's decision earns: an offer always costs, and saves a share of a positive's value."""
        saved = labels * self.value.of(rows) * self.success if self.value else 0.0
        cost = self.cost.of(rows) if self.cost else 0.0
        return np.where(decision, np.nan_to_num(saved - cost), 0.0)

    def cost_of_mistakes(self, rows: Rows, labels: Floats, decision: Flags) -> Floats:
        """Return what each row's decision costs: nothing where it is right."""
        wrong_yes, wrong_no = (amount.of(rows) for amount in self.mistakes)
        return np.nan_to_num(np.where(decision, (1 - labels) * wrong_yes, labels * wrong_no))

    def priced_as(self, other: "Policy") -> Self:
        """Return it with another policy's amounts."""
        return replace(self, value=other.value, cost=other.cost, success=other.success, mistakes=other.mistakes)

    def in_no_dialect(self) -> Self:
        """Return the policy without the way in which its table is written."""
        return self.with_columns(lambda column: column.read_by(Dialect()))

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """Return the policy with each of its columns changed."""

        def amount(old: Amount) -> Amount:
            return Amount(old.factor, old.column and change(old.column))

        value, cost = (old and amount(old) for old in (self.value, self.cost))
        return replace(self, value=value, cost=cost, mistakes=tuple(map(amount, self.mistakes)))
