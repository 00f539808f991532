"""Pack a folder that holds a churngate home, and unpack it anywhere else.

MLflow stores absolute paths, so the archive has a placeholder for the folder, and the databases as SQL text. It is an
archive because each logged model carries Python files, which pytest and ruff would otherwise take for this project's.
"""

import io
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

DATABASE = "home/mlflow.db"
_DUMPS = {DATABASE: "home/mlflow.sql", "home/prefect/prefect.db": "home/prefect/prefect.sql"}
_URI, _PATH = b"@FOLDER_URI@", b"@FOLDER_PATH@"


def pack(folder, files, archive):
    """Write these files of a folder to an archive that names no owner and no time."""
    contents = {}
    for name, dump in _DUMPS.items():
        with closing(sqlite3.connect(folder / name)) as database:
            text = "\n".join(database.iterdump()).encode()
        contents[dump] = text.replace(folder.as_uri().encode(), _URI).replace(bytes(folder), _PATH)
    contents |= {file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(files)}
    with tarfile.open(archive, "w:xz") as tar:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def read(release):
    """Return the content of each file in a release's archive, by name."""
    with tarfile.open(Path(__file__).with_name(f"release-{release}") / "projects.tar.xz") as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


def unpack(contents, folder):
    """Write an archive's contents into a folder, as if they had been made there."""
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.replace(_URI, folder.as_uri().encode()).replace(_PATH, bytes(folder)))
    for name, dump in _DUMPS.items():
        if dump in contents:
            with closing(sqlite3.connect(folder / name)) as database:
                database.executescript(f"PRAGMA synchronous = OFF; {(folder / dump).read_text(encoding='utf-8')}")
            (folder / dump).unlink()
