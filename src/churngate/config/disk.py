"""Name a full disk, which the servers and their databases report in many other words."""

import shutil
import tempfile
from contextlib import suppress

from churngate.config.environment import home
from churngate.config.temporary import full_temporary_folder
from churngate.errors import ChurngateError

# Two new databases, a model and its report take about this much.
_LEAST_BYTES = 10_000_000


def full_disk() -> ChurngateError | None:
    """Return the error to show, if the home or the folder for temporary files has no room for a run."""
    with suppress(FileNotFoundError):
        if (free := shutil.disk_usage(home()).free) < _LEAST_BYTES:
            return ChurngateError(
                f"the disk that holds {home()} is full: {free / 1e6:.1f} MB are free",
                "free some space and run again; `churngate history` shows whether the champion has changed",
            )
    with suppress(FileNotFoundError):
        if shutil.disk_usage(tempfile.gettempdir()).free < _LEAST_BYTES:
            return full_temporary_folder()
    return None
