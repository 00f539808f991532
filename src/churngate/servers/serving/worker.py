"""What each process of the model server does: load the champions, answer for them, and record."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass

from starlette.applications import Starlette
from uvicorn.config import STARTUP_FAILURE

from churngate.config import Settings
from churngate.config.environment import collect_seldom
from churngate.errors import ChurngateError, cause_of
from churngate.progress import log, warn
from churngate.servers.serving.board import Board

_FIRST_LOAD_SECONDS = 20
# After each call to the system, the event loop may wait this long for Python's lock while a thread scores.
# The usual 5 ms would add up over hundreds of connections.
_SWITCH_SECONDS = 0.0002


@dataclass(frozen=True)
class Worker:
    """All that a process needs. It can be pickled, and the heavy libraries load only where it starts."""

    projects: list[Settings]
    boards: list[Board]
    hosts: list[str]
    token: str | None
    max_bytes: int
    log_format: str

    def start(self, *, is_first: bool = True) -> Starlette:
        """Load the champions, and return the application."""
        from churngate.servers.serving.follower import Follower
        from churngate.servers.serving.recorder import Recorder
        from churngate.servers.serving.routes import ServedModel, application
        from churngate.workflows.changes import steady_settings

        models = []
        for project, board in zip(self.projects, self.boards, strict=True):
            if is_first and (steady := " and ".join(steady_settings(project))):
                warn(f"the server of {project.model_name} sees one request at a time, so it does not apply {steady}")
            follower, recorder = (
                Follower(project.model_name, board),
                Recorder(project, board) if project.record else None,
            )
            models.append(ServedModel(follower, recorder, project.reasons, self.token, self.max_bytes))
        deadline = time.monotonic() + _FIRST_LOAD_SECONDS
        # Early callers wait in the socket's queue, and so get no 503 from a server that is about to have its champion.
        for model in models:
            threading.Thread(target=model.follower.follow, daemon=True).start()
            model.follower.has_looked.wait(deadline - time.monotonic())
        sys.setswitchinterval(_SWITCH_SECONDS)

        @asynccontextmanager
        async def recording(_: Starlette) -> AsyncIterator[None]:
            with ExitStack() as stack:
                for recorder in filter(None, (model.recorder for model in models)):
                    stack.enter_context(recorder.running())
                yield

        return application(models, self.hosts, recording)

    def start_as_child(self) -> Starlette:
        """Do so as one of several workers, in a new interpreter."""
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        collect_seldom()
        # `multiprocessing` ends the name of a parent's Nth child with N.
        number = int(multiprocessing.current_process().name.rpartition("-")[2])
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(self.log_format.replace("%(message)s", f"worker {number}: %(message)s")))
        log.handlers, log.propagate = [handler], False
        log.setLevel(logging.INFO)
        if "--verbose" not in sys.argv:
            warnings.simplefilter("ignore")
        try:
            for board in self.boards:
                board.join(number)
            return self.start(is_first=number == 1)
        except Exception as error:
            log.error("error: %s", error if isinstance(error, ChurngateError) else cause_of(error))
            # After any other exit code, uvicorn would start it again and again.
            sys.exit(STARTUP_FAILURE)


def _stop_with_parent() -> None:
    """Stop in good order once the parent has gone, even by `kill -9`."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
