"""Build the decision policy from the settings, and count what acting on it earns."""

import re
from collections.abc import Callable

import numpy as np

from churngate.config import Settings
from churngate.model.cells import Flags, Floats, normalize_name
from churngate.model.columns import Column, Rows
from churngate.model.policy import Amount, Policy

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:\*\s*(.+))?")


def build_policy(settings: Settings, header: list[str], number_column: Callable[[str], Column]) -> Policy:
    """Read `value` and `offer_cost`, each a column, a number, or a multiple of a column such as 12*monthly."""

    def amount(text: str | None) -> Amount | None:
        if text is None:
            return None
        match = _AMOUNT.fullmatch(text)
        if not match or normalize_name(text) in map(normalize_name, header):
            return Amount(1.0, number_column(text))
        return Amount(float(match[1]), number_column(match[2]) if match[2] else None)

    return Policy(settings.threshold, amount(settings.value), amount(settings.offer_cost), settings.offer_success)


def profit(policy: Policy, rows: Rows, labels: Floats, decision: Flags) -> Floats:
    """Return what each row's decision earns: an offer always costs, and saves a share of a positive's value."""
    saved = labels * policy.value.of(rows) * policy.success if policy.value else 0.0
    cost = policy.cost.of(rows) if policy.cost else 0.0
    return np.where(decision, np.nan_to_num(saved - cost), 0.0)
