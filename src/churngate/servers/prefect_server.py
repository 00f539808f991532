"""churngate's own Prefect server: `python -m churngate.servers.prefect_server FD full|embedded`."""

import gc
import os
import socket
import sys
from typing import Any

from filelock import FileLock
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from churngate.config.environment import home
from churngate.config.secret import secret_of
from churngate.servers.login import Login


def main(fd: int, *, embedded: bool) -> None:
    """Serve on an inherited socket. Embedded, it has no UI and no scheduler."""
    # Start-up creates millions of objects that are never freed, so collecting garbage would only slow it.
    gc.disable()
    # A login that is set for some other server would be asked for on top of the home's.
    os.environ.pop("PREFECT_SERVER_API_AUTH_STRING", None)
    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: Any = None) -> None:
            # Concurrent runs each start a server on the same database, and only one at a time may migrate it.
            with FileLock(home() / "prefect.lock"):
                await super().startup(sockets)
            gc.freeze()
            gc.enable()

    _queue_for_the_write_lock()
    app = Login(_runs_in_default_ui(create_app(ephemeral=embedded, final=True)), secret_of(home()), "/api/health")
    # At this level requests are not logged. The address of a login holds the secret.
    config = uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    Server(config).run([socket.socket(fileno=fd)])


def _runs_in_default_ui(app: ASGIApp) -> ASGIApp:
    """Open links to runs in the UI that the front page opens. Prefect gives their address to its older UI."""

    async def redirecting(scope: Scope, receive: Receive, send: Send) -> None:
        is_run = scope["type"] == "http" and scope["path"].startswith("/runs/flow-run/")
        if is_run and HTTPConnection(scope).cookies.get("prefect_ui_version") != "v1":
            return await RedirectResponse(f"/v2{scope['path']}")(scope, receive, send)
        return await app(scope, receive, send)

    return redirecting


def _queue_for_the_write_lock() -> None:
    """Have each transaction take SQLite's write lock as it begins, which is the only time that it can wait for it.

    Submitting a form reads and then writes. If anything else writes in between, as a run under way does all the time,
    SQLite refuses at once, whatever its timeout. Prefect answers 503, and its UI does not try again.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import provide_database_interface, set_database_config

    class Queueing(AioSqliteConfiguration):
        def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
            return super().begin_transaction(session, with_for_update=True)

    if isinstance(database := provide_database_interface().database_config, AioSqliteConfiguration):
        set_database_config(Queueing(database.connection_url))


if __name__ == "__main__":
    main(int(sys.argv[1]), embedded=sys.argv[2] == "embedded")
