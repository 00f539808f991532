"""What some tests need from the machine. They skip where it is absent, but fail in CI."""

import os
import shutil
import socket
from importlib.util import find_spec
from pathlib import Path

import pytest


def absent(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    """Return a file of the public data."""
    folder = os.environ.get("CHURNGATE_DATA")
    if not folder or not (Path(folder) / relative).exists():
        absent(f"{relative} is not in the folder that CHURNGATE_DATA names")
    return Path(folder).resolve() / relative


def program(name):
    """Return the path of a program; Debian keeps PostgreSQL's off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else shutil.which(name) or absent(f"{name} is not installed")


def library(name):
    """Stop a test that needs a package of the `boosters` group."""
    if not find_spec(name):
        absent(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
