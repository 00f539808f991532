"""What the registry says of the versions in a ledger: each one's budget, and the champion that it replaced."""

from churngate.auditing.versions import ServedVersion
from churngate.config import Reading, Settings
from churngate.data.release import Release
from churngate.errors import SettingsError, StoredModelError
from churngate.tracking.client import unless_absent
from churngate.tracking.loading import load_version
from churngate.tracking.moves import moves_of
from churngate.tracking.registry import Registry, champion_of
from churngate.workflows.promote import settings_of
from churngate.workflows.spend import fitted_version


class Versions:
    """A name's versions, each loaded once. One that cannot be loaded gets a line in `notes`, and stops nothing."""

    def __init__(self, registry: Registry) -> None:
        entry = registry.existing()
        self.champion, self.notes = champion_of(entry), list[str]()
        self._registry, self._moves = registry, moves_of(entry)
        self._known = {version.number: version for version in registry.versions()}
        self._releases: dict[int, Release | None] = {}

    def served(self, numbers: list[int]) -> dict[int, ServedVersion]:
        """Return the champion and these versions, newest first."""
        wanted = filter(None, [self.champion, *sorted(numbers, reverse=True)])
        return {number: self._served(number) for number in dict.fromkeys(wanted)}

    def with_inherited(self, settings: Settings, *, needs_table: bool) -> Settings:
        """Fill in what a caller with no settings file leaves out: the champion's delay, labels and table."""
        if not (champion := self._known.get(self.champion or 0)):
            return settings
        fitted, logged = fitted_version(champion, self._known), dict[str, str]()
        with unless_absent():
            logged = self._registry.client.get_run(fitted.run_id).data.params if fitted.run_id else {}
        own = {key: getattr(settings, key) or logged.get(key) for key in ("label_delay", "target", "positive")}
        own["positive"] = own["positive"] or fitted.record.positive
        if needs_table and not settings.data and "data" in logged:
            stored = settings_of(self._registry, fitted)
            own |= {key: getattr(stored, key) for key in {"data", *Reading.model_fields} - settings.model_fields_set}
            own["data"] = stored.data
        return settings.model_copy(update=own)

    def _served(self, number: int) -> ServedVersion:
        version, release = self._known.get(number), self._release(number)
        fitted = fitted_version(version, self._known).number if version else number
        previous = next((move.previous for move in self._moves if move.version == fitted), None)
        checks = version.record.checks if version else []
        limits = {check["name"]: check["limit"] for check in checks}
        earlier = self._release(previous) if previous and release else None
        return ServedVersion(number, fitted, previous, release, earlier, limits.get("churn"), limits.get("turnover"))

    def _release(self, number: int) -> Release | None:
        if number not in self._releases:
            try:
                self._releases[number] = release = load_version(self._registry.client, self._registry.version(number))
            except (StoredModelError, SettingsError) as error:
                self._releases[number] = None
                self.notes.append(
                    f"version {number} is compared with no other, and its flips are not counted: {error.message}"
                )
            else:
                if not release.trained_model:
                    self.notes.append(
                        f"version {number} was trained elsewhere; any rows that it learnt from flatter it"
                    )
        return self._releases[number]
