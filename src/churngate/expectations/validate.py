"""Run a suite on a dataset: drafted rules on the cells as churngate read them, and a user's as pandas would."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.validation import Finding, Validation
from churngate.errors import SettingsError, shorten
from churngate.expectations.as_pandas import PandasView
from churngate.expectations.as_read import as_read_view
from churngate.expectations.engine import Outcome, run_rules
from churngate.expectations.findings import finding
from churngate.expectations.rule import Rule, build_rule
from churngate.expectations.suite import FORMAT, Suite, format_of, is_as_read, positive_column
from churngate.model.reading.cells import normalize_name

_HOLDS_AS_READ = '. It holds on the cells as churngate reads them: to check those, give it "meta": {"as_read": true}'


def validate(dataset: Dataset, suite: Suite, only: Set[str] | None = None) -> Validation:
    """Run every expectation, or those on the table and on `only` these columns, given by their normalized names."""
    if (format_of(suite) or FORMAT) > FORMAT:
        raise SettingsError("the suite was written by a newer churngate", "upgrade churngate")
    names = {normalize_name(name): name for name in (*dataset.frame, positive_column(dataset))}
    rules = [build_rule(stored, names, as_read=is_as_read(stored, suite)) for stored in suite["expectations"]]
    rules = [rule for rule in rules if only is None or set(map(normalize_name, rule.columns)) <= only]
    # Great Expectations reports a missing column at each expectation's own severity, where a warning would hide it.
    absent = {name for rule in rules for name in rule.columns} - set(names.values())
    findings = [Finding("critical", name, f'column "{shorten(name)}" is missing', "absent") for name in absent]
    runnable = [rule for rule in rules if absent.isdisjoint(rule.columns)]
    findings += _findings(dataset, runnable, lenient=format_of(suite) == 1)
    return Validation(len(rules), tuple(sorted(findings, key=lambda f: (f.severity != "critical", f.message))))


def _findings(dataset: Dataset, rules: list[Rule], *, lenient: bool) -> Iterator[Finding]:
    """In format 1 every rule ran on the cells as read, so with `lenient` one that holds there stops no run."""
    in_pandas = _run_in_pandas(dataset, [rule for rule in rules if not rule.as_read])
    unsettled = [rule for rule in rules if rule.as_read or not _holds(in_pandas[rule])]
    as_read = run_rules(unsettled, as_read_view(dataset, rules)) if unsettled else {}
    for rule, outcome in as_read.items():
        first = in_pandas.get(rule)
        # A rule that checks nothing with pandas' types may have been written for churngate's.
        if first is None or (outcome.was_checked and not first.was_checked):
            if not _holds(outcome):
                yield finding(rule, outcome, dataset.frame)
            continue
        found = finding(rule, first, dataset.table)
        if _holds(outcome) and _has_same_rows(dataset, first.rows, outcome.rows):
            severity = "warning" if lenient and found.severity == "critical" else found.severity
            found = replace(found, severity=severity, message=found.message + _HOLDS_AS_READ)
        yield found


def _run_in_pandas(dataset: Dataset, rules: list[Rule]) -> dict[Rule, Outcome]:
    view, groups = PandasView(dataset), defaultdict(list)
    for rule in rules:
        groups[view.changes_for(rule)].append(rule)
    outcomes: dict[Rule, Outcome] = {}
    for changes, group in groups.items():
        outcomes |= run_rules(group, view.frame(group, changes))
    return outcomes


def _holds(outcome: Outcome) -> bool:
    return outcome.success and outcome.was_checked


def _has_same_rows(dataset: Dataset, in_table: pd.Index, in_frame: pd.Index) -> bool:
    """Tell whether a condition selects the same labelled rows in both views."""
    lines = dataset.table.index[in_table]
    return lines[lines.isin(dataset.frame.index)].equals(dataset.frame.index[in_frame])
