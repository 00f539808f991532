"""Load a registered version, or any model that MLflow can name."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from churngate.core.data.release import Release, logged_scores
from churngate.errors import SettingsError, StoredModelError, shorten
from churngate.model import store
from churngate.model.foreign import Foreign, inputs_of
from churngate.model.policies.policy import Policy
from churngate.pipeline.sources import is_uri, pack_folder
from churngate.tables import describe_source
from churngate.tracking.client import connect, download
from churngate.tracking.packaging import STORED
from churngate.tracking.registry import Registry, Version

_REGISTERED = re.compile(r"models:/([^/@]+)(?:/(\d+)|@(\w[\w-]*))")


def load_version(client: MlflowClient, version: Version) -> Release:
    """Load a version with today's code."""
    record = version.record
    with TemporaryDirectory() as scratch:
        if record.gate == "adopted":
            folder = download(client, version.source, scratch)
            return replace(_open_folder(folder, record.threshold, record.positive), number=version.number)
        return _open(download(client, f"{version.source}/{STORED}", scratch), version)


def load_for_retrain(client: MlflowClient, version: Version, champion_scores: str | None) -> Release:
    """Load the champion. Where logged scores stand in for it, only its contract and its policy need be readable."""
    if not champion_scores:
        return load_version(client, version)
    if version.record.gate == "adopted":
        threshold = version.record.threshold or version.record.own_threshold or 0.5
        return Release(logged_scores(champion_scores, Policy(threshold)), version.number)
    with TemporaryDirectory() as scratch:
        folder = download(client, f"{version.source}/{STORED}", scratch)
        try:
            return _open(folder, version)
        except StoredModelError:
            contract, policy = store.load_rules(folder)
    return Release(logged_scores(champion_scores, policy), version.number, contract)


def load_by_name(name: str, threshold: float | None) -> Release:
    """Load a folder or a URI. A version that churngate registered decides as it is served, whatever `threshold` is."""
    if match := _REGISTERED.fullmatch(name):
        registry = Registry(connect(create=False), match[1])
        version = registry.version(int(match[2]) if match[2] else registry.aliased(match[3]))
        if version.record.gate != "adopted" or version.record.positive:
            return load_version(registry.client, version)
    with fetched(name) as folder:
        return _open_folder(folder, threshold)


@contextmanager
def fetched(name: str) -> Iterator[Path]:
    """Yield the folder of a model that is named by a URI or a path."""
    if not is_uri(name):
        yield Path(name).expanduser()
        return
    with TemporaryDirectory() as scratch:
        try:
            client = connect(create=False) if name.startswith(("models:", "runs:")) else None
            folder = download(client, name, scratch)
        except (MlflowException, OSError, ImportError) as error:
            raise SettingsError(
                f"cannot load a model from {describe_source(name)}: {shorten(str(error), 200)}",
                "give a folder with an MLmodel file, or set MLFLOW_TRACKING_URI for a models:/ or runs:/ URI",
            ) from error
        yield folder


def _open_folder(folder: Path, threshold: float | None, positive: str | None = None) -> Release:
    if (folder / STORED).is_dir():
        return _open(folder / STORED, None)
    inputs_of(estimator := replace(pack_folder(folder), positive=positive or "1"))
    return Release(Foreign(estimator, Policy(threshold) if threshold else None))


def _open(folder: Path, version: Version | None) -> Release:
    model = store.load(folder)
    suite, profile = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("suite", "profile"))
    number, fingerprint = (version.number, version.record.fingerprint) if version else (None, None)
    return Release(model, number, model.contract, suite, profile, fingerprint)
