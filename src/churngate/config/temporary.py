"""Temporary folders, and an error that names them when their disk fills."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from churngate.errors import ChurngateError

_PREFIX = "churngate-"
_TRIAL_BYTES = 1_000_000


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new folder, which is then deleted. Whatever fails for want of room in it says so."""
    # Making the folder can fail too. After that, the test must come while its files still fill the disk.
    with blaming_temporary_folder(), tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, blaming_temporary_folder():
        yield Path(folder)


@contextmanager
def blaming_temporary_folder() -> Iterator[None]:
    """Replace an error that comes of a full disk, however it was reworded, where that disk is the temporary one."""
    try:
        yield
    except Exception as error:
        if _is_for_lack_of_room(error) and not _has_room():
            raise full_temporary_folder() from None
        raise


def _is_for_lack_of_room(error: BaseException | None) -> bool:
    # MLflow and `shutil.copytree` keep only the system's words, and NumPy says "8 requested and 0 written".
    words = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), " requested and ")
    while error and not any(some in str(error) for some in words):
        error = error.__context__
    return error is not None


def _has_room() -> bool:
    """Try a write, since free bytes show neither a quota nor a lack of inodes."""
    with suppress(OSError), tempfile.TemporaryFile() as file:
        file.write(bytes(_TRIAL_BYTES))
        file.flush()
        return True
    return False


def full_temporary_folder() -> ChurngateError:
    """Word the error."""
    folder = Path(tempfile.gettempdir())
    # A command keeps its temporary files in one folder of its own.
    folder = folder.parent if folder.name.startswith(_PREFIX) else folder
    return ChurngateError(
        f"the disk that holds the temporary folder {folder} is full",
        "free some space there, or set TMPDIR to a folder with more room",
    )
