"""The segment ratio: the lowest segment's share of the favourable decision, over the highest's. Its limit is a floor.

A pass needs every pair of a column's segments to pass, so a wrong one needs luck in the very pair that is worst. Each
pair's bound can therefore be at the full 95%, however many there are (an intersection-union test). A failure needs only
one pair, so there the pairs share the risk.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.errors import listing, shorten
from churngate.gating.advice import Advice
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, Status, settled, status_of
from churngate.gating.segments import Members, by_column
from churngate.metrics.bounds import ALPHA, lower_share, upper_share
from churngate.metrics.intervals import lowest_ratio
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats

_WORDS = {"yes": "yeses", "no": "noes"}


class SegmentRatio(Check):
    name, setting, unit = "segment_ratio", "min_segment_ratio", ".3f"
    needs_labels = False
    is_headline = True
    question = "Do the segments get alike shares of the {outcome}?"
    meaning = (
        "The segment ratio is the lowest segment's share of the {outcome}, over the highest's in the same column. "
        "The {outcome} are taken to be the favourable decisions. Here the limit is a floor."
    )
    finding = "{its} ratio of {outcome} is {estimate}, against a floor of {limit} ({pair})"
    claim = "{it} gives every segment at least {limit} times the highest share of {outcome} ({pair})"
    fault = "{it} gives one segment a smaller share of {outcome} than was allowed"

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        """Its `rule` is the decision that it compared. Its `detail` has the pair, and a line for each caution."""
        given, policy = evidence.settings.favourable, evidence.policy
        # An offer or a place on a list is something to get. Otherwise a yes flags a risk, such as that of a default.
        favourable = given or ("yes" if policy.ranks_rows or policy.cost else "no")
        other = "no" if favourable == "yes" else "yes"
        gets, rest = evidence.decision == (favourable == "yes"), (evidence.segments, evidence.rows.weights, limit)
        result = ratio_check(gets, *rest, _WORDS[favourable])
        if not given and result.status != "fail" and (reverse := ratio_check(~gets, *rest)).status == "fail":
            caution = (
                f"The segment ratio takes a {favourable} to be the favourable decision. If a {other} is, the new model "
                f"fails it, at {reverse.estimate:.3f}. Say which it is, with the setting favourable."
            )
            result = replace(result, detail=f"{result.detail}\n{caution}")
        return replace(result, rule=favourable)

    def is_inside(self, result: CheckResult) -> bool:
        return result.estimate >= result.limit

    def words(self, result: CheckResult, context: Context) -> dict[str, str]:
        outcome, pair = "yeses" if result.rule == "yes" else "noes", (result.detail or "").partition("\n")[0]
        return super().words(result, context) | {"outcome": outcome, "pair": pair}

    def cautions(self, result: CheckResult) -> Iterator[str]:
        yield from (result.detail or "").split("\n")[1:]

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        step = (
            f"A {result.rule} was taken to be the favourable decision; if it is not, correct the setting favourable. "
            "Otherwise see whether the segments' real rates explain the gap."
        )
        advice = context.left_to_a_person(cause)
        return replace(advice, step=f"{step} {advice.step}")


@dataclass(frozen=True, repr=False)
class _Shares:
    """Each segment's share of rows with an event, and how many independent rows that share is worth."""

    shares: Floats
    sizes: Floats

    @classmethod
    def of(cls, events: Flags, segments: Sequence[Members], weights: RowWeights) -> "_Shares":
        parts = [(weights.where(one.chosen), events[one.chosen]) for one in segments]
        shares = np.array([min(own.mean(some), 1.0) for own, some in parts])
        return cls(shares, np.array([own.independent_rows(some) for own, some in parts]))

    def bounds(self, times: float, alpha: float) -> Floats:
        """Return a lower bound on each share, a line each, over each other one, with so many times the rows."""
        lower, upper = (
            np.array([bound(share, size * times, alpha) for share, size in zip(self.shares, self.sizes, strict=True)])
            for bound in (lower_share, upper_share)
        )
        return lowest_ratio(self.shares[:, None], (self.shares - lower)[:, None], self.shares, upper - self.shares)


def ratio_check(
    favoured: Flags, segments: Sequence[Members], weights: RowWeights, limit: float, called: str = "yeses"
) -> CheckResult:
    """Check that no segment's share of `favoured` rows is under `limit` times that of another in its column.

    A segment that is not `is_compared` counts only where it fails. If its share is too low even so, `detail` says that.
    """
    name, found = SegmentRatio.name, _Shares.of(favoured, segments, weights)
    columns = np.array([one.column for one in segments])
    pairs = (columns[:, None] == columns) & ~np.eye(len(segments), dtype=bool)
    if not pairs.any():
        return CheckResult(name, "inconclusive", math.nan, math.nan, limit, detail="all rows are in one segment")
    is_compared = np.array([one.is_compared for one in segments])
    to_prove = pairs & is_compared[:, None] & is_compared

    def failing(times: float) -> Flags:
        # One share is under `limit` times another where the other is over its inverse times the one.
        return pairs & (1 / limit < found.bounds(times, ALPHA / pairs.sum()).T)

    def status(times: float) -> Status:
        fails = bool(failing(times).any())
        # A column with one segment, as when an export has emptied it, has no ratio, and so cannot pass.
        is_proved = pairs.any(axis=1).all() and (found.bounds(times, ALPHA)[to_prove] >= limit).all()
        return status_of(bool(is_proved) and not fails, fails)

    def in_words(at: int) -> str:
        return f"{found.shares[at]:.1%} where {shorten(segments[at].name)}"

    counted = to_prove | failing(1)
    ratios = np.divide(found.shares[:, None], found.shares, out=np.full(pairs.shape, np.inf), where=found.shares > 0)
    estimate, bound, lines = math.nan, math.nan, ["no two segments are large enough to compare"]
    if counted.any():
        bounds = np.where(counted, found.bounds(1, ALPHA), np.inf)
        low, high = np.unravel_index(np.where(counted, ratios, np.inf).argmin(), pairs.shape)
        bound, lines = float(bounds.min()), [f"no row gets any of the {called}"]
        if counted[low, high] and math.isfinite(ratios[low, high]):
            estimate, lines = float(ratios[low, high]), [f"{in_words(int(low))}, and {in_words(int(high))}"]
    is_unproved = ~is_compared & ~counted.any(axis=1) & (pairs & is_compared & (ratios < limit)).any(axis=1)
    if is_unproved.any():
        lines.append(
            f"The share of {called} is under {limit:g} times the highest in segments with too few rows to tell that "
            f"from chance: {listing((segments[at].name for at in is_unproved.nonzero()[0].tolist()), 4)}."
        )
    alone = [column for column, own in by_column(segments).items() if sum(one.is_compared for one in own) < 2]
    if alone:
        lines.append(f"All or nearly all rows have one value of {listing(alone)}, so no ratio is proved there.")
    return settled(CheckResult(name, status(1), estimate, bound, limit, detail="\n".join(lines)), status, weights)
