"""Check where a command will write, before the work that leads up to it."""

import os
from collections.abc import Sequence
from pathlib import Path

from churngate.errors import SettingsError, shorten


def check_output(file: Path, flag: str, inputs: Sequence[str] = ()) -> None:
    """Stop where a file cannot be written, or is one of the command's own inputs."""
    if file.is_dir() or not (file.parent.is_dir() and os.access(file if file.exists() else file.parent, os.W_OK)):
        raise SettingsError(f'cannot write "{shorten(str(file))}"', f"give {flag} a file in a folder that is yours")
    if any(file.resolve() == Path(source).expanduser().resolve() for source in inputs):
        raise SettingsError(f'"{shorten(str(file))}" is the table itself', f"give {flag} another name")
