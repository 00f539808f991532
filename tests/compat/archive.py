"""Pack a folder that holds a churngate home, and unpack it anywhere else.

MLflow stores absolute paths, so the archive has a placeholder for the folder, and the database as SQL text. It is an
archive because each logged model carries Python files, which pytest and ruff would otherwise take for this project's.
"""

import io
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

RELEASE = Path(__file__).with_name("release-0.1.0")
DATABASE, DUMP = "home/mlflow.db", "home/mlflow.sql"
_URI, _PATH = b"@FOLDER_URI@", b"@FOLDER_PATH@"


def pack(folder, files, archive):
    """Write these files of a folder to an archive that names no owner, no time and no place."""
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        contents = {DUMP: "\n".join(database.iterdump()).encode()}
    contents |= {file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(files)}
    with tarfile.open(archive, "w:xz") as tar:
        for name, content in contents.items():
            portable = content.replace(folder.as_uri().encode(), _URI).replace(bytes(folder), _PATH)
            entry = tarfile.TarInfo(name)
            entry.size = len(portable)
            tar.addfile(entry, io.BytesIO(portable))


def read(archive):
    """Return the content of each file in an archive, by name."""
    with tarfile.open(archive) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


def unpack(contents, folder):
    """Write an archive's contents into a folder, as if they had been made there."""
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.replace(_URI, folder.as_uri().encode()).replace(_PATH, bytes(folder)))
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript((folder / DUMP).read_text(encoding="utf-8"))
    (folder / DUMP).unlink()
