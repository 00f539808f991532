"""Load a registered version, or any model that MLflow can name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from churngate.config.temporary import temporary_folder
from churngate.config.urls import public_url
from churngate.data.release import Release, logged_scores
from churngate.errors import SettingsError, StoredModelError, shorten
from churngate.model import checksums, layout, store
from churngate.model.background import Background
from churngate.model.foreign import Foreign, Inputs, inputs_of
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.pipeline.sources import is_uri, pack_folder
from churngate.tables import describe_source
from churngate.tracking.client import download, has_files
from churngate.tracking.moves import moves_of
from churngate.tracking.packaging import STORED
from churngate.tracking.registry import Registry, Version, champion_of
from churngate.tracking.uris import files_named, store_of, version_named


class FilesGoneError(StoredModelError):
    """A version is in the registry, but some or all of its files have been deleted or damaged."""


def load_version(client: MlflowClient, version: Version) -> Release:
    """Load a version with today's code."""
    record = version.record
    with _files_of(client, version) as folder:
        if record.gate == "adopted":
            return replace(_open_folder(folder, record.threshold, record.positive), number=version.number)
        return _open(folder, version)


def load_for_retrain(client: MlflowClient, version: Version, champion_scores: str | None) -> Release:
    """Load the champion. Where logged scores stand in for it, it need not run, nor even have its files."""
    if not champion_scores:
        return load_version(client, version)
    if version.record.gate == "adopted":
        threshold = version.record.threshold or version.record.own_threshold or 0.5
        return Release(logged_scores(champion_scores, ThresholdPolicy(threshold)), version.number)
    try:
        with _files_of(client, version) as folder:
            try:
                return _open(folder, version)
            except StoredModelError:
                contract, policy = store.load_rules(folder)
    except FilesGoneError:
        return Release(logged_scores(champion_scores, ThresholdPolicy(0.5)), version.number, files_gone=True)
    return Release(logged_scores(champion_scores, policy), version.number, contract)


def load_by_name(name: str, threshold: float | None) -> Release:
    """Load a folder or a URI. A version that churngate registered decides as it is served, whatever `threshold` is."""
    client = store_of(name, home_first=True) if name.startswith("models:/") else None
    version = version_named(client, name) if client else None
    if client and version and (version.record.gate != "adopted" or version.record.positive):
        return load_version(client, version)
    with fetched(name, client) as folder:
        return _open_folder(folder, threshold)


@contextmanager
def fetched(name: str, client: MlflowClient | None = None) -> Iterator[Path]:
    """Yield the folder of a model that is named by a URI or a path."""
    if not is_uri(name):
        yield Path(name).expanduser()
        return
    with temporary_folder() as scratch:
        try:
            client = client or (store_of(name) if name.startswith(("models:", "runs:")) else None)
            folder = download(client, files_named(client, name) if client else name, scratch)
        except (MlflowException, OSError, ImportError) as error:
            raise SettingsError(
                f"cannot load a model from {describe_source(name)}: {shorten(str(error), 200)}",
                "give a folder with an MLmodel file, or set MLFLOW_TRACKING_URI for a models:/ or runs:/ URI",
            ) from error
        yield folder


@contextmanager
def _files_of(client: MlflowClient, version: Version) -> Iterator[Path]:
    """Yield a copy of the folder that a version is loaded from, and explain any file that is missing or damaged."""
    with temporary_folder() as scratch:
        try:
            folder = download(client, _folder_uri(version), scratch)
        except (MlflowException, OSError) as error:
            # Each kind of store has its own error for a missing folder, but they all list it as empty.
            if has_files(client, _folder_uri(version)):
                raise
            raise _files_gone(client, version) from error
        if version.record.gate == "adopted" and not (folder / "MLmodel").exists():
            raise _files_gone(client, version)
        try:
            # A trained model checks each file as it reads it, so that its policy outlives damage to its estimators.
            if version.record.gate == "adopted":
                checksums.verify(folder)
            yield folder
        except checksums.DamagedFileError as error:
            fault = "missing" if isinstance(error.__cause__, FileNotFoundError) else "damaged"
            raise _files_gone(client, version, fault, f" ({error.message})") from error
        except (FileNotFoundError, StoredModelError) as error:
            if isinstance(error, FileNotFoundError) or isinstance(error.__cause__, FileNotFoundError):
                raise _files_gone(client, version) from error
            raise


def _folder_uri(version: Version) -> str:
    return version.source if version.record.gate == "adopted" else f"{version.source}/{STORED}"


def _files_gone(client: MlflowClient, version: Version, fault: str = "missing", detail: str = "") -> FilesGoneError:
    """Word the error, with the ways out that are open."""
    registry = Registry(client, version.name)
    entry = registry.existing()
    champion, ways = champion_of(entry), ["restore them from a backup"]
    promoted = {move.version for move in moves_of(entry)} - {champion, version.number}
    earlier = (other for other in reversed(registry.versions()) if other.number in promoted)
    if whole := next((other for other in earlier if has_files(client, _folder_uri(other))), None):
        ways.append(f"go back to an earlier champion with `churngate rollback --to {whole.number} --reason WHY`")
    if version.number == champion:
        ways.append("put its logged scores in a column and retrain with --champion-scores COL")
        ways.append("start again under another --name")
    else:
        ways.append("retrain to make a new version")
    which = f'version {version.number} of "{version.name}"' + (", the champion," if version.number == champion else "")
    return FilesGoneError(
        f"{which} cannot be loaded: files are {fault} in {shorten(public_url(version.source), 300)}{detail}",
        ", or ".join(ways),
    )


def _open_folder(folder: Path, threshold: float | None, positive: str | None = None) -> Release:
    if (folder / STORED).is_dir():
        return _open(folder / STORED, None)
    # Only `adopt` records a positive label, and in format 2 it stored no types.
    inputs, background = stored_inputs(folder)
    estimator = replace(pack_folder(folder), positive=positive or "1", by_name=bool(inputs or not positive))
    inputs_of(estimator)
    rule = ThresholdPolicy(threshold) if threshold else None
    return Release(Foreign(estimator, rule, inputs=inputs, background=background))


def stored_inputs(folder: Path) -> tuple[Inputs | None, Background]:
    """Return the types that were fixed for a model's columns, and its background, if it has been adopted."""
    if not (file := folder / layout.INPUTS_FILE).exists():
        return None, ()
    with checksums.reading(file.name):
        stored = json.loads(file.read_bytes())
        return layout.inputs_from_json(stored), layout.background_from_json(stored)


def _open(folder: Path, version: Version | None) -> Release:
    model = store.load(folder)
    suite, profile = store.load_json(folder, "suite"), store.load_profile(folder)
    number, fingerprint = (version.number, version.record.fingerprint) if version else (None, None)
    return Release(model, number, model.contract, suite, profile, fingerprint)
