"""Run independent fits side by side, each on one worker."""

from collections.abc import Callable
from typing import Any

from churngate.pipeline.cluster.connection import Cluster, Sealed
from churngate.training.fits import Fit, SubmitFit, TrainingData, Variation, fit


def sealed_fit(data: Sealed, variation: Sealed) -> Sealed:
    """Make one fit, on a worker."""
    return Sealed(fit(data.value, variation.value))


def fits_on(cluster: Cluster) -> SubmitFit:
    """Return a way to begin fits on a cluster."""
    cluster.connect()
    # By id, with the data kept so that its id stays its own.
    shipped: dict[int, tuple[TrainingData, Any]] = {}

    def submit(data: TrainingData, variation: Variation) -> Callable[[], Fit]:
        if id(data) not in shipped:
            shipped[id(data)] = data, cluster.ship(data)
        future = cluster.submit(sealed_fit, shipped[id(data)][1], Sealed(variation))
        return lambda: cluster.result(future, "fit").value

    return submit
