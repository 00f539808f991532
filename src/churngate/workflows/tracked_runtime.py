"""The pipeline's surroundings in a retrain: the orchestrator runs each step, and what it makes is logged to MLflow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from churngate.config import Settings
from churngate.config.temporary import temporary_folder
from churngate.data.release import Release
from churngate.errors import shorten
from churngate.findings.finding import Validation
from churngate.ledger import Ledger
from churngate.model.packed import Packed
from churngate.model.reading.cells import Floats
from churngate.model.scoring import Model
from churngate.pipeline.cluster.connection import Cluster
from churngate.pipeline.runtime import P, R, Runtime
from churngate.pipeline.sources import is_uri, pack_folder
from churngate.pipeline.treatment import FindOffers
from churngate.progress import say, warn
from churngate.tracking.client import download
from churngate.tracking.loading import fetched, load_version
from churngate.tracking.moves import lineage, moves_of
from churngate.tracking.packaging import package, serve_once
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run
from churngate.workflows.offers import RecordedOffers
from churngate.workflows.orchestrator import Orchestrator


@dataclass(frozen=True, repr=False)
class TrackedRuntime(Runtime):
    """The runtime of one retrain."""

    registry: Registry
    run: Run
    champion: Release | None
    orchestrator: Orchestrator
    cluster: Cluster | None
    objects: Mapping[str, Any]

    @property
    def is_unattended(self) -> bool:
        return self.orchestrator.is_unattended()

    def earlier_fingerprints(self) -> list[str]:
        champions = lineage(moves_of(self.registry.entry()))
        found = (version.record.fingerprint for version in self.registry.versions() if version.number in champions)
        return list(filter(None, found))

    def fetch(self, name: str) -> Packed:
        if not is_uri(name):
            return super().fetch(name)
        with fetched(name) as folder:
            return pack_folder(folder)

    def offers(self, settings: Settings) -> FindOffers:
        return RecordedOffers(settings)

    def has_offers(self, settings: Settings) -> bool:
        ledger = Ledger.of(settings)
        return ledger.layout() is not None and bool((ledger.read(["chance"])["chance"] > 0).any())

    def step(self, function: Callable[P, R]) -> Callable[P, R]:
        return self.orchestrator.step(function)

    def record_validation(self, validation: Validation) -> None:
        self.run.log_json("validation.json", validation.to_dict())

    def record_table(self, digest: str, rows: int) -> None:
        self.run.log_tags({"data.fingerprint": digest, "data.rows": rows, "validation": "passed"})

    def store(self, release: Release) -> None:
        assert release.trained_model
        with temporary_folder() as scratch:
            extras = {"suite": release.suite, "profile": release.profile}
            self.run.log_folder(package(release.trained_model, extras, scratch), "model")

    def serve(self, model: Model, request: pd.DataFrame) -> Floats | None:
        with temporary_folder() as scratch:
            folder = download(self.run.client, self.run.model_uri, scratch)
            try:
                return serve_once(folder, request)
            except Exception as error:
                warn(f"the logged model cannot be served: {shorten(str(error), 300)}")
                return None

    @cached_property
    def first_champion(self) -> Release | None:
        first = next((move.version for move in moves_of(self.registry.entry()) if move.version), None)
        if first is None or (self.champion and first == self.champion.number):
            return self.champion
        try:
            return load_version(self.registry.client, self.registry.version(first))
        except Exception as error:
            if self.orchestrator.retries(error):
                raise
            say(f"note: churn against version {first}, the first champion, is not reported: it can no longer be run")
            return None
