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

from churngate.core.dataset import Dataset
from churngate.core.inference import category_column, infer_column
from churngate.core.validation import Finding, Validation
from churngate.errors import DataError, SettingsError, listing, shorten
from churngate.expectations.suite import FORMAT, Suite, positive_column
from churngate.model.cells import Categories, fold, locate, read_ids, spell
from churngate.model.columns import Column, examples, read_column
from churngate.model.dates import as_times

_COLUMN_KEYS = ("column", "column_A", "column_B")


def validate(dataset: Dataset, suite: Suite, only: Set[str] | None = None) -> Validation:
    """Run every expectation, or those on the table and on `only` these columns, named as `fold` gives them."""
    if (suite.get("meta") or {}).get("churngate_format", FORMAT) > FORMAT:
        raise SettingsError("the suite was written by a newer churngate", "upgrade churngate")
    expectations = [
        expectation
        for expectation in map(_build, suite["expectations"])
        if only is None or set(map(fold, _columns(expectation))) <= only
    ]
    frame = _frame(dataset, expectations)
    # Great Expectations reports a missing column at each expectation's own severity, where a warning would hide it.
    absent = dict.fromkeys(name for expectation in expectations for name in _columns(expectation) if name not in frame)
    findings = [Finding("critical", name, f'column "{shorten(name)}" is missing') for name in absent]
    runnable = [expectation for expectation in expectations if not absent.keys() & set(_columns(expectation))]
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("table")
    batch = (
        source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    )
    results = (
        batch.validate(gx.ExpectationSuite("churngate", runnable), result_format="BOOLEAN_ONLY").results
        if runnable
        else []
    )
    # Finding the rows at fault is the slow part, so it is done for the failures alone.
    for failed in (result.expectation for result in results if not result.success):
        findings.append(_finding(failed, batch.validate(failed, result_format="SUMMARY"), frame))
    return Validation(len(expectations), tuple(sorted(findings, key=lambda f: (f.severity != "critical", f.message))))


def _build(stored: Any) -> Any:
    try:
        return ExpectationConfiguration(**{key: value for key, value in stored.items() if key != "id"}).to_domain_obj()
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise SettingsError(
            f"the suite has an expectation that is not valid: {shorten(str(stored), 150)}",
            shorten(cause, 200),
        ) from None


def _columns(expectation: Any) -> list[str]:
    named = [getattr(expectation, key, None) for key in _COLUMN_KEYS]
    listed = (
        getattr(expectation, "column_list", None) if "columns_to_match" not in expectation.expectation_type else None
    )
    return [name for name in (*named, *(listed or ())) if name]


def _frame(dataset: Dataset, expectations: list[Any]) -> pd.DataFrame:
    """Return the table as it was read, with names and categories spelt as the suite spells them."""
    names = {fold(name): name for expectation in expectations for name in _columns(expectation)}
    spellings: dict[str, list[Any]] = {}
    for expectation in expectations:
        if isinstance(values := getattr(expectation, "value_set", None), list):
            spellings.setdefault(fold(expectation.column), []).extend(values)
    typed = {fold(column.name): column for column in (*dataset.policy.columns, *dataset.features)}
    columns: dict[str, Any] = {}
    for label, cells in dataset.frame.items():
        name = names.get(fold(label), str(label))
        if column := typed.get(fold(label)):
            values = dataset.rows.values[column]
        elif fold(label) not in names or label == dataset.contract.id:
            columns[name] = (read_ids(cells) if fold(label) in names else cells).array
            continue
        else:
            column, values = _read_leniently(name, cells, dataset)
        columns[name] = _as_pandas(column, values, spellings.get(fold(label), []))
    if (positive := names.get(fold(positive_column(dataset)))) is not None:
        columns[positive] = dataset.labels
    return pd.DataFrame(columns, index=dataset.frame.index, copy=False)


def _read_leniently(name: str, cells: pd.Series, dataset: Dataset) -> tuple[Column, Any]:
    """Read a column that only the suite asks for; what it makes of stray text is for the suite to say."""
    try:
        column = infer_column(name, cells, dataset.dialect)
        return column, read_column(cells, column, dataset.dialect)
    except DataError:
        column = category_column(name, cells, dataset.dialect)
        return column, read_column(cells, column, dataset.dialect)


def _as_pandas(column: Column, values: Any, spellings: list[Any]) -> Any:
    if not isinstance(values, Categories):
        return as_times(values) if column.kind == "date" else values
    at = locate(values.names, [spell(value) for value in dict.fromkeys(spellings)])
    listed = list(dict.fromkeys(spellings))
    codes, names = pd.factorize(
        np.array([listed[i] if i >= 0 else name for i, name in zip(at, values.names, strict=True)], dtype=object)
    )
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], names)


def _finding(expectation: Any, result: Any, frame: pd.DataFrame) -> Finding:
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
        lines = found.get("partial_unexpected_index_list") or []
        if column and lines:
            seen += f": {examples(frame[column].astype(object).fillna(''), frame.index.isin(lines))}"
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
