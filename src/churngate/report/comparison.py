"""The verdict of `gate`, on two models that it was given."""

from collections.abc import Iterator, Sequence

import numpy as np

from churngate.core.gate.assessment import Assessment
from churngate.core.verdict import Verdict, outcome_of
from churngate.errors import shorten
from churngate.report.reason import reason_for


def write_comparison(assessment: Assessment, rows: int, name: str, notes: Sequence[str]) -> Verdict:
    """Return the verdict. It promotes nothing, so at best it is `passed`."""
    outcome = outcome_of(assessment.checks)
    return Verdict(
        outcome="passed" if outcome == "promoted" else outcome,
        name=name,
        reason=reason_for(assessment),
        checks=assessment.checks,
        rows={"gate": len(assessment.gate)},
        churn_rows=rows,
        metrics=assessment.metrics,
        churn=assessment.churn,
        policy=assessment.policy.kind,
        bands=assessment.bands,
        segments=assessment.segments,
        notes=(*_notes(assessment, rows), *notes),
    )


def _notes(assessment: Assessment, rows: int) -> Iterator[str]:
    if "brier" not in assessment.metrics["challenger"]:
        yield "with no labels only churn is checked; --target adds calibration and quality"
    else:
        yield "every row is taken to be new to both models; rows that one learnt from flatter it"
        if len(assessment.gate) < rows:
            yield f"churn is on all {rows:,} rows, and the other checks on the {len(assessment.gate):,} with a label"
        if np.isin(assessment.judged.probability, (0, 1)).all():
            yield "the new model gives only 0 and 1, which calibration and quality take as its probabilities"
    for check in [check for check in assessment.checks if check.rows_needed][:3]:
        yield f"about {check.rows_needed:,} rows would settle {shorten(check.name)}"
