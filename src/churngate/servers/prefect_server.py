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

    app = create_app(ephemeral=embedded, final=True)
    config = uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    Server(config).run([socket.socket(fileno=fd)])


if __name__ == "__main__":
    main(int(sys.argv[1]), embedded=sys.argv[2] == "embedded")
