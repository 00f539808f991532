"""churngate's own Prefect server: `python -m churngate.servers.prefect_server FD full|embedded`."""

import gc
import socket
import sys
from typing import Any

from filelock import FileLock

from churngate.config.environment import home


def main(fd: int, *, embedded: bool) -> None:
    """Serve on an inherited socket. Embedded, it has no UI and no scheduler."""
    # Start-up creates millions of objects that are never freed, so collecting garbage would only slow it.
    gc.disable()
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
    app = create_app(ephemeral=embedded, final=True)
    config = uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    Server(config).run([socket.socket(fileno=fd)])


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
