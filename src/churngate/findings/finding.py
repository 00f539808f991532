"""What a detector has found, as a value."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

# How often luck alone may set off a rule on a sound table, over all the columns and groups that the rule searches.
CHANCE = 0.001


@dataclass(frozen=True)
class Finding:
    """A sign that the data may be wrong. Its `severity` is critical, which stops a run, or else warning or info.

    `sign` is one word that tells a kind's findings about one column apart. A refusal is headed by the `problem`, and
    its hint is the `remedy` and then, where the user `can_accept` the finding, how to do that.
    """

    kind: str
    columns: tuple[str, ...]
    message: str
    severity: str = "warning"
    sign: str | None = None
    problem: str = "the table looks damaged"
    remedy: str = "correct the export"
    can_accept: bool = True

    @property
    def column(self) -> str | None:
        """The column that it is most about; None where it is about the whole table."""
        return next(iter(self.columns), None)

    @property
    def name(self) -> str:
        """What the setting `accept` calls it."""
        # A suite sees the labels as the column "TARGET is positive".
        return shell_safe(f"{(self.column or 'table').removesuffix(' is positive')}:{self.sign or self.kind}")

    def to_dict(self) -> dict[str, Any]:
        """Return it as one of the `warnings` of a verdict or a backtest."""
        return {"kind": self.kind, "columns": list(self.columns), "message": self.message}


@dataclass(frozen=True)
class Validation:
    """How many expectations a table was held to, and all that was found in it before training."""

    expectations: int
    findings: tuple[Finding, ...]

    @property
    def met(self) -> int:
        """How many of the expectations were met."""
        return self.expectations - sum(finding.kind == "expectation" for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `validation.json` holds."""
        keys = ("severity", "column", "message", "sign", "remedy")
        findings = [{key: getattr(finding, key) for key in keys} for finding in self.findings]
        return {"expectations": self.expectations, "findings": findings}


def shell_safe(name: str) -> str:
    """Return a name that can stand between double quotes in a shell."""
    return re.sub(r'["$`\\!\x00-\x1f]', "_", name)


def without_repeats(findings: Iterable[Finding], seen: set[str] | None = None) -> Iterator[Finding]:
    """Yield the first finding of each kind and name that is not among those `seen`, and add it to them."""
    seen = set() if seen is None else seen
    for finding in findings:
        if (key := f"{finding.kind} {finding.name}") not in seen:
            seen.add(key)
            yield finding
