"""Build the decision policy from the settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from churngate.errors import SettingsError
from churngate.model.bands import BandPolicy
from churngate.model.cells import normalize_name
from churngate.model.columns import Column
from churngate.model.lists import ListPolicy
from churngate.model.policy import Amount, Policy
from churngate.model.predictor import Predictor

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:\*\s*(.+))?")


@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """The settings that say how a probability becomes a decision."""

    threshold: float = 0.5
    value: str | None = None
    offer_cost: str | None = None
    offer_success: float = 1.0
    pin: bool = True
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
    if top := options.top:
        count, share = (None, float(top[:-1]) / 100) if top.endswith("%") else (int(top), None)
        return ListPolicy(options.threshold, *money, count=count, share=share)
    if edges := options.bands:
        threshold = options.threshold if options.threshold in edges else edges[-1]
        return BandPolicy(threshold, *money, edges=edges, names=options.band_names)
    return Policy(options.threshold, *money, options.pin)


def to_compare_with(champion: Predictor, policy: Policy, *, change: bool, is_ours: bool) -> Predictor:
    """Return the champion that the budget is counted against: as it is served, or else decided by today's policy.

    A model that churngate did not train has no list or bands of its own, so it is taken to be used as today's is.
    """
    is_alike = champion.policy.is_like(policy)
    if change or not (is_alike or is_ours):
        return champion.with_policy(policy)
    if not is_alike:
        raise SettingsError(
            f"the champion decides by {described(champion.policy)}, and this run by {described(policy)}",
            "give the champion's settings, or add --change-policy if the change is meant",
        )
    return champion


def described(policy: Policy) -> str:
    """Name a policy by its flag."""
    if isinstance(policy, ListPolicy):
        return f"--top {policy.count or f'{100 * (policy.share or 0):g}%'}"
    if isinstance(policy, BandPolicy):
        return f"--bands {','.join(f'{edge:g}' for edge in policy.edges)} --threshold {policy.threshold:g}"
    return "--offer-cost" if policy.cost else f"--threshold {policy.threshold:g}"
