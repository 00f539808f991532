"""Start real processes, wait on conditions, and see that nothing is left."""

import os
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress

import psutil

PATIENCE = 300


def eventually(condition, what):
    """Return the condition's first true value. It asks less often as time goes on, since asking keeps a server busy."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < PATIENCE, f"gave up waiting for {what}"
        time.sleep(min(0.1 + waited / 10, 2))
    return value


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def command_lines(processes):
    """Return the command lines of those that still run."""
    lines = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                lines.append(" ".join(process.cmdline()))
    return lines


def wait_until_gone(processes):
    eventually(lambda: not command_lines(processes), f"the end of {processes}")


def listening(processes):
    """Return the hosts and ports on which the processes listen."""
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {tuple(c.laddr) for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    return found


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def with_scripts(environment):
    """Return this process's environment with more in it, and with this Python's commands first on the PATH."""
    return os.environ | {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"} | environment


class Service:
    """A command that runs until it is stopped, with its output in a file."""

    def __init__(self, command, environment, folder, log):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                env=with_scripts(environment),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    @property
    def family(self):
        return [psutil.Process(self.process.pid), *descendants(self.process.pid)]

    def wait_for(self, condition, what):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return eventually(met, f"{what}; see {self.log}")

    def kill(self):
        if self.process.poll() is None:
            family = self.family
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            wait_until_gone(family)


@contextmanager
def service(command, environment, folder, log):
    started = Service(command, environment, folder, log)
    try:
        yield started
    finally:
        started.kill()
