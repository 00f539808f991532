"""Run the model server. `up` does so with `python -m churngate.servers.serving.server FD MEGABYTES WORKERS`."""

import json
import logging
import os
import resource
import signal
import socket
import sys
from multiprocessing import resource_tracker
from tempfile import TemporaryDirectory

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE
from churngate.errors import ChurngateError
from churngate.servers.process import until_stopped
from churngate.servers.serving.address import allowed_hosts, token
from churngate.servers.serving.board import Board
from churngate.servers.serving.worker import Worker

_LAST_REQUESTS_SECONDS = 10
# Longer than a proxy or a client usually keeps an idle connection, so that none is closed as a request sets out on it.
_KEEP_ALIVE_SECONDS = 75
# A worker that is silent for so long is replaced. One that starts on a busy machine can be slow to speak.
_SILENT_SECONDS = 20
# Each connection is an open file, and the usual limit is 1,024 or fewer.
_OPEN_FILES = 10_000
_RECEIVE_BYTES = 65_536


def serve(
    projects: list[Settings], listener: socket.socket, megabytes: float, workers: int, log_format: str = "%(message)s"
) -> None:
    """Answer for each project's champion until SIGINT or SIGTERM. Then finish the requests under way, and recording."""
    boards = [Board.shared() if workers > 1 else Board.alone() for _ in projects]
    worker = Worker(projects, boards, allowed_hosts(listener), token(), round(megabytes * 1e6), log_format)
    config = uvicorn.Config(
        worker.start_as_child if workers > 1 else worker.start,
        factory=True,
        workers=workers,
        log_level="warning",
        access_log=False,
        lifespan="on",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
        timeout_worker_healthcheck=_SILENT_SECONDS,
    )
    _prepare_for_callers(listener)
    with until_stopped():
        if workers > 1:
            _supervise(config, listener)
        else:
            # Once it runs, uvicorn puts off a signal until it has started.
            config.load()
            uvicorn.Server(config).run([listener])


def _prepare_for_callers(listener: socket.socket) -> None:
    # An answer's header and body are two writes. Without this, the second waits 40 ms for the first's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # The system would otherwise keep megabytes of each body that nobody is reading yet.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BYTES)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _supervise(config: uvicorn.Config, listener: socket.socket) -> None:
    """Run uvicorn's workers, which share the socket. One that dies is replaced."""
    # uvicorn would take these as orders to restart its workers or change their number, and outlive its terminal.
    kept = {
        number: signal.getsignal(number) for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTTIN, signal.SIGTTOU)
    }
    supervisor = Multiprocess(config, [listener])
    for number, handler in kept.items():
        signal.signal(number, handler)
    # A worker ends by its signal, and so tidies nothing up.
    with TemporaryDirectory(prefix="churngate-", ignore_cleanup_errors=True) as scratch:
        # A new interpreter would import a user's `random.py` from the current folder.
        os.environ.update(TMPDIR=scratch, PYTHONSAFEPATH="1")
        supervisor.run()
    # `multiprocessing` starts this process beside the workers. It would outlive the server by a moment.
    resource_tracker._resource_tracker._stop()  # type: ignore[attr-defined]
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise ChurngateError("a worker of the model server could not start", "its own error is above")


if __name__ == "__main__":
    logging.basicConfig(format=(timed := "%(asctime)s %(message)s"))
    logging.getLogger("churngate").setLevel(logging.INFO)
    served = [Settings.model_validate(values) for values in json.loads(os.environ[PROJECT_VARIABLE]).values()]
    serve(served, socket.socket(fileno=int(sys.argv[1])), float(sys.argv[2]), int(sys.argv[3]), timed)
