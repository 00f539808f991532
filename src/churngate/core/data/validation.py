"""What was found in a table, as values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataWarning:
    """A sign that the table may be wrong, which changes no outcome.

    Its `kind` is `reading`, `expectation`, or one of the two signs of a leak: `too_good` and `leaning`.
    """

    kind: str
    columns: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class Finding:
    """An expectation that a table does not meet. `severity` is critical, warning or info."""

    severity: str
    column: str | None
    message: str


@dataclass(frozen=True)
class Validation:
    """How many expectations were run, and those that were not met."""

    expectations: int
    findings: tuple[Finding, ...]

    def messages(self, severity: str) -> list[str]:
        """Return the findings of one severity."""
        return [finding.message for finding in self.findings if finding.severity == severity]

    def warnings(self) -> list[DataWarning]:
        """Return the findings that warn."""
        found = (finding for finding in self.findings if finding.severity == "warning")
        return [DataWarning("expectation", (one.column,) if one.column else (), one.message) for one in found]
