"""Files on this machine or in an object store such as S3, through Arrow's file systems."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from pyarrow import ArrowException, fs

from churngate.config.urls import is_store, refuse_secret
from churngate.errors import ChurngateError, DataError, SettingsError

HINT = "check the address and the credentials: for S3, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"


def locate(place: str) -> tuple[fs.FileSystem, str]:
    """Return the file system of a path or an address, and the path within it."""
    if not is_store(place):
        return fs.LocalFileSystem(), str(Path(place).expanduser().absolute())
    try:
        # A key is taken as it is typed, as the stores' own tools take it.
        return fs.FileSystem.from_uri(quote(refuse_secret(place), safe=":/@"))
    except ArrowException as error:
        raise OSError(str(error)) from None


def _versions(system: fs.FileSystem, path: str) -> dict[str, tuple[int, int]]:
    """Return the size and the time of a file, or of each file in a folder."""
    info = system.get_file_info(path)
    found = (
        system.get_file_info(fs.FileSelector(path, recursive=True)) if info.type == fs.FileType.Directory else [info]
    )
    return {file.path: (file.size, file.mtime_ns) for file in found if file.is_file}


@contextmanager
def unchanged(place: str) -> Iterator[None]:
    """Fail if a file or a folder changes meanwhile. That also explains any fault that was found in it."""
    system, path = locate(place)
    before = _versions(system, path)
    changed = DataError(f"{place} changed while it was being read", "run again once it is completely written")
    try:
        yield
    except Exception:
        if _versions(system, path) == before:
            raise
        raise changed from None
    if _versions(system, path) != before:
        raise changed


def local_path(url: str, copy: Path) -> Path:
    """Return a path as it is, or else download a file, or every file under a prefix, to `copy`."""
    if not is_store(url):
        return Path(url).expanduser()
    system, path = locate(url)
    if not (files := _versions(system, path)):
        raise DataError(f"{url} does not exist", HINT)
    if any(".." in file.split("/") for file in files):
        raise DataError(f'{url} holds a file with ".." in its name', "rename it")
    if path not in files:
        copy.mkdir()
    fs.copy_files(path, str(copy), system, fs.LocalFileSystem(), chunk_size=2**24)
    return copy


def exists(place: str) -> bool:
    """Tell whether there is a file at a path or an address."""
    system, path = locate(place)
    return bool(system.get_file_info(path).is_file)


def check_bucket(url: str, flag: str = "--output") -> None:
    """Stop where an address is in no bucket."""
    system, path = locate(url)
    try:
        if system.get_file_info(path.partition("/")[0]).type == fs.FileType.NotFound:
            raise SettingsError(f"the bucket of {url} does not exist", f"create it, or choose another {flag}")
    except OSError as error:
        # A login that is limited to a prefix may write there, and yet may not ask about the bucket.
        if not re.search(r"ACCESS_DENIED|PERMISSION_DENIED|\b403\b", str(error)):
            raise


def upload(file: Path, url: str) -> None:
    """Copy a file to a store, which shows it only once it is whole."""
    try:
        system, path = locate(url)
        fs.copy_files(str(file), path, fs.LocalFileSystem(), system)
    except OSError as error:
        raise ChurngateError(f"cannot write {url}: {error}", HINT) from None
