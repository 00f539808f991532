"""Build the decision policy from the settings."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from churngate.errors import SettingsError
from churngate.model.policies.kinds import DEFAULT_POLICY, KINDS
from churngate.model.policies.policy import Amount, Policy
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:\*\s*(.+))?")

# All the settings, since each kind of policy reads its own from them. This layer may not import their class.
PolicyOptions = Any


def build_policy(options: PolicyOptions, header: list[str], number_column: Callable[[str], Column]) -> Policy:
    """Read the amounts, each a column, a number, or a multiple of a column such as 12*monthly."""

    def amount(text: str | None) -> Amount | None:
        if text is None:
            return None
        match = _AMOUNT.fullmatch(text)
        if not match or normalize_name(text) in map(normalize_name, header):
            return Amount(1.0, number_column(text))
        return Amount(float(match[1]), number_column(match[2]) if match[2] else None)

    asked = {kind.settings[0]: kind for kind in KINDS.values() if getattr(options, kind.settings[0])}
    kind = next(iter(asked.values()), type(DEFAULT_POLICY))
    if other := next((key for key in asked if key not in kind.settings), None):
        raise SettingsError(
            f"{kind.settings[0]} cannot go with {other}", "each says how to decide, so give one of them"
        )
    policy = kind.from_settings(options)
    if options.false_positive_cost:
        policy = replace(policy, mistakes=(amount(options.false_positive_cost), amount(options.false_negative_cost)))  # type: ignore[arg-type]
    return replace(policy, value=amount(options.value), cost=amount(options.offer_cost), success=options.offer_success)
