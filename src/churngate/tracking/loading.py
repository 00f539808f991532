"""Load a registered version."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.artifacts
from mlflow import MlflowClient

from churngate.core.monitoring.drift import Profile
from churngate.core.splitting.population import Adopted, logged_scores
from churngate.errors import StoredModelError
from churngate.model import store
from churngate.model.scoring import Link, Model
from churngate.tracking.packaging import STORED
from churngate.tracking.registry import Version


@dataclass(frozen=True, repr=False)
class Loaded:
    """A version, ready to score. An adopted one has no suite and no profile."""

    version: Version
    model: Model | Adopted
    suite: dict[str, Any] | None = None
    profile: Profile | None = None

    @property
    def own(self) -> Model | None:
        """The model, where churngate trained it."""
        return self.model if isinstance(self.model, Model) else None

    @property
    def ancestors(self) -> tuple[Link, ...]:
        """The chain that a `hold` model would carry."""
        return (replace(self.own.links[0], version=self.version.number), *self.own.links[1:]) if self.own else ()


def download(client: MlflowClient, uri: str, folder: str) -> Path:
    """Copy artifacts into a folder, through this client's servers."""
    found = mlflow.artifacts.download_artifacts(
        uri, dst_path=folder, tracking_uri=client.tracking_uri, registry_uri=client._registry_uri
    )
    return Path(found)


def load_version(client: MlflowClient, version: Version) -> Loaded:
    """Load a version with today's code."""
    if version.record.gate == "adopted":
        from churngate.tracking.adopted import load_adopted

        return Loaded(version, load_adopted(client, version))
    with TemporaryDirectory() as scratch:
        folder = download(client, f"{version.source}/{STORED}", scratch)
        suite, profile = (
            json.loads((folder / f"{name}.json").read_text(encoding="utf-8")) for name in ("suite", "profile")
        )
        return Loaded(version, store.load(folder), suite, Profile.from_dict(profile))


def load_for_retrain(client: MlflowClient, version: Version, champion_scores: str | None) -> Loaded:
    """Load the champion. Where logged scores stand in for it, it need not be one that can still be run."""
    if not champion_scores:
        return load_version(client, version)
    if version.record.gate != "adopted":
        with suppress(StoredModelError):
            return load_version(client, version)
    return Loaded(version, logged_scores(champion_scores))
