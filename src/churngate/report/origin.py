"""Which data and which code made a version."""

import subprocess
from dataclasses import dataclass
from importlib.metadata import version

from churngate.data.dataset import Dataset
from churngate.data.time_column import time_text


@dataclass(frozen=True)
class Origin:
    """Any field is None where it is not known.

    `rows` are the labelled ones, and `first` and `last` their times. `churngate` is its version. `commit` is that of
    the user's project, and ends in "-dirty" where files had been changed since.
    """

    table: str | None = None
    rows: int | None = None
    first: str | None = None
    last: str | None = None
    fingerprint: str | None = None
    churngate: str | None = None
    commit: str | None = None

    @classmethod
    def of(cls, table: str, dataset: Dataset) -> "Origin":
        """Describe a table that is being learnt from, here and now. `table` must hold no secret."""
        first = last = None
        if dataset.time:
            times = dataset.rows.numbers(dataset.time)
            first, last = time_text(times.min(), dataset.time), time_text(times.max(), dataset.time)
        return cls(table, dataset.labelled_rows, first, last, churngate=version("churngate"), commit=_commit())

    @property
    def period(self) -> str:
        """The times that the rows cover."""
        return f"{self.first} to {self.last}" if self.first else ""

    @property
    def data(self) -> str:
        """The table, its rows and their period."""
        return ", ".join(filter(None, [self.table, f"{self.rows:,} rows" if self.rows else "", self.period]))

    @property
    def code(self) -> str:
        """churngate's version and the project's commit."""
        commit, _, dirty = (self.commit or "").partition("-")
        parts = [
            self.churngate and f"churngate {self.churngate}",
            commit and f"project at commit {commit[:10]}",
            dirty and "with uncommitted changes",
        ]
        return ", ".join(filter(None, parts))


def _commit() -> str | None:
    """Return the commit of the current folder, if it is in a repository and git is installed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
