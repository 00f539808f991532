"""Serving: whether the stored model, loaded back, gives the probabilities that the gate judged."""

import math
from collections.abc import Iterator

import numpy as np

from churngate.gating.advice import Advice
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, exact_check

_LIMIT = 1e-9
# MLflow passes each cell of a request through Python, so of many rows only some are served.
_SERVED_ROWS = 2_000


class Serving(Check):
    name, setting, unit = "serving", "", ".0e"
    needs_labels = False
    is_essential = True
    question = "Is the stored model the one that was checked?"
    meaning = "The figure is the largest change in a probability after the model is saved and loaded back."
    finding = "the logged model, loaded back, does not give the probabilities that the gate judged"
    claim = "{it} is stored as it was judged"

    def limit(self, evidence: Evidence) -> float:
        return _LIMIT

    def run(self, evidence: Evidence) -> Iterator[CheckResult]:
        """`gate` stores no model, and so has none to check."""
        if evidence.serve:
            yield from super().run(evidence)

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        assert evidence.serve is not None
        rows = evidence.splits.churn_rows
        gated = evidence.probabilities[0 if rows is evidence.rows else 1][:_SERVED_ROWS]
        served = evidence.serve(rows.sample.frame.iloc[:_SERVED_ROWS])
        gap = float(np.max(np.abs(gated - served))) if served is not None and gated.shape == served.shape else math.nan
        return exact_check(self.name, gap, limit)

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        step = "Make the model give the same probabilities each time that it is loaded, and run again."
        return Advice("change_settings", cause, step)

    def figures(self, result: CheckResult, metric: float | None) -> tuple[str, str, str]:
        return self.figure(result.estimate) if result.estimate else "0", "", self.figure(result.limit)
