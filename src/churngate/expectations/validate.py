"""Run a suite on a dataset, and say what it found."""

from collections.abc import Set
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from churngate.core.data.dataset import Dataset
from churngate.core.data.validation import Finding, Validation
from churngate.errors import SettingsError, listing, shorten
from churngate.expectations.suite import FORMAT, Suite, positive_column
from churngate.expectations.view import suite_view
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import examples

_COLUMN_KEYS = ("column", "column_A", "column_B")


def validate(dataset: Dataset, suite: Suite, only: Set[str] | None = None) -> Validation:
    """Run every expectation, or those on the table and on `only` these columns, given by their normalized names."""
    if (suite.get("meta") or {}).get("churngate_format", FORMAT) > FORMAT:
        raise SettingsError("the suite was written by a newer churngate", "upgrade churngate")
    names = {normalize_name(name): name for name in (*dataset.frame, positive_column(dataset))}
    expectations = [_build(stored, names) for stored in suite["expectations"]]
    expectations = [e for e in expectations if only is None or set(map(normalize_name, _columns(e))) <= only]
    used = dict.fromkeys(name for expectation in expectations for name in _columns(expectation))
    spellings = [(e.column, e.value_set) for e in expectations if isinstance(getattr(e, "value_set", None), list)]
    frame = suite_view(dataset, used, spellings)
    # Great Expectations reports a missing column at each expectation's own severity, where a warning would hide it.
    findings = [Finding("critical", name, f'column "{shorten(name)}" is missing') for name in used if name not in frame]
    runnable = [e for e in expectations if all(name in frame for name in _columns(e))]
    if runnable:
        batch = _batch(frame)
        results = batch.validate(gx.ExpectationSuite("churngate", runnable), result_format="BOOLEAN_ONLY").results
        # Finding the rows at fault is the slow part, so it is done for the failures alone.
        for failed in (result.expectation for result in results if not result.success):
            findings.append(_finding(failed, batch.validate(failed, result_format="SUMMARY"), dataset))
    return Validation(len(expectations), tuple(sorted(findings, key=lambda f: (f.severity != "critical", f.message))))


def _build(stored: Any, names: dict[str, str]) -> Any:
    """Make an expectation, with its columns named as today's table names them."""
    try:
        kwargs = {k: names.get(normalize_name(v), v) if k in _COLUMN_KEYS else v for k, v in stored["kwargs"].items()}
        fields: dict[str, Any] = {key: value for key, value in stored.items() if key != "id"} | {"kwargs": kwargs}
        return ExpectationConfiguration(**fields).to_domain_obj()
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise SettingsError(
            f"the suite has an expectation that is not valid: {shorten(str(stored), 150)}", shorten(cause, 200)
        ) from None


def _columns(expectation: Any) -> list[str]:
    named = [getattr(expectation, key, None) for key in _COLUMN_KEYS]
    about_header = "columns_to_match" in expectation.expectation_type
    return [name for name in (*named, *(() if about_header else getattr(expectation, "column_list", ()))) if name]


def _batch(frame: pd.DataFrame) -> Any:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("table")
    return (
        source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    )


def _finding(expectation: Any, result: Any, dataset: Dataset) -> Finding:
    column = next(iter(_columns(expectation)), None)
    subject = f'column "{shorten(column)}"' if column else "the table"
    found, wanted = result.result, expectation.configuration.kwargs
    rule = (
        expectation.expectation_type.removeprefix("expect_")
        .removeprefix("column_")
        .removeprefix("table_")
        .replace("_", " ")
    )
    limits = ", ".join(
        f"{key} {listing(value, 4) if isinstance(value, list) else shorten(str(value))}"
        for key, value in wanted.items()
        if key not in (*_COLUMN_KEYS, "batch_id", "result_format") and (key, value) != ("mostly", 1)
    )
    if "unexpected_count" in found:
        seen = f"{found['unexpected_count']:,} of {found['element_count']:,} rows do not"
        if column in dataset.frame and (positions := found.get("partial_unexpected_index_list")):
            seen += f": {examples(dataset.frame[column], np.isin(np.arange(len(dataset.frame)), positions))}"
    elif "observed_value" in found:
        value = found["observed_value"]
        seen = f"found {value:.4g}" if isinstance(value, float) else f"found {shorten(str(value))}"
    else:
        errors = [
            info.get("exception_message")
            for info in (result.exception_info, *result.exception_info.values())
            if hasattr(info, "get")
        ]
        seen = f"it could not be checked: {shorten(str(next(filter(None, errors), 'no result')), 150)}"
    why = f"{shorten(expectation.description, 200)}: " if expectation.description else ""
    return Finding(
        expectation.severity.value,
        column,
        f"{subject}: {why}expected {rule}{f' ({limits})' if limits else ''}; {seen}",
    )
