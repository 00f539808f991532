"""Build the decision policy from the settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from churngate.model.policies.bands import BandPolicy
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.policy import Amount, Policy
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:\*\s*(.+))?")


@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """The settings that say how a probability becomes a decision."""

    threshold: float | None = None
    value: str | None = None
    offer_cost: str | None = None
    offer_success: float = 1.0
    pin: bool = False
    top: str | None = None
    bands: tuple[float, ...] = ()
    band_names: tuple[str, ...] = ()
    change_policy: bool = False


def build_policy(options: PolicyOptions, header: list[str], number_column: Callable[[str], Column]) -> Policy:
    """Read `value` and `offer_cost`, each a column, a number, or a multiple of a column such as 12*monthly."""

    def amount(text: str | None) -> Amount | None:
        if text is None:
            return None
        match = _AMOUNT.fullmatch(text)
        if not match or normalize_name(text) in map(normalize_name, header):
            return Amount(1.0, number_column(text))
        return Amount(float(match[1]), number_column(match[2]) if match[2] else None)

    money = amount(options.value), amount(options.offer_cost), options.offer_success
    threshold = 0.5 if options.threshold is None else options.threshold
    if top := options.top:
        count, share = (None, float(top[:-1]) / 100) if top.endswith("%") else (int(top), None)
        return ListPolicy(threshold, *money, count=count, share=share)
    if edges := options.bands:
        return BandPolicy(threshold if threshold in edges else edges[-1], *money, edges=edges, names=options.band_names)
    return Policy(threshold, *money, options.pin)


def described(policy: Policy) -> str:
    """Name a policy by its flag."""
    if isinstance(policy, ListPolicy):
        return f"--top {policy.count or f'{100 * (policy.share or 0):g}%'}"
    if isinstance(policy, BandPolicy):
        return f"--bands {','.join(f'{edge:g}' for edge in policy.edges)} --threshold {policy.threshold:g}"
    return "--offer-cost" if policy.cost else f"--threshold {policy.threshold:g}"
