"""Load a registered version."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient

from churngate.core.data.release import Release, logged_scores
from churngate.errors import StoredModelError
from churngate.model import store
from churngate.model.policy import Policy
from churngate.model.predictor import ExternalScores
from churngate.tracking.adopted import open_foreign
from churngate.tracking.client import download
from churngate.tracking.packaging import STORED
from churngate.tracking.registry import Version


def load_version(client: MlflowClient, version: Version) -> Release:
    """Load a version with today's code."""
    with TemporaryDirectory() as scratch:
        if version.record.gate == "adopted":
            foreign = open_foreign(download(client, version.source, scratch), version.record.positive)
            return Release(ExternalScores(foreign.scores, _adopted_policy(version)), version.number)
        return _open(download(client, f"{version.source}/{STORED}", scratch), version)


def load_for_retrain(client: MlflowClient, version: Version, champion_scores: str | None) -> Release:
    """Load the champion. Where logged scores stand in for it, only its contract and its policy need be readable."""
    if not champion_scores:
        return load_version(client, version)
    if version.record.gate == "adopted":
        return Release(logged_scores(champion_scores, _adopted_policy(version)), version.number)
    with TemporaryDirectory() as scratch:
        folder = download(client, f"{version.source}/{STORED}", scratch)
        try:
            return _open(folder, version)
        except StoredModelError:
            contract, policy = store.load_rules(folder)
    return Release(logged_scores(champion_scores, policy), version.number, contract)


def _open(folder: Path, version: Version) -> Release:
    model = store.load(folder)
    suite, profile = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("suite", "profile"))
    return Release(model, version.number, model.contract, suite, profile, version.record.fingerprint)


def _adopted_policy(version: Version) -> Policy:
    return Policy(version.record.threshold or 0.5)
