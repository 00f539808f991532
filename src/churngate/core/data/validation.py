"""What a suite found in a table, as a value."""

from dataclasses import dataclass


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
