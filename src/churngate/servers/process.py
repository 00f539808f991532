"""A child process that cannot outlive this one."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from churngate.config.environment import home
from churngate.errors import ChurngateError, SettingsError

HOST = "127.0.0.1"
_START_SECONDS = 300
_MAX_LOG_BYTES = 5_000_000


@dataclass(frozen=True)
class Child:
    """A running child, and the file that takes its output."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def require_running(self) -> None:
        """Raise if the child has ended."""
        if self.process.poll() is not None:
            raise ChurngateError(f"the {self.name} process stopped", f"see {self.log}")

    def wait_until_healthy(self, port: int, path: str) -> None:
        """Wait until a GET of `path` answers 200."""
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.require_running()
            with (
                suppress(OSError, http.client.HTTPException),
                closing(http.client.HTTPConnection(HOST, port, timeout=2)) as connection,
            ):
                connection.request("GET", path)
                if connection.getresponse().status == 200:
                    return
            time.sleep(0.05)
        raise ChurngateError(f"the {self.name} server did not start in {_START_SECONDS} s", f"see {self.log}")


@contextmanager
def child(
    name: str, arguments: Sequence[str], environment: Mapping[str, str], fds: Sequence[int] = ()
) -> Iterator[Child]:
    """Run `python ARGUMENTS` for the length of the block, under `guard.py`, which stops it if this process dies."""
    log = home(create=True) / "logs" / f"{name}.log"
    log.parent.mkdir(exist_ok=True)
    # Keep the current folder off `sys.path`, where a user's `random.py` would shadow the standard library's. Unlike
    # `python -P`, the variable is inherited by the processes that the child starts.
    safe_path = {"PYTHONSAFEPATH": "1"}
    with log.open("wb" if log.exists() and log.stat().st_size > _MAX_LOG_BYTES else "ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-S", str(Path(__file__).with_name("guard.py")), sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | safe_path | dict(environment),
            pass_fds=fds,
            start_new_session=True,
        )
    # `communicate` closes the guard's standard input, which tells it to stop the child, and waits for that.
    with process:
        try:
            yield Child(name, process, log)
        finally:
            process.communicate()


@contextmanager
def server_on(
    listener: socket.socket, name: str, module: str, arguments: Sequence[str], environment: Mapping[str, str]
) -> Iterator[Child]:
    """Run one of this package's modules as a child, and hand the socket over. Callers queue until it is ready."""
    fd = listener.fileno()
    with listener, child(name, ["-m", f"{__package__}.{module}", str(fd), *arguments], environment, [fd]) as server:
        listener.close()
        yield server


@contextmanager
def until_stopped() -> Iterator[None]:
    """Have SIGINT or SIGTERM end the block, quietly."""
    # Both raise KeyboardInterrupt. SIGINT has to be set too, since a shell starts background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def listen(port: int, flag: str = "", address: str = HOST) -> socket.socket:
    """Open a port, by default on loopback; 0 takes any free one."""
    try:
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise SettingsError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}", f"choose another with {flag}"
        ) from None
