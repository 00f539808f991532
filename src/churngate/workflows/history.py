"""`history`: every version of a model, its verdict, what made it, and every move of the alias."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from churngate.config import Settings
from churngate.config.environment import home
from churngate.errors import SettingsError, cause_of
from churngate.progress import warn
from churngate.report.blocks import Grid, Shown
from churngate.report.history import history_blocks
from churngate.report.origin import Origin
from churngate.tracking.client import connect
from churngate.tracking.lineage import VersionRun, run_of
from churngate.tracking.moves import Move, moves_of, outcome_and_reason
from churngate.tracking.registry import Registry, Version, champion_of

FORMAT = 1


@dataclass(frozen=True)
class ListedVersion:
    """A version, how its run ended, and what it was made from."""

    version: int
    created: str
    outcome: str
    reason: str
    method: str | None
    judged_against: int | None
    churn: float | None
    checks: list[dict[str, Any]]
    run_id: str | None
    cause: str | None
    warning: str | None
    origin: Origin
    metrics: dict[str, dict[str, float]]


@dataclass(frozen=True, repr=False)
class History(Shown):
    """A name's versions and the moves of its alias, both oldest first."""

    name: str
    champion: int | None
    versions: list[ListedVersion]
    moves: list[Move]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `history --json` prints."""
        return {"format": FORMAT} | asdict(self)

    def blocks(self) -> list[str | Grid]:
        return history_blocks(self.to_dict())


def history(settings: Settings) -> History:
    """Read a name's history from the registry."""
    name = settings.model_name
    return history_of(Registry(connect(create=False), name))


def history_of(registry: Registry) -> History:
    """Read the history of a registry's name."""
    moves = moves_of(entry := registry.existing())
    versions = [_listed(version, run_of(registry.client, version), moves) for version in registry.versions()]
    return History(registry.name, champion_of(entry), versions, moves)


def page_path(name: str) -> Path:
    """Return where the page of a name's history is kept."""
    return home() / "reports" / f"{name}-history.html"


def write_page(found: History) -> Path | None:
    """Write the history as a page in the home, and return where. A home that can only be read gives a warning."""
    from churngate.report.history_page import as_page

    try:
        home(create=True)
        path = page_path(found.name)
        path.parent.mkdir(exist_ok=True)
        files = {one.version: f"{found.name}-v{one.version}.html" for one in found.versions}
        reports = {number: quote(file) for number, file in files.items() if path.with_name(file).exists()}
        path.write_text(as_page(found.to_dict(), reports), encoding="utf-8")
    except (OSError, SettingsError) as error:
        warn(f"the page was not written: {cause_of(error)}")
        return None
    return path


def _listed(version: Version, run: VersionRun, moves: list[Move]) -> ListedVersion:
    record = version.record
    return ListedVersion(
        version.number, version.created, *outcome_and_reason(version, moves), record.method, record.judged_against,
        record.churn, record.checks, version.run_id, run.cause, run.warning, run.origin, run.metrics,
    )  # fmt: skip
