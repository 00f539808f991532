"""What was found in a table, as values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from churngate.model.reading.cells import normalize_name

# How often luck alone may set off a rule on a sound table, over all the columns and groups that the rule searches.
CHANCE = 0.001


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
    """An expectation that a table does not meet. `severity` is critical, warning or info.

    `sign` is one word for what is wrong, and `remedy` says how to mend it, where correcting the export is not the way.
    """

    severity: str
    column: str | None
    message: str
    sign: str = "expectation"
    remedy: str | None = None

    @property
    def name(self) -> str:
        """What the setting `accept` calls it. It can stand between double quotes in a shell."""
        # A suite sees the labels as the column "TARGET is positive".
        return _plain(f"{(self.column or 'table').removesuffix(' is positive')}:{self.sign}")

    def given(self, accept: Iterable[str]) -> "Finding":
        """Return the finding as a warning, if it would stop a run and the user has accepted it."""
        if self.severity == "critical" and normalize_name(self.name) in {normalize_name(_plain(one)) for one in accept}:
            return replace(self, severity="warning", message=f'{self.message} (accepted as "{self.name}")')
        return self


def _plain(name: str) -> str:
    return re.sub(r'["$`\\!\x00-\x1f]', "_", name)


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
