"""Give a flow a Prefect server: the user's, the one that `churngate up` runs, or one started for the purpose."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from churngate.config.environment import PREFECT_TAG, home, prefect_server, up_addresses
from churngate.servers.process import HOST, Child, child, listen

_RECORDING_SECONDS = 10


@contextmanager
def own_prefect_server(port: int = 0, *, embedded: bool) -> Iterator[tuple[Child, int]]:
    """Start a Prefect server on the home's database, without waiting for it."""
    folder = home(create=True) / "prefect"
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        with listen(port, "--prefect-port") as listener:
            port = listener.getsockname()[1]
            environment = {
                "PREFECT_HOME": str(folder),
                "PREFECT_API_URL": f"http://{HOST}:{port}/api",
                "PREFECT_UI_API_URL": "/api",
                "PREFECT_SERVER_UI_ENABLED": str(not embedded),
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
                "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
                "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
                "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
                "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "60",
                # A lease kept in memory is lost in a restart, and then its slot never comes back.
                "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
                "PREFECT_API_BLOCKS_REGISTER_ON_START": str(not embedded),
                "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
            }
            arguments = [
                "-m",
                "churngate.servers.prefect_server",
                str(listener.fileno()),
                "embedded" if embedded else "full",
            ]
            server = stack.enter_context(child("prefect", arguments, environment, [listener.fileno()]))
        yield server, port


def address_of_up() -> str | None:
    """Return the Prefect API of a `churngate up` that is serving this home now."""
    with (home(create=True) / "up.lock").open("a") as lock:
        try:
            # Shared, or one of two racing runs would take the other for `up`.
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return f"{address}/api" if (address := up_addresses().get("prefect")) else None
    return None


@contextmanager
def orchestration() -> Iterator[Callable[[], None]]:
    """Yield a function that connects Prefect to its server.

    Call it after the heavy imports: a server that has to be started does so meanwhile, on another core.
    """
    with ExitStack() as stack:
        url = prefect_server() or address_of_up()
        server, port = (None, 0) if url else stack.enter_context(own_prefect_server(embedded=True))

        @cache
        def connect() -> None:
            from prefect import tags
            from prefect.settings import temporary_settings

            if server:
                server.wait_until_healthy(port, "/api/health")
            # Prefect read the environment when it was imported, which may have been before the login was put there.
            stack.enter_context(temporary_settings({"api.url": url or f"http://{HOST}:{port}/api"}))
            if login := os.environ.get("PREFECT_API_AUTH_STRING"):
                stack.enter_context(temporary_settings({"api.auth_string": login}))
            stack.enter_context(tags(PREFECT_TAG))
            stack.callback(_drain, wait_for_records=server is not None)

        yield connect


def _drain(*, wait_for_records: bool) -> None:
    """Send what Prefect has queued. A server about to be stopped gets time to write the last task's record."""
    from prefect import get_client
    from prefect.events.worker import EventsWorker
    from prefect.exceptions import ObjectNotFound
    from prefect.logging.handlers import APILogWorker

    from churngate.tasks.step import last_task_run

    # In a thread with an event loop, such as a notebook's, Prefect would not wait.
    with ThreadPoolExecutor(1) as elsewhere:
        for worker in (APILogWorker, EventsWorker):
            elsewhere.submit(worker.drain_all, timeout=_RECORDING_SECONDS, at_exit=False).result()
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while wait_for_records and last_task_run and time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                if (state := client.read_task_run(last_task_run[0]).state) and state.is_final():
                    break
            time.sleep(0.03)
    last_task_run.clear()
