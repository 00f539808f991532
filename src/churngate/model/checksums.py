"""The hashes that are stored with a folder's files, by which a damaged one is noticed and named."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ChurngateError, StoredModelError, cause_of, shorten
from .packed import WAY_OUT

FILE = "churngate-checksums.json"
# MLflow adds the last to a download, and it names the version that was asked for.
NOT_THE_MODEL = {FILE, "__pycache__", "registered_model_meta"}


class DamagedFileError(StoredModelError):
    """A file of a model is missing, or is not as it was stored."""


def damaged(name: str, cause: str = "it is not the file that was stored") -> DamagedFileError:
    """Word the error for one file."""
    return _lost(name, f"damaged: {cause}")


def _lost(name: str, state: str) -> DamagedFileError:
    return DamagedFileError(f"the model's file {shorten(name, 200)} is {state}", f"restore it from a backup; {WAY_OUT}")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Blame a file for what goes wrong in making sense of it, but not for a lack of packages, memory or access."""
    try:
        yield
    except FileNotFoundError as error:
        raise _lost(Path(error.filename or name).name, "missing") from error
    except (ChurngateError, ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        raise damaged(name, cause_of(error)) from error


def of_files(folder: Path) -> str:
    """Return the text of `FILE` for a folder. The list has a hash too, so that damage to it blames no other file."""
    found = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    files = {file.as_posix(): _hash_of(folder / file) for file in found if not NOT_THE_MODEL & set(file.parts)}
    return json.dumps({"files": files, "sha256": _hash_of_list(files)})


def write(folder: Path) -> None:
    """Record the hash of every file in a folder."""
    (folder / FILE).write_text(of_files(folder), encoding="utf-8")


def verify(folder: Path, names: Iterable[str] | None = None) -> None:
    """Refuse any of these files, by default all that were recorded, that has changed. Older models have no list."""
    if not (folder / FILE).exists():
        return
    with reading(FILE):
        stored = json.loads((folder / FILE).read_bytes())
        if _hash_of_list(files := stored["files"]) != stored["sha256"]:
            raise damaged(FILE)
    for name in files if names is None else names:
        with reading(name):
            if _hash_of(folder / name) != files.get(name):
                raise damaged(name)


def _hash_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _hash_of_list(files: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()
