"""Run a flow here, on the user's Prefect server, the one that `churngate up` runs, or one started for the purpose."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import Any

from churngate.config import Settings
from churngate.config.disk import full_disk
from churngate.config.environment import PREFECT_TAG, home, prefect_server, running_servers
from churngate.config.secret import login_of
from churngate.errors import SettingsError
from churngate.servers.process import HOST, Child, listen, server_on
from churngate.workflows.in_memory import InMemory

_FLUSH_SECONDS = 10


@contextmanager
def own_prefect_server(port: int = 0, *, embedded: bool) -> Iterator[tuple[Child, int]]:
    """Start a Prefect server on the database in CHURNGATE_HOME. Yield it and its port, before it is ready."""
    folder = home(create=True) / "prefect"
    if error := full_disk():
        raise error
    login = login_of(home())
    folder.mkdir(exist_ok=True)
    listener = listen(port, "--prefect-port")
    port = listener.getsockname()[1]
    environment = {
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": f"http://{HOST}:{port}/api",
        "PREFECT_API_AUTH_STRING": login,
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_ENABLED": str(not embedded),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "60",
        # By default a restart forgets the leases on concurrency slots, and those slots are never freed.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": str(not embedded),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    with server_on(listener, "prefect", "prefect_server", ["embedded" if embedded else "full"], environment) as server:
        yield server, port


@contextmanager
def orchestration() -> Iterator[Callable[[], None]]:
    """Yield a function that connects Prefect to its server.

    Call it after importing the flows, which takes seconds: a server that has to be started does so meanwhile.
    """
    with ExitStack() as stack:
        of_up = f"{address}/api" if (address := running_servers().get("prefect")) else None
        url = prefect_server() or of_up
        server, port = (None, 0) if url else stack.enter_context(own_prefect_server(embedded=True))
        # The home's secret goes to the home's own servers alone.
        is_own = not url or url.rstrip("/") == of_up
        login = login_of(home()) if is_own else os.environ.get("PREFECT_API_AUTH_STRING")

        @cache
        def connect() -> None:
            from prefect import tags
            from prefect.settings import temporary_settings

            if server:
                server.wait_until_healthy(port, "/api/health")
            # Prefect reads the environment only on import, so the URL and the login are passed as settings.
            api: dict[Any, str] = {"api.url": url or f"http://{HOST}:{port}/api"}
            if login:
                api["api.auth_string"] = login
            stack.enter_context(temporary_settings(api))
            stack.enter_context(tags(PREFECT_TAG))
            stack.callback(_drain, wait_for_records=server is not None)

        yield connect


def run_flow(
    name: str,
    settings: Settings,
    *arguments: Any,
    given: InMemory | None = None,
    connect: Callable[[], None] | None = None,
) -> Any:
    """Run a flow in this process, and return its result or raise its error. `connect` shares an `orchestration`."""
    with nullcontext(connect) if connect else orchestration() as connected:
        from prefect.exceptions import ParameterTypeError

        from churngate.flows.parameters import in_memory

        flow = getattr(import_module(f"churngate.flows.{'retrain' if name == 'retrain' else 'operations'}"), name)
        connected()
        token = in_memory.set(given or InMemory())
        try:
            state = flow(settings, *arguments, return_state=True)
        finally:
            in_memory.reset(token)
        # Where an event loop is running, as in a notebook, Prefect would return a coroutine. A new thread has no loop.
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(state.result, raise_on_failure=False).result()
    if isinstance(result, ParameterTypeError):
        raise SettingsError(str(result).partition("- ")[2])
    if isinstance(result, BaseException):
        raise result
    return result


def _drain(*, wait_for_records: bool) -> None:
    """Flush Prefect's queued logs and events, and optionally wait until the server has stored the last task run."""
    from prefect import get_client
    from prefect.events.worker import EventsWorker
    from prefect.exceptions import ObjectNotFound
    from prefect.logging.handlers import APILogWorker

    from churngate.tasks.step import last_task_run

    # Where an event loop is running, as in a notebook, `drain_all` does not block. A new thread has no loop.
    with ThreadPoolExecutor(1) as thread:
        for worker in (APILogWorker, EventsWorker):
            thread.submit(worker.drain_all, timeout=_FLUSH_SECONDS, at_exit=False).result()
    deadline = time.monotonic() + _FLUSH_SECONDS
    with get_client(sync_client=True) as client:
        while wait_for_records and last_task_run and time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                if (state := client.read_task_run(last_task_run[0]).state) and state.is_final():
                    break
            time.sleep(0.03)
    last_task_run.clear()
