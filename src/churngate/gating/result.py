"""What a check finds: an estimate, a one-sided bound and a limit. And the statistics that several checks share."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from churngate.metrics.bounds import ALPHA, lower_share, round_up, upper_share
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats

Status = Literal["pass", "fail", "inconclusive"]
# The status of a check, were the gate split so many times larger and its estimate the same.
Projection = Callable[[float], Status]

POPULATION, NEW_ROWS = "population_", "new_rows_"
_GROWTH = [1.05**power for power in range(1, 190)]


@dataclass(frozen=True)
class CheckResult:
    """One limit tested on some rows. `rows_needed` is the number of gate rows that would settle it.

    `name` is the check's, as in "churn", "population_churn" or "churn[region=north]". `judged` names the model that it
    is about. `rule` is "drift" where the rule for rows in time order decided it, and for `segment_ratio` the decision
    that it compared. `outlook` is the status that those rows would give, if the estimate stayed the same. `detail` says
    in words what the figures cannot.
    """

    name: str
    status: Status
    estimate: float
    bound: float
    limit: float
    rows_needed: int | None = None
    judged: str | None = None
    rule: str | None = None
    outlook: Status | None = None
    detail: str | None = None

    @property
    def passed(self) -> bool:
        """Whether the bound is inside the limit."""
        return self.status == "pass"

    @property
    def kind(self) -> str:
        """The name of the check, whichever rows it was run on."""
        return self.name.removeprefix(POPULATION).removeprefix(NEW_ROWS).partition("[")[0]

    @property
    def segment(self) -> str:
        """The segment that it was run on, as in "region=north"; or nothing."""
        return self.name.partition("[")[2][:-1]

    @property
    def is_main(self) -> bool:
        """Whether it is the check's main result, and not a further one on a segment, the population or the new rows."""
        return self.name == self.kind


def distinct(results: tuple[CheckResult, ...]) -> list[CheckResult]:
    """Leave out the population's result where the check's main one is the very same count."""
    repeated = [replace(result, name=POPULATION + result.name) for result in results]
    return [result for result in results if result not in repeated]


def share_check(name: str, events: Flags, weights: RowWeights, limit: float, alpha: float = ALPHA) -> CheckResult:
    """Check that a share of rows, such as those that flip, is at most `limit`.

    Its `rows_needed` counts rows like these. For a share of only some gate rows, scale it up, as `Members.gated` does.
    """
    share, size = min(weights.mean(events), 1.0), weights.independent_rows(events)

    def status(times: float) -> Status:
        lower = lower_share(share, size * times, alpha)
        return status_of(upper_share(share, size * times, alpha) <= limit, lower > limit)

    return settled(CheckResult(name, status(1), share, upper_share(share, size, alpha), limit), status, weights)


def exact_check(name: str, found: float, limit: float) -> CheckResult:
    """Check a figure of the very rows that matter. It is no estimate, and so is its own bound."""
    return CheckResult(name, "pass" if found <= limit else "fail", found, found, limit)


def residual_error(labels: Floats, probability: Floats, weights: RowWeights) -> float:
    """Return the standard error of the mean residual: as seen or as the model expects it, whichever is larger."""
    return max(weights.worst_error((labels - probability) ** 2), weights.worst_error(probability * (1 - probability)))


def status_of(inside: bool, outside: bool) -> Status:
    """Pass what is proved inside its limit, and fail what is proved outside. NaN compares false, so never passes."""
    return "pass" if inside else "fail" if outside else "inconclusive"


def settled(check: CheckResult, projection: Projection, weights: RowWeights) -> CheckResult:
    """Add the number of rows that would settle an inconclusive check, if under ten thousand times today's."""
    if check.status != "inconclusive":
        return check
    at = bisect_left(_GROWTH, True, key=lambda times: projection(times) != "inconclusive")
    if at == len(_GROWTH):
        return check
    return replace(check, rows_needed=round_up(len(weights.values) * _GROWTH[at]), outlook=projection(_GROWTH[at]))
