"""Say in words how a table fails a rule."""

from typing import Any

import numpy as np
import pandas as pd

from churngate.data.validation import Finding
from churngate.errors import listing, shorten
from churngate.expectations.engine import Outcome
from churngate.expectations.rule import COLUMN_KEYS, Rule
from churngate.model.reading.columns import examples

_UNSAID = (*COLUMN_KEYS, "batch_id", "result_format", "row_condition", "condition_parser", "mostly")
_WORDS = {"min_value": "from", "max_value": "up to", "value_set": "one of"}
# The drafted rules that stop a run, by their descriptions, under the words that the search for damage uses too.
_SIGNS = {
    "the export may be cut short": "short",
    "the labels may be swapped": "swapped",
    "the column has gone empty": "missing",
    "its unit may have changed": "rescaled",
}


def finding(rule: Rule, outcome: Outcome, cells: pd.DataFrame) -> Finding:
    """Describe a rule that failed or checked nothing. `cells` are the raw rows that it ran on."""
    expectation, column = rule.expectation, next(iter(rule.columns), None)
    severity = expectation.severity.value
    # A rule that checked nothing is always shown, but a condition may rightly select no row.
    if outcome.success or (severity == "info" and not outcome.was_checked):
        severity = "warning"
    subject = f'column "{shorten(column)}"' if column else "the table"
    why = f"{shorten(expectation.description, 200)}: " if expectation.description else ""
    message = f"{subject}: {why}expected {_wanted(rule)}; {_seen(outcome, cells.get(column))}"
    return Finding(severity, column, message, _SIGNS.get(expectation.description, "expectation"))


def _wanted(rule: Rule) -> str:
    name = rule.expectation.expectation_type.removeprefix("expect_").removeprefix("column_").removeprefix("table_")
    limits = ", ".join(
        f"{_WORDS.get(key, key)} {listing(value, 4) if isinstance(value, list) else shorten(str(value))}"
        for key, value in rule.kwargs.items()
        if key not in _UNSAID
    )
    wanted = name.replace("_", " ") + (f" ({limits})" if limits else "")
    if isinstance(share := rule.kwargs.get("mostly"), float) and share < 1:
        wanted += f" in {share * 100:g}% of rows"
    if not rule.condition:
        return wanted
    condition = rule.expectation.row_condition
    return f"{wanted} where {shorten(getattr(condition, 'pass_through_filter', repr(condition)), 150)}"


def _seen(outcome: Outcome, cells: Any) -> str:
    found = outcome.found
    if outcome.error:
        return f"it could not be checked: {shorten(outcome.error, 150)}"
    if not outcome.was_checked:
        return "its condition selects no row, so nothing was checked"
    if "unexpected_count" in found and "element_count" in found:
        seen = f"{found['unexpected_count']:,} of {found['element_count']:,} rows do not"
        if cells is not None and (positions := found.get("partial_unexpected_index_list")):
            seen += f": {examples(cells, np.isin(np.arange(len(cells)), positions))}"
        return seen
    if "observed_value" not in found:
        return "that is not so"
    value = found["observed_value"]
    return f"found {value:.4g}" if isinstance(value, float) else f"found {shorten(str(value))}"
