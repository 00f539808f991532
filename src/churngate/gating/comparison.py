"""The verdict of `gate`, on two models that it was given."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from churngate.gating.assessment import Assessment, verdict_on
from churngate.gating.checks import check_of
from churngate.gating.effect import decisions_of, with_outcomes
from churngate.gating.feature_change import FeatureChange
from churngate.gating.next_step import advise
from churngate.gating.verdict import Verdict
from churngate.model.policies.policy import Policy


def comparison_verdict(
    found: Assessment, name: str, policy: Policy, features: FeatureChange, notes: Sequence[str]
) -> Verdict:
    """Return the verdict. It promotes nothing, so at best it is `passed`. `policy` has any amounts of money."""
    rows = found.churn_rows
    effect = decisions_of(policy, rows, found.served, None, served=len(rows), on_population=False)
    if not np.isnan(found.gate.labels).all():
        effect = with_outcomes(effect, policy, found.gate, found.judged, rows.total)
    verdict = replace(verdict_on(found, name), effect=effect, features=features, notes=(*_on_labels(found), *notes))
    # Both models are fixed, so their bounds are too: where only budgets are unmet, limits above those would pass.
    budgets: dict[str, float] = {}
    if all(check_of(result).is_budget and math.isfinite(result.bound) for result in verdict.unmet):
        for result in sorted(verdict.unmet, key=lambda one: one.bound):
            budgets[check_of(result).setting_of(result)] = check_of(result).rounded_budget(result.bound)
    advice = advise(verdict, budgets, lambda wanted: wanted - len(found.gate))
    return replace(verdict, outcome=verdict.outcome if verdict.unmet else "passed", advice=advice)


def _on_labels(found: Assessment) -> Iterator[str]:
    """Say what the labels of a table can show of two given models."""
    if np.isnan(found.gate.labels).all():
        others = [one.name for one in found.checks if one.is_main and not check_of(one).is_budget]
        checked = f"churn and {' and '.join(others)} are" if others else "churn is"
        yield f"with no labels only {checked} checked; --target adds calibration and quality"
        return
    yield "every row is taken to be new to both models; rows that one learnt from flatter it"
    if (labelled := len(found.gate)) < (rows := len(found.churn_rows)):
        which = "that have a label and were left alone" if found.churn_rows.treatment else "with a label"
        yield f"churn is on all {rows:,} rows, and the other checks on the {labelled:,} {which}"
    if np.isin(found.judged.probability, (0, 1)).all():
        yield "the new model gives only 0 and 1, which calibration and quality take as its probabilities"
