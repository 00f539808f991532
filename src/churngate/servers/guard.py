"""Run a command until standard input closes, then stop it and all that it started.

Standard input is a pipe from the parent process. The system closes it when the parent dies, even by `kill -9`.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE_SECONDS = 15


def main(command: list[str]) -> int:
    """Return the command's exit code."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, close_fds=False, start_new_session=True)

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)

    def watch() -> None:
        while os.read(0, 1024):
            pass
        send(signal.SIGTERM)
        threading.Event().wait(_GRACE_SECONDS)
        send(signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda *_: send(signal.SIGTERM))
    threading.Thread(target=watch, daemon=True).start()
    code = child.wait()
    send(signal.SIGKILL)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
