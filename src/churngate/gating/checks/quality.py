"""Quality: the Brier score against the champion's or, for a first model, the base rate's."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from churngate.config import Settings
from churngate.gating.advice import Advice
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, Status, settled, status_of
from churngate.metrics.bounds import ALPHA
from churngate.metrics.probabilities import brier
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats

QUALITY_MARGIN = 0.02


class Quality(Check):
    name, setting, metric, symbol, unit = "quality", "max_brier_loss", "brier", "Brier", ".4f"
    is_headline = True
    question = "Does it predict {as_well_as} {rival}?"
    meaning = (
        "The Brier score is the mean squared gap between a probability and the outcome, so lower is better. The bound "
        "and the limit are on its change from {rival}.{aside}"
    )
    finding = "{its} Brier score is {size} {direction} than {rival}'s"
    claim = "{it} predicts {as_well_as} {rival}"
    fault = "{it} predicts {no_better} than {rival}"
    quotes_finding = False

    def limit(self, evidence: Evidence) -> float:
        return evidence.settings.max_brier_loss or 0.0

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        rows = evidence.rows
        reference = rows.champion.probability if rows.champion else None
        drifting = evidence.splits.in_time and reference is not None and evidence.settings.max_brier_loss is None
        return quality_check(rows.labels, evidence.probability, reference, rows.weights, limit, bound_only=drifting)

    def is_inside(self, result: CheckResult) -> bool:
        return result.estimate < 0 or result.outlook == "pass"

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        if not context.has_champion:
            cause = "The new model cannot be shown to predict better than the overall rate, given to every row."
            step = "Check the labels, or add columns that bear on the outcome, and run again."
            return Advice("fix_data", cause, step)
        if self.is_inside(result):
            return context.left_to_a_person(cause)
        if context.has_warnings:
            step = "Keep the champion. Fix any data that a warning shows to be wrong, and run again."
            return Advice("fix_data", cause, step)
        return Advice("nothing", cause, "Nothing to do: keep the champion, and run again when there is new data.")

    def notes(self, result: CheckResult, settings: Settings) -> Iterator[str]:
        if result.rule:
            yield "in time order, quality passes on its bound alone, although the Brier score is a little worse"

    def figures(self, result: CheckResult, metric: float | None) -> tuple[str, str, str]:
        """A table shows the score itself, beside the other models'. The bound and the limit are on its change."""
        bound, limit = ("n/a" if math.isnan(end) else f"{end:+.4f}" for end in (result.bound, result.limit))
        return self.figure(metric), bound, limit

    def words(self, result: CheckResult, context: Context) -> dict[str, str]:
        aside = " To pass, the score itself must also be no worse, unless the settings allow a loss."
        if not context.has_champion:
            aside = " That is the share of positive rows, given to every row as its probability."
        return super().words(result, context) | {
            "size": self.figure(abs(result.estimate)),
            "direction": "worse" if result.estimate > 0 else "better",
            "no_better": "worse" if result.status == "fail" else "no better",
            "as_well_as": "as well as" if context.has_champion else "better than",
            "aside": "" if result.rule else aside,
        }


def quality_check(
    labels: Floats,
    probability: Floats,
    reference: Floats | None,
    weights: RowWeights,
    loss: float = 0.0,
    *,
    bound_only: bool = False,
) -> CheckResult:
    """Check the paired difference in Brier score from a reference: at most `loss`, its bound within 2% more.

    With no reference, the model must be shown to beat the base rate, so its bound gets no margin. The rate is that of
    these very rows, which no other constant beats.
    """
    margin_share = 0.0 if reference is None else QUALITY_MARGIN
    reference = np.full(len(labels), weights.mean(labels)) if reference is None else reference
    differences = (labels - probability) ** 2 - (labels - reference) ** 2
    estimate = weights.mean(differences)
    # Few positives can hide the spread, so it is at least what the two models themselves expect.
    variance = np.maximum(probability * (1 - probability), reference * (1 - reference))
    error = max(weights.standard_error(differences), weights.worst_error(4 * (probability - reference) ** 2 * variance))
    reach = float(stdtrit(max(weights.effective_size - 1, 1), 1 - ALPHA)) * error
    limit = loss + margin_share * brier(labels, reference, weights)

    def status(times: float) -> Status:
        margin = reach / math.sqrt(times)
        return status_of((bound_only or estimate <= loss) and estimate + margin < limit, estimate - margin > loss)

    rule = "drift" if status(1) == "pass" and estimate > loss else None
    return settled(CheckResult("quality", status(1), estimate, estimate + reach, limit, rule=rule), status, weights)
