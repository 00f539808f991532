"""One registered model: its versions, their verdicts and its aliases."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from churngate.errors import ChurngateError, SettingsError, listing
from churngate.tracking.client import unless_absent

CHAMPION, CHALLENGER = "champion", "challenger"
# The most that an MLflow 2 server takes in a tag or a description.
LONGEST_TEXT = 5000
_RECORD = "churngate.record"


class HiddenModelError(ChurngateError):
    """The server will not show a name to this user. It answers so whether or not a model has that name."""


@dataclass(frozen=True)
class Record:
    """What is kept with a version. `gate` is passed, rejected, inconclusive, or adopted where no gate ran.

    A version that `waits` has passed, and is left for `approve`. An adopted one with no `threshold` decides for itself;
    its `own_threshold`, where it shows one, is for logged scores that stand in for it.
    """

    gate: str = "adopted"
    reason: str = "It was not registered by churngate."
    method: str | None = None
    judged_against: int | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)
    churn: float | None = None
    gate_rows: int | None = None
    fingerprint: str | None = None
    positive: str | None = None
    threshold: float | None = None
    waits: bool = False
    own_threshold: float | None = None


@dataclass(frozen=True)
class Version:
    """A registered version."""

    name: str
    number: int
    created: str
    run_id: str | None
    source: str
    record: Record
    description: str = field(default="", compare=False)


def timestamp(moment: datetime | None = None) -> str:
    """Return a moment, by default now, in ISO form and in UTC."""
    return (moment or datetime.now(UTC)).isoformat(timespec="seconds")


class Registry:
    """The registry's entry for one name, which need not exist yet."""

    def __init__(self, client: MlflowClient, name: str) -> None:
        self.client, self.name = client, name

    def entry(self) -> Any:
        """Return MLflow's registered model, with its aliases and tags as of one moment, or None."""
        try:
            with unless_absent():
                return self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code == "PERMISSION_DENIED" and "permission" in error.message.lower():
                raise HiddenModelError(
                    f'MLflow accepted the login, but either has no model named "{self.name}" or gives this user no '
                    "permission to read it",
                    "check --name, or ask the server's administrator for permission on that registered model",
                ) from error
            raise

    def claim(self) -> Any:
        """Return the entry, or None for a new name, on behalf of a run that may add a version.

        Where the server hides names, only creating one shows that it was free. Its creator may then read it.
        """
        try:
            return self.entry()
        except HiddenModelError:
            if self._create():
                return None
        try:
            # A racing run of the same user may have created it.
            return self.entry()
        except HiddenModelError as error:
            raise HiddenModelError(
                f'MLflow accepted the login, but this user has no permission on the registered model "{self.name}"',
                "ask the server's administrator for EDIT on it, or use another --name",
            ) from error

    def is_unused(self) -> bool:
        """Tell whether a run could start a history under this name."""
        try:
            return not self.claim()
        except HiddenModelError:
            return False

    def existing(self) -> Any:
        """Return the entry, or say which names there are."""
        if entry := self.entry():
            return entry
        names = [model.name for model in self.client.search_registered_models(max_results=50)]
        hint = f"set --name to one of {listing(names)}" if names else "run `churngate run` first"
        raise SettingsError(f'no model is named "{self.name}"', hint)

    def champion(self) -> Version | None:
        """Return the version that the alias points to, on behalf of a run that may replace it."""
        number = champion_of(self.claim())
        return self.version(number) if number else None

    def aliased(self, alias: str) -> int:
        """Return the number that an alias points to."""
        if alias not in (aliases := self.existing().aliases):
            raise SettingsError(f'"{self.name}" has no alias "{alias}"', f"it has {listing(aliases) or 'none'}")
        return int(aliases[alias])

    def served(self, number: int | None = None) -> Version:
        """Return a version by number, or else the champion, which must exist."""
        if number is not None or (number := champion_of(self.existing())):
            return self.version(number)
        waiting = [version.number for version in self.versions() if version.record.waits]
        why = f"version {waiting[-1]} waits for sign-off" if waiting else "no version has been promoted"
        raise SettingsError(
            f'"{self.name}" has no champion: {why}',
            "see `churngate history`, then `approve` a version or name it with --version",
        )

    def version(self, number: int) -> Version:
        """Return one version."""
        with unless_absent():
            return _version(self.client.get_model_version(self.name, str(number)))
        self.existing()
        raise SettingsError(f'"{self.name}" has no version {number}', f"see `churngate history --name {self.name}`")

    def versions(self) -> list[Version]:
        """Return every version, oldest first."""
        found: list[Any] = []
        token = None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", max_results=1000, page_token=token)
            found += page
            if not (token := page.token):
                return sorted(map(_version, found), key=lambda version: version.number)

    def register(self, run_id: str, source: str, record: Record) -> int:
        """Register a run's model with its record, in one write. A retry finds the version that the last try made."""
        if not self.entry():
            self._create()
        earlier = self.client.search_model_versions(f"name = '{self.name}' and run_id = '{run_id}'")
        tags, description = to_tags(asdict(record)) | {"gate": record.gate}, record.reason[:LONGEST_TEXT]
        made = (
            earlier[0]
            if earlier
            else self.client.create_model_version(self.name, source, run_id, tags, description=description)
        )
        # Racing runs may set the alias in any order, so each looks again for a newer version afterwards.
        marked, newest = 0, int(made.version)
        while marked != newest:
            self.client.set_registered_model_alias(self.name, CHALLENGER, str(marked := newest))
            newest = max(int(version.version) for version in self.entry().latest_versions)
        return int(made.version)

    def _create(self) -> bool:
        """Create the entry, and tell whether it is new."""
        try:
            self.client.create_registered_model(self.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return False
        return True


def champion_of(entry: Any) -> int | None:
    """Return the number that an entry's alias points to; MLflow gives an int on SQLite and a str over HTTP."""
    return int(entry.aliases[CHAMPION]) if entry and CHAMPION in entry.aliases else None


def _version(found: Any) -> Version:
    stored = from_tags(found.tags)
    record = Record(**{item.name: stored[item.name] for item in fields(Record) if item.name in stored})
    created = timestamp(datetime.fromtimestamp(found.creation_timestamp / 1000, UTC))
    return Version(
        found.name, int(found.version), created, found.run_id or None, found.source, record, found.description or ""
    )


def to_tags(record: Mapping[str, Any]) -> dict[str, str]:
    """Return the record as a tag of JSON. If that has no room, its longest keys are spread over numbered tags."""
    kept, moved = dict(record), {}
    while len(json.dumps(kept)) > LONGEST_TEXT:
        key = max(kept, key=lambda key: len(json.dumps(kept[key])))
        moved[key] = kept.pop(key)
    rest = json.dumps(moved) if moved else ""
    parts = [rest[start : start + LONGEST_TEXT] for start in range(0, len(rest), LONGEST_TEXT)]
    return {_RECORD: json.dumps(kept)} | {f"{_RECORD}.{number:03}": part for number, part in enumerate(parts, 1)}


def from_tags(tags: Mapping[str, str]) -> dict[str, Any]:
    """Return the record in a version's tags. It is empty where churngate did not register the version."""
    rest = "".join(tags[key] for key in sorted(tags) if key.startswith(f"{_RECORD}."))
    return json.loads(tags.get(_RECORD, "{}")) | json.loads(rest or "{}")
