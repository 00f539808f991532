"""One expectation of a suite, and what it needs of a table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from churngate.data.dataset import Dataset
from churngate.errors import SettingsError, shorten
from churngate.expectations.suite import Suite, positive_column, texts_in, upgraded
from churngate.model.reading.cells import normalize_name

COLUMN_KEYS = ("column", "column_A", "column_B")
# Words in the names of the expectations that order their values or do arithmetic on them.
_MEASURES = (
    "column_values_to_be_between", "_min_", "_max_", "_mean_", "_median_", "_sum_", "_stdev_", "_quantile_",
    "_z_scores_", "_outliers", "_increasing", "_decreasing", "_greater_than_b",
)  # fmt: skip
# Words in the names of those about values that look at other rows too, or at the column's type.
_ACROSS_ROWS = ("_to_be_unique", "_z_scores_", "_outliers", "_increasing", "_decreasing", "_of_type", "_type_list")


@dataclass(frozen=True, eq=False)
class Rule:
    """An expectation. One that is `as_read` is about the cells as churngate read them, not as pandas would.

    One that `was_as_read` may have been written for those cells, so it stops no run while it holds on them.
    """

    expectation: Any
    as_read: bool
    was_as_read: bool

    @cached_property
    def kwargs(self) -> dict[str, Any]:
        """Its arguments, as they are stored."""
        return dict(self.expectation.configuration.kwargs)

    @cached_property
    def columns(self) -> list[str]:
        """The columns that it checks."""
        named = [self.kwargs.get(key) for key in COLUMN_KEYS]
        about_header = "columns_to_match" in self.expectation.expectation_type
        return [name for name in (*named, *(() if about_header else self.kwargs.get("column_list", ()))) if name]

    @property
    def condition(self) -> dict[str, Any]:
        """The arguments that select its rows; none where it is about them all."""
        keys = ("row_condition", "condition_parser") if self.kwargs.get("row_condition") else ()
        return {key: self.kwargs.get(key) for key in keys}

    @property
    def measured(self) -> list[str]:
        """The columns whose values it takes for numbers or dates."""
        listed = self.kwargs.get("value_set")
        lists_numbers = isinstance(listed, list) and {type(value) for value in listed} in ({int}, {float}, {int, float})
        is_measure = any(word in self.expectation.expectation_type for word in _MEASURES)
        return self.columns if lists_numbers or is_measure else []

    @property
    def is_about_rows(self) -> bool:
        """Whether each row meets it or not, whatever the other rows hold."""
        kind = self.expectation.expectation_type
        return hasattr(self.expectation, "mostly") and not any(word in kind for word in _ACROSS_ROWS)

    @property
    def needs_other_columns(self) -> bool:
        """Whether its outcome may depend on more than its own `columns`."""
        is_about_header = not self.columns and "row_count" not in self.expectation.expectation_type
        return bool(self.condition) or is_about_header or self.kwargs.get("column_index") is not None

    def for_every_row(self) -> "Rule":
        """Return a rule about rows that no row may break."""
        return replace(self, expectation=self.expectation.copy(update={"mostly": 1.0}))

    def mentions(self, name: str) -> bool:
        """Tell whether a column's name is anywhere in its arguments, as it is in a condition written as a query."""
        return any(name in text for text in texts_in(self.kwargs))

    def orders_rows_by(self, name: str) -> bool:
        """Tell whether its condition compares a column by size."""
        return _orders_by(self.kwargs.get("row_condition"), name)


def load_rules(suite: Suite, dataset: Dataset) -> list[Rule]:
    """Return the rules of a suite of any format, with their columns named as today's table names them."""
    names = {normalize_name(name): name for name in (*dataset.frame, positive_column(dataset))}
    return [_rule(stored, names) for stored in upgraded(suite)]


def _rule(stored: Any, names: dict[str, str]) -> Rule:
    try:
        kwargs = {k: names.get(normalize_name(v), v) if k in COLUMN_KEYS else v for k, v in stored["kwargs"].items()}
        fields: dict[str, Any] = {key: value for key, value in stored.items() if key != "id"} | {"kwargs": kwargs}
        expectation, meta = ExpectationConfiguration(**fields).to_domain_obj(), stored.get("meta") or {}
        return Rule(expectation, bool(meta.get("as_read")), bool(meta.get("was_as_read")))
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise SettingsError(
            f"the suite has an expectation that is not valid: {shorten(str(stored), 150)}", shorten(cause, 200)
        ) from None


def _orders_by(condition: Any, name: str) -> bool:
    if isinstance(condition, dict) and "conditions" in condition:
        return any(_orders_by(part, name) for part in condition["conditions"])
    texts = list(texts_in(condition))
    return any(name in text for text in texts) and any("<" in text or ">" in text for text in texts)
