"""Lines and tables on what a model's decisions come to: turnover, a list's precision, bands and a change of policy."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from churngate.errors import shorten
from churngate.gating.verdict import Verdict
from churngate.model.policies.kinds import DEFAULT_POLICY, KINDS
from churngate.report.text import percent

_MODELS = {"challenger": "challenger", "baseline": "plain retrain", "champion": "champion"}


def decision_facts(verdict: Verdict) -> Iterator[str]:
    """Yield a line for the policy, the turnover, a list's precision and a change of policy, where each applies."""
    if verdict.policy_flags not in (None, DEFAULT_POLICY.flags):
        yield f"policy: {verdict.policy_flags}"
    kind = KINDS[verdict.policy or DEFAULT_POLICY.kind]
    if kind.has_turnover and not math.isnan(found := verdict.churn.get("turnover", math.nan)):
        plain = verdict.metrics.get("baseline", {}).get("turnover")
        against = "" if plain is None else f", against {percent(plain)} for a plain retrain"
        yield f"turnover: {percent(found)} of the champion's yes-list changes{against}"
    known = {name: words for name, words in _MODELS.items() if "precision" in verdict.metrics.get(name, {})}
    if kind.ranks_rows and known:
        figures = (
            f"{percent(verdict.metrics[name]['precision'])} ({verdict.metrics[name]['lift']:.2f} times the base rate)"
            + (f" for the {words}" if len(known) > 1 else "")
            for name, words in known.items()
        )
        yield f"precision of the list: {', '.join(figures)}"
    if change := verdict.policy_change:
        yield (
            f"change of policy: the new rule alone flips {change['policy']:.2%} of the champion's decisions, and the "
            f"new model then {change['model']:.2%}; together {change['total']:.2%}"
        )


def band_table(rates: Sequence[dict[str, Any]]) -> list[list[str]]:
    """Return a header and a row for each band."""
    return [
        ["band", "probability", "rows", "predicted", "observed"],
        *(
            [
                shorten(rate["band"], 40),
                f"{rate['from']:g} to {rate['to']:g}",
                *(percent(rate[key]) for key in ("share", "predicted", "observed")),
            ]
            for rate in rates
        ),
    ]


def list_health(top: dict[str, float]) -> str:
    """Say what `monitor` found of a list."""
    line = f"the list has {top['size']:,} of these rows, and a server's cut-off marks {top['by_cutoff']:,}"
    if not math.isnan(top.get("precision", math.nan)):
        line += f"; its precision is {percent(top['precision'])}, which is {top['lift']:.2f} times the base rate"
    return line
