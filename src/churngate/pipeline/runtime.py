"""What the pipeline asks of its surroundings."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from churngate.config import Settings
from churngate.config.temporary import temporary_folder
from churngate.data.release import Release
from churngate.expectations.suite import Suite, users_suite
from churngate.findings.finding import Validation
from churngate.model import store
from churngate.model.packed import Packed
from churngate.model.reading.cells import Floats
from churngate.model.scoring import Model
from churngate.pipeline.cluster.connection import Cluster
from churngate.pipeline.cluster.fits import fits_on
from churngate.pipeline.cluster.scan import ClusterScan
from churngate.pipeline.dropped import dropped_columns, without_dropped
from churngate.pipeline.reading import batches_of
from churngate.pipeline.sources import open_local
from churngate.pipeline.treatment import FindOffers
from churngate.tables.parts import ParquetTable
from churngate.tables.scan import Scan
from churngate.training.fits import SubmitFit, submit_locally

P = ParamSpec("P")
R = TypeVar("R")


class Runtime:
    """Runs each step in this process and keeps no record. `TrackedRuntime` makes them tasks, and logs to MLflow."""

    # Whether to try other budgets for the advice on a challenger that is held back, which takes several more gates.
    tries_remedies = True

    def __init__(self, objects: Mapping[str, Any] | None = None, cluster: Cluster | None = None) -> None:
        # Models that were given as Python objects, under the names that the settings have for them.
        self.objects = objects or {}
        self.cluster = cluster

    @property
    def is_unattended(self) -> bool:
        """Whether a schedule or an automation started the run, and no person."""
        return False

    def earlier_fingerprints(self) -> list[str]:
        """Return the fingerprints of the champions that led up to today's, without any that were rolled back."""
        return []

    def fetch(self, name: str) -> Packed:
        """Return a model that was trained elsewhere."""
        return open_local(name)

    def offers(self, settings: Settings) -> FindOffers | None:
        """Return what looks up who was treated in the ledger, where there may be one."""
        return None

    def has_offers(self, settings: Settings) -> bool:
        """Tell whether the ledger records any offer."""
        return False

    def scan(
        self, source: str | pd.DataFrame, settings: Settings, champion: Release | None, suite: Suite | None = None
    ) -> Scan:
        """Return a way to go through a table that is too large to hold. Any cluster reads a Parquet table itself.

        It lets go of each dropped column that nothing reads, not even the user's `suite`.
        """
        in_use = None
        if dropped := dropped_columns(settings, champion):
            versions = [version for version in (champion, self.first_champion) if version] if champion else []
            in_use = without_dropped(dropped, settings, versions, suite)
        if self.cluster and (table := ParquetTable.at(source)) and table.is_larger_than(settings.most_rows):
            return ClusterScan(self.cluster, table, in_use)
        return Scan(partial(batches_of, source, settings, champion, [settings.target], in_use), in_use)

    def step(self, function: Callable[P, R]) -> Callable[P, R]:
        """Return a step as it should be called."""
        return function

    def fits(self) -> AbstractContextManager[SubmitFit]:
        """Open the place where fits run."""
        return nullcontext(fits_on(self.cluster) if self.cluster else submit_locally)

    def users_suite(self, settings: Settings) -> Suite | None:
        """Return the suite that the user keeps, if there is one."""
        return users_suite(settings.suite, settings.model_name)

    def record_validation(self, validation: Validation) -> None:
        """Keep what the suite found, whether or not the run goes on."""

    def record_table(self, digest: str, rows: int) -> None:
        """Keep the digest and the size of a table that has passed validation."""

    def store(self, release: Release) -> None:
        """Keep the candidate."""

    def serve(self, model: Model, request: pd.DataFrame) -> Floats | None:
        """Return the probabilities of the stored candidate, loaded back; None where it cannot be served."""
        with temporary_folder() as folder:
            store.save(model, folder)
            return store.load(folder).score(request).probability

    @property
    def first_champion(self) -> Release | None:
        """The name's first champion, where it is known and can be loaded."""
        return None
