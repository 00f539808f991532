"""Open a model by its name: `column:NAME` for scores in the table, or the folder of an MLflow model."""

import re
import zipfile
from io import BytesIO
from pathlib import Path

from churngate.errors import SettingsError, shorten
from churngate.model.checksums import NOT_THE_MODEL
from churngate.model.packed import Packed, score_column

_COLUMN = "column:"


def column_in(name: str) -> str | None:
    """Return the column that a model's name points to, if it is one."""
    return name.removeprefix(_COLUMN) if name.startswith(_COLUMN) else None


def is_uri(name: str) -> bool:
    """Tell whether MLflow must fetch a model, as for models:/churn@champion."""
    return bool(re.match(r"[a-z][\w+.-]*:/", name)) and column_in(name) is None


def open_local(name: str) -> Packed:
    """Return a column or a folder as a model."""
    column = column_in(name)
    return pack_folder(Path(name).expanduser()) if column is None else score_column(column)


def pack_folder(folder: Path) -> Packed:
    """Pack an MLflow model's folder. The same files give the same bytes."""
    if not (folder / "MLmodel").is_file():
        raise SettingsError(
            f'cannot load a model from "{shorten(str(folder), 200)}": there is no MLmodel file in such a folder',
            "give the folder of an MLflow model, a models:/ or runs:/ URI, or column:NAME for scores in the table",
        )
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and not NOT_THE_MODEL & set(file.relative_to(folder).parts):
                entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
                archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED, 1)
    listed = folder / "requirements.txt"
    text = listed.read_text(encoding="utf-8") if listed.is_file() else ""
    # Only the names: a line may go on to an address with a password in it.
    names = re.findall(r"(?m)^([A-Za-z0-9][\w.-]*)(?=$|[\s\[=<>~!;@])", text)
    return Packed("mlflow", content.getvalue(), tuple(sorted(set(names))))
