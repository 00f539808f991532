"""What a new model's decisions come to, against the champion's: how many change, and whether for the better."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from churngate.data.splitting.splits import Part
from churngate.errors import shorten
from churngate.metrics.gain import IN_MONEY, Gain, decision_gain, profit_assumption
from churngate.model.policies.kinds import KINDS
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions

Direction = Literal["better", "worse", "unclear", "same"]
_OPENINGS = {"better": "is better", "worse": "is worse", "unclear": "is not clearly better or worse"}


@dataclass(frozen=True, kw_only=True)
class Effect:
    """Every figure is for the same `rows`, those that will be served. `docs/formats.md` describes each field.

    Decisions need no labels, and are `counted_on` some rows. Whatever needs labels is measured on the gate rows,
    without the share that were `always_treated`.
    """

    policy: str
    rows: int
    counted_on: Literal["population", "gate"]
    is_counted: bool
    is_weighted: bool
    shares: dict[str, float]
    top_band: str | None = None
    always_treated: float = 0.0
    hit_rates: dict[str, float] = field(default_factory=dict)
    hit_rate_rows: int | None = None
    profit: float | None = None
    profit_assumes: str | None = None
    cost: float | None = None
    gain: Gain | None = None
    direction: Direction | None = None

    @property
    def is_list(self) -> bool:
        """Whether the rows with a yes are a list of a set size."""
        return KINDS[self.policy].ranks_rows

    def count(self, share: float) -> int:
        """Return a share of the rows as a number of them."""
        return round(share * self.rows)

    def amount(self, share: float) -> str:
        """Write a share of the rows as a count, unless they have weights."""
        return f"{share:.2%}" if self.is_weighted else f"{self.count(share):,}"

    def of_all(self, share: float) -> str:
        """Write it beside the number of all rows."""
        if self.is_weighted:
            return f"{share:.2%} of {self.rows:,} rows"
        return f"{'' if self.is_counted else 'about '}{self.count(share):,} of {self.rows:,} rows ({share:.2%})"

    def changes(self, *, is_in_use: bool) -> str:
        """Say how many decisions change, in the policy's own terms."""
        shares, about = self.shares, "" if self.is_counted else "About "
        size = self.amount(shares["yes"])
        if "flips" not in shares:
            if self.is_list:
                return f"The list has {size} names, of {self.rows:,} rows."
            if self.top_band:
                return f'The highest band, "{shorten(self.top_band)}", has {self.of_all(shares["top"])}.'
            return f"The new model says yes to {self.of_all(shares['yes'])}."
        up, down = self.amount(shares["up"]), self.amount(shares["down"])
        before = self.amount(shares["champion_yes"])
        if self.is_list and before == size:
            verb = "would be" if not is_in_use else "is" if up == "1" else "are"
            return f"{about}{up} of the {size} names {verb} replaced."
        if self.is_list:
            verb = "goes" if is_in_use else "would go"
            return f"The list {verb} from {before} names to {size}: {about.lower()}{up} join it, and {down} leave."
        what, (upwards, downwards) = "band" if self.top_band else "decision", KINDS[self.policy].directions
        verb = "changes" if is_in_use else "would change"
        return f"The {what} {verb} for {self.of_all(shares['flips'])}: {up} {upwards}, and {down} {downwards}."

    def results(self) -> str:
        """Say whether the decisions are better, by how much, and how often a list or the highest band is right."""
        gain, rates, sentences = self.gain, self.hit_rates, []
        if gain and self.direction == "same":
            sentences.append("Nothing shows it to be better or worse: no yes or no differs where the outcome is known.")
        elif gain and self.direction:
            sentences.append(f"The new model {_OPENINGS[self.direction]}: {self._compared(gain)}.")
        elif self.profit is not None:
            sentences.append(f"On those {self.rows:,} rows it should earn about {round(self.profit):,}.")
        elif self.cost is not None:
            sentences.append(f"On those {self.rows:,} rows its mistakes should cost about {round(self.cost):,}.")
        is_said = gain and gain.measure == "precision" and self.direction != "same"
        if "new" in rates and not is_said:
            whose = "The list's" if self.is_list else "The highest band's"
            rival, rate = ("the champion's", rates["champion"]) if "champion" in rates else ("all rows", rates["all"])
            sentences.append(f"{whose} hit rate is {rates['new']:.1%}, against {rate:.1%} for {rival}.")
        if self.always_treated:
            rows = f"{self.always_treated:.1%} of rows that were always treated"
            unknown = f"Nothing shows how good its decisions are: most of its yeses are among the {rows}."
            sentences.append(f"That leaves out the {rows}." if sentences else unknown)
        return " ".join(sentences)

    def _compared(self, gain: Gain) -> str:
        if gain.measure == "profit":
            amount, interval = _difference(gain, 1, "more", "less")
            return f"on those {self.rows:,} rows it should earn {amount} than the champion {interval}"
        if gain.measure == "cost":
            amount, interval = _difference(gain, 1, "less", "more")
            return f"on those {self.rows:,} rows its mistakes should cost {amount} than the champion's {interval}"
        if gain.measure == "precision":
            rates = f"its hit rate is {gain.new:.1%}, against {gain.old:.1%} for the champion"
            if (size := self.count(self.shares["yes"])) != self.count(self.shares["champion_yes"]):
                return f"{rates}, which is {' '.join(_difference(gain, 100, 'points more', 'points less', 1))}"
            amount, interval = _difference(gain, size, "more", "fewer")
            return f"{rates}. Of {size:,} names, that is {amount} hits {interval}"
        rates = f"{gain.new:.1%} of its decisions are wrong, against {gain.old:.1%} of the champion's"
        if self.is_weighted:
            return f"{rates}, which is {' '.join(_difference(gain, 100, 'points less', 'points more', 2))}"
        amount, interval = _difference(gain, self.rows, "fewer", "more")
        return f"{rates}. In {self.rows:,} rows, that is {amount} mistakes {interval}"


def _difference(gain: Gain, scale: float, good: str, bad: str, digits: int = 0) -> tuple[str, str]:
    """Write a gain and its interval with words for signs, as in "about 5 more" and "2 fewer to 12 more"."""

    def size(value: float) -> str:
        return f"{abs(value) * scale:,.{digits}f}"

    word = good if gain.estimate >= 0 else bad
    near, far = sorted((gain.low, gain.high), key=abs)
    interval = f"{size(near)} to {size(far)} {word}"
    if gain.low < 0 < gain.high:
        interval = f"{size(gain.low)} {bad} to {size(gain.high)} {good}"
    is_same_count = "fewer" in (good, bad) and size(gain.estimate) == "0"
    return "about as many" if is_same_count else f"about {size(gain.estimate)} {word}", f"(95% interval: {interval})"


def decisions_of(
    policy: Policy, rows: Part, new: Predictions, plain: Predictions | None, *, served: int, on_population: bool
) -> Effect:
    """Count the decisions on some `rows`, which are the ones that will be served or a sample of so many."""
    weights, top = rows.weights, policy.levels - 1
    shares = {"yes": weights.mean(new.decision), "top": weights.mean(new.action == top)}
    if old := rows.champion:
        shares |= {
            "champion_yes": weights.mean(old.decision),
            "flips": weights.mean(new.differs_from(old)),
            "up": weights.mean(new.is_above(old)),
            "down": weights.mean(old.is_above(new)),
        }
        if plain:
            shares |= {
                "plain_flips": weights.mean(plain.differs_from(old)),
                "plain_up": weights.mean(plain.is_above(old)),
            }
    # A list is of the rows that weights stand for, so its figures are counts of those.
    is_weighted = bool(weights.values.min() < weights.values.max()) and not policy.ranks_rows
    served = len(rows) if is_weighted else served
    if (size := policy.size(served)) is not None:
        # A sample's list is rounded to whole rows, so it is scaled to the list that will be served.
        shares = {key: share * size / served / shares["yes"] for key, share in shares.items()}
    return Effect(
        policy=policy.kind,
        rows=served,
        counted_on="population" if on_population else "gate",
        is_counted=served == len(rows),
        is_weighted=is_weighted,
        shares=shares,
        top_band=policy.ranges[-1][0] if policy.ranges else None,
        profit_assumes=profit_assumption(policy),
    )


def with_outcomes(effect: Effect, policy: Policy, gate: Part, judged: Predictions, total: float) -> Effect:
    """Add what the labels show of a model that has not seen them. Money is scaled to rows that count as `total`."""
    labels, weights, old = gate.labels, gate.weights, gate.champion
    everyone = gate.among[0] if gate.among else gate
    left_out = everyone.weights.mean(everyone.treatment.unknown) if everyone.treatment else 0.0
    effect, total = replace(effect, always_treated=left_out), total * (1 - left_out)
    # The results of a few of the yeses would be taken for those of them all.
    if left_out and (1 - left_out) * weights.mean(judged.decision) < effect.shares["yes"] / 2:
        return effect
    if effect.is_list or effect.top_band:
        scored = {"new": judged, "champion": old}
        tops = {name: one.action == policy.levels - 1 for name, one in scored.items() if one}
        rates = {name: weights.where(top).mean(labels[top]) for name, top in tops.items() if top.any()}
        effect = replace(effect, hit_rates=rates | {"all": weights.mean(labels)}, hit_rate_rows=int(tops["new"].sum()))
    if policy.value:
        effect = replace(effect, profit=total * weights.mean(policy.profit(gate.rows, labels, judged.decision)))
    if policy.mistakes:
        effect = replace(effect, cost=total * weights.mean(policy.cost_of_mistakes(gate.rows, labels, judged.decision)))
    if old is None:
        return effect
    gain = decision_gain(policy, gate.rows, labels, weights, old=old, new=judged)
    if math.isnan(gain.estimate):
        return effect
    if gain.measure in IN_MONEY:
        amounts = ("old", "new", "estimate", "low", "high", "standard_error")
        gain = replace(gain, **{key: total * getattr(gain, key) for key in amounts})
    return replace(effect, gain=gain, direction=_direction(gain))


def _direction(gain: Gain) -> Direction:
    if not gain.flips:
        return "same"
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"
