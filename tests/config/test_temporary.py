"""A full temporary folder is named, whoever met it and however they worded it. /dev/full stands in for its disk."""

import tempfile
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from churngate.config import Reading, temporary
from churngate.errors import ChurngateError
from churngate.tables import read_table
from churngate.workflows.ranking import whole_table

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def fill(*_, **__):
    Path("/dev/full").write_bytes(b"x")


def test_only_a_full_temporary_folder_is_blamed(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a\n1\n")
    monkeypatch.setattr(ZipFile, "extract", fill)
    monkeypatch.setattr(pd.DataFrame, "to_feather", fill)
    with pytest.raises(ChurngateError, match=r"cannot read .* No space left"):
        read_table(tmp_path / "t.zip", Reading())

    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "wb"))
    full = r"the temporary folder .* is full\nhint: .* TMPDIR"
    with pytest.raises(ChurngateError, match=full) as caught:
        read_table(tmp_path / "t.zip", Reading())
    assert caught.value.exit_code == 1
    with pytest.raises(ChurngateError, match=full), whole_table([pd.DataFrame({"a": [1]})]):
        pass
    with pytest.raises(KeyError), temporary.temporary_folder():
        raise KeyError("another fault")
