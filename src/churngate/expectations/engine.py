"""Run rules on a frame in Great Expectations."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.execution_engine import PandasExecutionEngine

from churngate.expectations.rule import Rule

# Great Expectations keeps its current context in a global, and a Dask worker checks batches in several threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """What a rule came to. `rows` are the positions that it applied to, and `error` is what it raised.

    Of those rows, a rule about values has `judged` the ones that have a value.
    """

    success: bool
    rows: pd.Index
    found: dict[str, Any]
    error: str | None = None
    judged: int = 0

    @property
    def was_checked(self) -> bool:
        """Whether any row was held to the rule."""
        return self.error is None and len(self.rows) > 0


def run_rules(rules: Sequence[Rule], frame: pd.DataFrame) -> dict[Rule, Outcome]:
    """Return each rule's outcome."""
    with _ONE_AT_A_TIME, _batch(frame) as batch:
        return _outcomes(rules, frame, batch)


def _outcomes(rules: Sequence[Rule], frame: pd.DataFrame, batch: Any) -> dict[Rule, Outcome]:
    # Results come back in another order, so each expectation carries its place.
    expectations = [
        rule.expectation.copy(update={"meta": {"place": at}, **_date_bounds(rule, frame)})
        for at, rule in enumerate(rules)
    ]
    outcomes = {}
    results = batch.validate(gx.ExpectationSuite("churngate", expectations), result_format="BOOLEAN_ONLY").results
    passed = {result.expectation_config.meta["place"] for result in results if result.success}
    for at, rule in enumerate(rules):
        if at in passed:
            outcomes[rule] = Outcome(True, rows := _selected(rule, frame), {}, None, _judged(rule, frame, rows))
            continue
        # Finding the rows at fault is the slow part, so it is done for the failures alone.
        result = batch.validate(expectations[at], result_format="SUMMARY")
        error = _error(result)
        rows = frame.index if error else _selected(rule, frame)
        outcomes[rule] = Outcome(bool(result.success), rows, result.result, error, _judged(rule, frame, rows))
    return outcomes


def _judged(rule: Rule, frame: pd.DataFrame, rows: pd.Index) -> int:
    if not (rule.is_about_rows and "column" in rule.kwargs) or rule.expectation.expectation_type.endswith("be_null"):
        return len(rows)
    cells = frame[rule.kwargs["column"]]
    return int((cells if len(rows) == len(cells) else cells.loc[rows]).count())


@contextmanager
def _batch(frame: pd.DataFrame) -> Iterator[Any]:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    sources = gx.get_context(project_config=config, mode="ephemeral").data_sources
    whole = sources.add_pandas("table").add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
    yield whole.get_batch({"dataframe": frame})
    # The latest context is a global, and its source would keep the frame and all that was worked out from it.
    sources.delete("table")


def _date_bounds(rule: Rule, frame: pd.DataFrame) -> dict[str, datetime]:
    """Return a rule's bounds as times in UTC, like its column: pandas compares no other kind. A date is a whole day."""
    bounds = {}
    if (name := rule.kwargs.get("column")) and frame[name].dtype.kind == "M":
        for side in ("min", "max"):
            if isinstance(bound := getattr(rule.expectation, f"{side}_value", None), date):
                time = pd.to_datetime(bound, utc=True).tz_localize(None).to_pydatetime()
                to_end_of_day = (side == "max") != getattr(rule.expectation, f"strict_{side}", False)
                is_day = not isinstance(bound, datetime)
                bounds[f"{side}_value"] = (
                    datetime.combine(time, datetime.max.time()) if is_day and to_end_of_day else time
                )
    return bounds


def _selected(rule: Rule, frame: pd.DataFrame) -> pd.Index:
    if not rule.condition:
        return frame.index
    try:
        return PandasExecutionEngine(batch_data_dict={"all": frame}).get_domain_records(rule.condition).index
    except Exception:
        # A rule on a column's type or on the header passes without ever evaluating its condition.
        return frame.index[:0]


def _error(result: Any) -> str | None:
    infos = [info for info in (result.exception_info, *result.exception_info.values()) if hasattr(info, "get")]
    raised = [info.get("exception_message") or "an error" for info in infos if info.get("raised_exception")]
    return " ".join(str(raised[0]).split()) if raised else None
