"""Run independent fits on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from churngate.errors import ChurngateError, SettingsError
from churngate.tables import describe_source
from churngate.training.fits import Fit, SubmitFit, TrainingData, Variation, fit

_CONNECT_SECONDS = 15


class Sealed:
    """Holds a large value where neither Prefect nor Dask will look inside it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def sealed_fit(data: Sealed, variation: Sealed) -> Sealed:
    """Make one fit, on a worker."""
    return Sealed(fit(data.value, variation.value))


@contextmanager
def connect(scheduler: str) -> Iterator[Any]:
    """Yield a client of a scheduler that has a worker."""
    try:
        from distributed import Client

        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ImportError:
        raise SettingsError("a scheduler needs the `dask` extra", "install churngate with [dask]") from None
    except (OSError, ValueError) as error:
        raise ChurngateError(
            f"cannot reach the Dask scheduler at {describe_source(scheduler)}", "check --scheduler"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=4 * _CONNECT_SECONDS)
        except TimeoutError:
            raise ChurngateError("the Dask scheduler has no worker", "start one with `dask worker ADDRESS`") from None
        yield client


def ship(client: Any, value: Any) -> Any:
    """Send a value once. The scheduler keeps it as a task, since scattered data would die with its worker."""
    import dask

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.compute(dask.delayed(Sealed(value), traverse=False))


def fits_on(client: Any) -> SubmitFit:
    """Return a way to begin fits on a cluster."""
    # By id, with the data kept so that its id stays its own.
    shipped: dict[int, tuple[TrainingData, Any]] = {}

    def submit(data: TrainingData, variation: Variation) -> Callable[[], Fit]:
        if id(data) not in shipped:
            shipped[id(data)] = data, ship(client, data)
        arguments = shipped[id(data)][1], Sealed(variation)
        future = client.submit(sealed_fit, *arguments, pure=False)
        return lambda: future.result().value

    return submit
