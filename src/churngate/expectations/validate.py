"""Run a suite on a dataset: drafted rules on the cells as churngate read them, and a user's as pandas would."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import pandas as pd

from churngate.data.dataset import Dataset
from churngate.expectations.as_pandas import PandasView
from churngate.expectations.as_read import as_read_view
from churngate.expectations.engine import Outcome, run_rules
from churngate.expectations.rule import Rule

# Great Expectations keeps a mask of the rows for each rule that it has run, and copies of some columns.
_MOST_CHECKED_CELLS = 16_000_000


@dataclass(frozen=True, repr=False)
class RuleResult:
    """A rule's outcome, and the raw `cells` that it ran on."""

    rule: Rule
    outcome: Outcome
    cells: pd.DataFrame
    holds_as_read: bool = False


def failures(dataset: Dataset, rules: list[Rule]) -> Iterator[RuleResult]:
    """Run rules whose columns the table has, and yield those that fail or check nothing."""
    return (one for one in results(dataset, rules) if not _holds(one.outcome))


def results(dataset: Dataset, rules: list[Rule]) -> Iterator[RuleResult]:
    """Yield each rule's outcome, in the view of the table that it was meant for."""
    in_pandas = _run_in_pandas(dataset, [rule for rule in rules if not rule.as_read])
    unsettled = [rule for rule in rules if rule.as_read or not _holds(in_pandas[rule])]
    as_read = _run_in_turns(unsettled, partial(as_read_view, dataset, rules), len(dataset.frame))
    yield from (RuleResult(rule, outcome, dataset.table) for rule, outcome in in_pandas.items() if _holds(outcome))
    for rule, outcome in as_read.items():
        first = in_pandas.get(rule)
        # A rule that checks nothing with pandas' types may have been written for churngate's.
        if first is None or (outcome.was_checked and not first.was_checked):
            yield RuleResult(rule, outcome, dataset.frame)
        else:
            holds_as_read = _holds(outcome) and _has_same_rows(dataset, first.rows, outcome.rows)
            yield RuleResult(rule, first, dataset.table, holds_as_read)


def _run_in_pandas(dataset: Dataset, rules: list[Rule]) -> dict[Rule, Outcome]:
    view, groups = PandasView(dataset), defaultdict(list)
    for rule in rules:
        groups[view.changes_for(rule)].append(rule)
    outcomes: dict[Rule, Outcome] = {}
    for changes, group in groups.items():
        outcomes |= _run_in_turns(group, partial(view.frame, group, changes), len(dataset.table))
    return outcomes


def _run_in_turns(rules: list[Rule], view: Callable[[set[str] | None], pd.DataFrame], rows: int) -> dict[Rule, Outcome]:
    """Run a few rules at a time on a large table. `view` gives the columns that they need, or for None all."""
    outcomes, at_once = dict[Rule, Outcome](), max(1, _MOST_CHECKED_CELLS // max(rows, 1))
    for start in range(0, len(rules), at_once):
        some = rules[start : start + at_once]
        names = {name for rule in some for name in rule.columns}
        needs_all = not names or any(rule.needs_other_columns for rule in some)
        outcomes |= run_rules(some, view(None if needs_all else names))
        if len(rules) > at_once:
            # Great Expectations' objects refer to each other, so only a collection frees the columns that they hold.
            gc.collect(1)
    return outcomes


def _holds(outcome: Outcome) -> bool:
    return outcome.success and outcome.was_checked


def _has_same_rows(dataset: Dataset, in_table: pd.Index, in_frame: pd.Index) -> bool:
    """Tell whether a condition selects the same labelled rows in both views."""
    lines = dataset.table.index[in_table]
    return lines[lines.isin(dataset.frame.index)].equals(dataset.frame.index[in_frame])
