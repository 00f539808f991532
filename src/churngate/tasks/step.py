"""What every task has in common: no hashing of tables, retries for transient faults, and signs of life."""

import functools
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import httpx
import requests
from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.utilities.annotations import opaque
from sqlalchemy.exc import OperationalError

from churngate.errors import DataError, SettingsError
from churngate.pipeline.memory import release_freed_memory
from churngate.progress import heard_by, log, running

P = ParamSpec("P")
R = TypeVar("R")

_BACK_OFF_SECONDS: list[float] = [1, 4, 10]
_TRANSIENT = (
    ConnectionError,
    httpx.TransportError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.RetryError,
    OperationalError,
)

# The task run that started last. An embedded server is stopped only once it has recorded that one.
last_task_run: list[Any] = []


def is_transient(error: BaseException | None) -> bool:
    """Tell whether an error, or one behind it, is a server's that may be gone on the next try."""
    if error is None or isinstance(error, DataError | SettingsError):
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, _TRANSIENT) or status in (429, 500, 502, 503, 504):
        return True
    code = getattr(error, "error_code", None)
    # When MLflow moves a folder, it keeps only the text of each file's error.
    if code == "TEMPORARILY_UNAVAILABLE" or (code and re.search("Max retries exceeded|Connection broken", str(error))):
        return True
    return is_transient(error.__cause__ or error.__context__)


def step(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function a Prefect task."""
    name = function.__name__.replace("_", "-")

    def should_retry(task: Any, task_run: Any, state: Any) -> bool:
        if transient := is_transient(state.data if isinstance(state.data, BaseException) else None):
            log.warning("warning: %s could not reach a server; trying again", name)
        return transient

    # Dask pickles this function with all that it names, so it must name no context variable.
    @functools.wraps(function)
    def tracked(*args: P.args, **kwargs: P.kwargs) -> R:
        last_task_run[:] = [TaskRunContext.get().task_run.id]  # type: ignore[union-attr]
        release_freed_memory()
        with heard_by(get_run_logger().log), running(name):
            return function(*args, **kwargs)

    as_task: Any = task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_BACK_OFF_SECONDS),
        retry_delay_seconds=_BACK_OFF_SECONDS,
        retry_condition_fn=should_retry,
    )(tracked)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        # Prefect would otherwise walk through every list inside the arguments, looking for futures.
        return as_task(*map(opaque, args), **{key: opaque(value) for key, value in kwargs.items()})

    return call
