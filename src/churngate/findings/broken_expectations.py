"""The rules of a suite that a table breaks, and in words how it does."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.profile.growth import Growth
from churngate.errors import listing, shorten
from churngate.expectations.engine import Outcome
from churngate.expectations.every_row import Tally, failures_in_whole
from churngate.expectations.rule import COLUMN_KEYS, Rule
from churngate.expectations.suite import DRAFTED, positive_column
from churngate.expectations.validate import RuleResult, failures
from churngate.findings.evidence import TableWithSuite
from churngate.findings.finding import Finding
from churngate.findings.new_rows import NewRows
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column, examples

_UNSAID = (*COLUMN_KEYS, "batch_id", "result_format", "row_condition", "condition_parser", "mostly")
_WORDS = {"min_value": "from", "max_value": "up to", "value_set": "one of"}
_HOLDS_AS_READ = '. It holds on the cells as churngate reads them: to check those, give it "meta": {"as_read": true}'
# On fewer rows, a rule such as "99% are present" is broken by luck too often.
_ROWS_FOR_A_SHARE = 300


def find_broken_expectations(table: TableWithSuite, _: Settings) -> Iterator[Finding]:
    """Yield a finding for each rule that fails or checks nothing. Users settle those of their own suite in it."""
    for finding in _broken(table.dataset, table.rules, table.growing, table.counted):
        if table.is_users_suite:
            remedy = f"{finding.remedy}; if the change is real, edit the suite"
            yield replace(finding, remedy=remedy, can_accept=False)
        else:
            yield finding


def find_broken_shares(new: NewRows, _: Settings) -> Iterator[Finding]:
    """Hold the new rows alone to the user's critical rules that most rows must meet. Old rows can hide a breach."""
    shares = [rule for rule in new.users_rules if 0.5 <= float(rule.kwargs.get("mostly", 1)) < 1]
    critical, rows = [rule for rule in shares if rule.expectation.severity.value == "critical"], new.sets[0]
    if critical and rows.name != "rows" and len(rows.part) >= _ROWS_FOR_A_SHARE:
        for finding in _broken(new.dataset.take(rows.part.positions), critical, {}, {}):
            if finding.severity == "critical":
                yield replace(finding, message=f"in {len(rows.part):,} {rows.name}, {finding.message}")


def _broken(
    dataset: Dataset, rules: list[Rule], growing: Mapping[Column, Growth], counted: Mapping[Rule, Tally]
) -> list[Finding]:
    # Great Expectations reports a missing column at each expectation's own severity, where a warning would hide it.
    absent = {name for rule in rules for name in rule.columns} - {*dataset.frame, positive_column(dataset)}
    findings = [_finding(name, f'column "{shorten(name)}" is missing', "critical", "absent") for name in absent]
    rules = [rule for rule in rules if absent.isdisjoint(rule.columns)]
    for failure in failures_in_whole(dataset, rules, counted) if dataset.whole else failures(dataset, rules):
        findings.append(_outgrown(failure.rule, dataset, growing) or _described(failure))
    return sorted(findings, key=lambda finding: (finding.severity != "critical", finding.message))


def _outgrown(rule: Rule, dataset: Dataset, growing: Mapping[Column, Growth]) -> Finding | None:
    """Return a mere remark where a drafted range is broken only by values that time accounts for."""
    expectation, why = rule.expectation, rule.expectation.description
    column = next((one for one in growing if [normalize_name(one.name)] == [*map(normalize_name, rule.columns)]), None)
    # A user who has made a drafted warning critical means its limits.
    is_as_drafted = why in DRAFTED and (DRAFTED[why] or expectation.severity.value != "critical")
    if not (column and is_as_drafted and expectation.expectation_type == "expect_column_values_to_be_between"):
        return None
    low, high = growing[column].widen(rule.kwargs.get("min_value", -np.inf), rule.kwargs.get("max_value", np.inf))
    values = dataset.rows.numbers(column)[~dataset.rows.is_missing(column)]
    if not len(values) or np.mean((low <= values) & (values <= high)) < rule.kwargs.get("mostly", 1):
        return None
    message = f'column "{shorten(column.name)}" has left its earlier range, as it moves with time'
    return _finding(rule.columns[0], message, "info", "expectation")


def _finding(column: str | None, message: str, severity: str, sign: str) -> Finding:
    columns = (column,) if column else ()
    return Finding("expectation", columns, message, severity, sign, "the table breaks its expectations")


def _described(failure: RuleResult) -> Finding:
    rule, outcome = failure.rule, failure.outcome
    expectation, column = rule.expectation, next(iter(rule.columns), None)
    severity = expectation.severity.value
    # A rule that checked nothing is always shown, but a condition may rightly select no row.
    if outcome.success or (severity == "info" and not outcome.was_checked):
        severity = "warning"
    subject = f'column "{shorten(column)}"' if column else "the table"
    why = f"{shorten(expectation.description, 200)}: " if expectation.description else ""
    message = f"{subject}: {why}expected {_wanted(rule)}; {_seen(outcome, failure.cells.get(column))}"
    if failure.holds_as_read:
        message += _HOLDS_AS_READ
        severity = "warning" if rule.was_as_read and severity == "critical" else severity
    return _finding(column, message, severity, DRAFTED.get(expectation.description) or "expectation")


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
