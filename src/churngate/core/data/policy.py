"""Build the decision policy from the settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from churngate.model.cells import normalize_name
from churngate.model.columns import Column
from churngate.model.policy import Amount, Policy

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:\*\s*(.+))?")


@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """The settings that say how a probability becomes a decision."""

    threshold: float = 0.5
    value: str | None = None
    offer_cost: str | None = None
    offer_success: float = 1.0
    pin: bool = True


def build_policy(options: PolicyOptions, header: list[str], number_column: Callable[[str], Column]) -> Policy:
    """Read `value` and `offer_cost`, each a column, a number, or a multiple of a column such as 12*monthly."""

    def amount(text: str | None) -> Amount | None:
        if text is None:
            return None
        match = _AMOUNT.fullmatch(text)
        if not match or normalize_name(text) in map(normalize_name, header):
            return Amount(1.0, number_column(text))
        return Amount(float(match[1]), number_column(match[2]) if match[2] else None)

    return Policy(
        options.threshold, amount(options.value), amount(options.offer_cost), options.offer_success, options.pin
    )
