"""What a detector may be given to look at, besides a `Dataset` and a `Distance`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from churngate.data.dataset import Dataset
from churngate.data.profile.growth import Growth
from churngate.data.profile.profile import Profile
from churngate.data.splitting.splits import Part
from churngate.model.probabilities import Scorer
from churngate.model.reading.columns import Column, Rows

if TYPE_CHECKING:
    from churngate.expectations.every_row import Tally
    from churngate.expectations.rule import Rule


@dataclass(frozen=True, repr=False)
class TableWithSuite:
    """A table, the rules of the suite that it is held to, and those of its columns that are `growing` with time.

    Where the dataset is a sample, some rules have been `counted` on every row.
    """

    dataset: Dataset
    rules: "list[Rule]"
    is_users_suite: bool
    growing: Mapping[Column, Growth] = field(default_factory=dict)
    counted: "Mapping[Rule, Tally]" = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class TrainedModel:
    """The plain retrain's scorer, and its metrics on the gate rows. A churn budget only delays what it has learnt."""

    dataset: Dataset
    scorer: Scorer
    gate: Part
    metrics: dict[str, float]


@dataclass(frozen=True, repr=False)
class Batch:
    """Some of the rows that `predict` scores, and the profile of the version that scores them."""

    rows: Rows
    profile: Profile
