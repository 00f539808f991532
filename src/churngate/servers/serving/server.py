"""Run the model server. `up` does so with `python -m churngate.servers.serving.server FD MEGABYTES`."""

import json
import logging
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack

import uvicorn

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE
from churngate.progress import warn
from churngate.servers.process import until_stopped
from churngate.servers.serving.address import allowed_hosts, token
from churngate.servers.serving.follower import Follower
from churngate.servers.serving.recorder import Recorder
from churngate.servers.serving.routes import application
from churngate.workflows.changes import steady_settings

_FIRST_LOAD_SECONDS = 20
_LAST_REQUESTS_SECONDS = 10
# Longer than a proxy or a client usually keeps an idle connection, so that none is closed as a request sets out on it.
_KEEP_ALIVE_SECONDS = 75


def serve(projects: list[Settings], listener: socket.socket, max_request_mb: float) -> None:
    """Answer for each project's champion until SIGINT or SIGTERM. Then finish the requests under way, and recording."""
    for project in projects:
        if steady := " and ".join(steady_settings(project)):
            warn(f"the server of {project.model_name} sees one request at a time, so it does not apply {steady}")
    followers = [Follower(project.model_name) for project in projects]
    recorders = {project.model_name: Recorder(project) for project in projects if project.record}
    reasons = {project.model_name: project.reasons for project in projects}
    app = application(followers, recorders, reasons, allowed_hosts(listener), token(), round(max_request_mb * 1e6))
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
    )
    # An answer's header and body are two writes. Without this, the second waits 40 ms for the first's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with ExitStack() as recording, until_stopped():
        for recorder in recorders.values():
            recording.enter_context(recorder.running())
        deadline = time.monotonic() + _FIRST_LOAD_SECONDS
        # Early callers wait in the socket's queue, and so get no 503 from a server that is about to have its champion.
        for follower in followers:
            threading.Thread(target=follower.follow, daemon=True).start()
            follower.has_looked.wait(deadline - time.monotonic())
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("churngate").setLevel(logging.INFO)
    served = [Settings.model_validate(values) for values in json.loads(os.environ[PROJECT_VARIABLE]).values()]
    serve(served, socket.socket(fileno=int(sys.argv[1])), float(sys.argv[2]))
