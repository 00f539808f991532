"""End a flow on an expected error with its message and hint, where Prefect would log a traceback."""

import functools
import logging
from collections.abc import Callable
from typing import Any, ParamSpec

from prefect import get_run_logger
from prefect.runtime import deployment
from prefect.states import Failed

from churngate.config.disk import full_disk
from churngate.errors import ChurngateError
from churngate.flows.forms import with_form_directions

P = ParamSpec("P")


def refusing(body: Callable[P, Any]) -> Callable[P, Any]:
    """Make a flow's body return a failed state for a `ChurngateError` or a full disk. Its caller gets the error."""

    @functools.wraps(body)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            return body(*args, **kwargs)
        except ChurngateError as error:
            return refused(error)
        except Exception:
            if full := full_disk():
                return refused(full)
            raise

    return call


def refused(error: ChurngateError, name: str = "Failed", result: Any = None) -> Any:
    """Log an error, and return the state that ends the run. A caller in this process gets `result`, if there is one."""
    message = with_form_directions(str(error)) if deployment.id else str(error)
    get_run_logger().error("error: %s", message)
    # After a deployment's run has failed, Prefect raises its result, so that has to be an error.
    return Failed(name=name, message=message, data=error if result is None or deployment.id else result)


def _is_news(record: logging.LogRecord) -> bool:
    """Drop the traceback that Prefect logs when it raises that result."""
    return not (record.exc_info and isinstance(record.exc_info[1], ChurngateError))


for _logger in ("prefect.flow_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_is_news)
