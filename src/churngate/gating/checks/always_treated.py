"""Rows that were always treated: no outcome shows their risk, so a new model may not move it far."""

from collections.abc import Iterator

import numpy as np

from churngate.gating.advice import Advice
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult

_LIMIT = 0.1
_REMEDY = "keep a control group, as with --control 10%"


class AlwaysTreated(Check):
    name, setting, unit = "always_treated", "", ".1%"
    # It judges the model that is served, even in time order.
    needs_labels = False
    question = "Is the risk of the rows that were always treated left as it was?"
    meaning = (
        "Where every row like it was treated, a row's risk if left alone cannot be known. The figure is how far the "
        "new model moves the positives expected of such rows, as a share of those expected of all that are acted on."
    )
    finding = "{unproven}"
    fault = "{it} cannot be checked on the rows that are acted on"
    claim = "{it} has the right risk for the rows that were always treated"

    def limit(self, evidence: Evidence) -> float | None:
        treatment = evidence.rows.treatment
        return _LIMIT if treatment and treatment.unknown.any() else None

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        """Nothing can prove the new risk wrong, so a move past the limit is left open, and does not fail."""
        rows, new = evidence.rows, evidence.probability
        assert rows.treatment is not None
        unknown, old = rows.treatment.unknown, rows.champion.probability if rows.champion else np.zeros(len(new))
        at_stake = rows.weights.mean(np.maximum(old, new) * (rows.treatment.treated | evidence.decision))
        moved = abs(rows.weights.mean((new - old) * unknown)) / at_stake
        detail = f"{unknown.sum():,} of the {len(rows):,} gate rows"
        return CheckResult(self.name, "pass" if moved <= limit else "inconclusive", moved, moved, limit, detail=detail)

    def words(self, result: CheckResult, context: Context) -> dict[str, str]:
        words = super().words(result, context)
        unproven = "{estimate} of the risk that it acts on is of rows that were always treated"
        if context.has_champion:
            unproven = "it moves the risk of rows that were always treated by {estimate}"
        return words | {"unproven": f"{unproven}, against a limit of {{limit}}".format(**words)}

    def figures(self, result: CheckResult, metric: float | None) -> tuple[str, str, str]:
        return self.figure(result.estimate), "", self.figure(result.limit)

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        advice = context.left_to_a_person(cause)
        return Advice("decide", cause, f"{advice.step} For later retrains, {_REMEDY}.")

    def cautions(self, result: CheckResult) -> Iterator[str]:
        yield (
            f"{result.detail} were always treated, with none like them left alone. Their risk cannot be known, so "
            f"their calibration is not certified: the checks on outcomes leave them out. To learn it, {_REMEDY}."
        )
