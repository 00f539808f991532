"""Hold a sampled table to a suite. A rule about single rows is counted in each batch, and judged on the sum."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.expectations.as_read import as_read_view
from churngate.expectations.engine import Outcome
from churngate.expectations.rule import Rule
from churngate.expectations.validate import RuleResult, failures, results
from churngate.model.reading.cells import Flags

_EXAMPLES, _NO_CELLS = 3, pd.DataFrame()
# Words in the names of expectations whose figure grows with the rows, so that a sample says nothing of it.
_GROWS_WITH_ROWS = ("_sum_to_be_between", "unique_value_count", "proportion_of_unique")


@dataclass(frozen=True, repr=False)
class Tally:
    """How many rows a rule `judged`, how many of them broke it, and the raw cells of the first few."""

    judged: int
    broken: int
    examples: pd.DataFrame

    def __add__(self, other: "Tally") -> "Tally":
        parts = [part for part in (self.examples, other.examples) if len(part)]
        examples = pd.concat(parts).head(_EXAMPLES) if parts else self.examples
        return Tally(self.judged + other.judged, self.broken + other.broken, examples)


def tallies(batch: Dataset, rules: Sequence[Rule]) -> list[Tally]:
    """Count the rows of one batch that break each rule."""
    drafted, found = [rule for rule in rules if _is_as_drafted(rule)], dict[Rule, Tally]()
    view = as_read_view(batch, drafted)
    for rule in drafted:
        judged, broken = _by_pandas(rule, view[rule.columns[0]])
        found[rule] = _tally(rule, batch.frame, judged, len(places := np.flatnonzero(broken)), places)
    strict = {rule.for_every_row(): rule for rule in rules if rule not in found}
    for one in results(batch, list(strict)):
        count, first = (one.outcome.found.get(key) for key in ("unexpected_count", "partial_unexpected_index_list"))
        judged = 0 if one.outcome.error else one.outcome.judged
        found[strict[one.rule]] = _tally(one.rule, one.cells, judged, count or 0, first or [])
    return [found[rule] for rule in rules]


def _is_as_drafted(rule: Rule) -> bool:
    """Tell whether a rule is of the three kinds that fill a drafted suite.

    Great Expectations takes as long to set up each rule as to run it on a batch, so these are counted without it.
    """
    kind, arguments = rule.expectation.expectation_type.removeprefix("expect_column_values_to_"), rule.kwargs
    has_numbers = all(type(arguments.get(key)) in (int, float) for key in ("min_value", "max_value"))
    is_range = kind == "be_between" and has_numbers and not (arguments.get("strict_min") or arguments.get("strict_max"))
    return rule.as_read and not rule.condition and (is_range or kind in ("not_be_null", "be_in_set"))


def _by_pandas(rule: Rule, cells: pd.Series) -> tuple[int, Flags]:
    values = cells.to_numpy() if cells.dtype.kind == "f" else None
    present = cells.notna().to_numpy() if values is None else ~np.isnan(values)
    if "value_set" in rule.kwargs:
        return int(np.count_nonzero(present)), present & ~cells.isin(rule.kwargs["value_set"]).to_numpy()
    if "min_value" not in rule.kwargs:
        return len(cells), ~present
    if values is None:
        return 0, np.zeros(len(cells), dtype=bool)
    return int(np.count_nonzero(present)), (values < rule.kwargs["min_value"]) | (values > rule.kwargs["max_value"])


def _tally(rule: Rule, cells: pd.DataFrame, judged: int, broken: int, places: Sequence[int] | np.ndarray) -> Tally:
    if not broken:
        return Tally(judged, 0, _NO_CELLS)
    examples = cells[[name for name in rule.columns if name in cells]].iloc[list(places[:_EXAMPLES])].astype(object)
    examples.attrs = {}
    return Tally(judged, broken, examples)


def failures_in_whole(sample: Dataset, rules: Sequence[Rule], counted: Mapping[Rule, Tally]) -> Iterator[RuleResult]:
    """Judge the rules that were `counted` on every row, and those on the table's size. The others see the sample."""
    assert sample.whole is not None
    some_rows, others = pd.RangeIndex(1), []
    for rule in rules:
        kind = rule.expectation.expectation_type
        if (tally := counted.get(rule)) and tally.judged:
            if tally.broken and (tally.judged - tally.broken) / tally.judged < rule.kwargs.get("mostly", 1):
                found = {"unexpected_count": tally.broken, "element_count": tally.judged}
                places = {"partial_unexpected_index_list": list(range(len(tally.examples)))}
                yield RuleResult(rule, Outcome(False, some_rows, found | places), tally.examples)
        elif kind.startswith("expect_table_row_count") and not rule.condition:
            rows = sample.whole.labelled if rule.as_read else sample.whole.rows
            low, high = (rule.kwargs.get(key, rule.kwargs.get("value")) for key in ("min_value", "max_value"))
            if rows < (low or 0) or (high is not None and rows > high):
                yield RuleResult(rule, Outcome(False, some_rows, {"observed_value": rows}), _NO_CELLS)
        elif "row_count" in kind or any(word in kind for word in _GROWS_WITH_ROWS):
            yield RuleResult(rule, Outcome(True, some_rows, {}, "only a sample of the table is held"), _NO_CELLS)
        else:
            others.append(rule)
    if others:
        even = sample if sample.whole.even.all() else sample.take(np.flatnonzero(sample.whole.even))
        yield from failures(replace(even, whole=None), others)
