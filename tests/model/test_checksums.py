"""One changed bit in any file of a stored model is noticed, and that file is named."""

import sys

import mlflow.pyfunc
import numpy as np
import pytest

from churngate.errors import StoredModelError
from churngate.model import checksums, store
from churngate.tracking.loading import load_by_name
from churngate.tracking.packaging import STORED, package
from tests.support.pipeline import retrain
from tests.support.project import table


@pytest.fixture(scope="module")
def model():
    return retrain(table(600), target="left", id="subscriber", model="linear", calibration="none").model


@pytest.fixture
def folder(model, tmp_path):
    return package(model, {"suite": {"expectations": []}, "profile": {"rate": 0.25}}, tmp_path)


@pytest.mark.parametrize("name", ["model.json", "0.npz", "suite.json", "profile.json", checksums.FILE])
def test_a_changed_bit_is_blamed_on_its_file(folder, name):
    file, random = folder / STORED / name, np.random.default_rng(0)
    content = file.read_bytes()
    assert load_by_name(str(folder), None).profile == {"rate": 0.25}
    for place in random.choice(len(content), 12, replace=False):
        changed = bytearray(content)
        changed[place] ^= 1 << random.integers(8)
        file.write_bytes(changed)
        with pytest.raises(StoredModelError, match=f"file {name} is damaged"):
            load_by_name(str(folder), None)


def test_damage_cannot_pass_a_model_off_as_one_of_an_unchecked_format(folder):
    file = folder / STORED / "model.json"
    file.write_text(file.read_text().replace(f'"format": {store.FORMAT}', '"format": 2'))
    with pytest.raises(StoredModelError, match=r"model\.json is damaged"):
        store.load(folder / STORED)


@pytest.mark.parametrize("name", ["model.json", "0.npz", "profile.json", checksums.FILE])
def test_a_missing_file_is_named(folder, name):
    (folder / STORED / name).unlink()
    with pytest.raises(StoredModelError, match=f"file {name} is missing"):
        load_by_name(str(folder), None)


def test_mlflow_does_not_run_a_changed_copy_of_the_scoring_code(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in [name for name in sys.modules if name.startswith("churngate_scoring_")]:
        monkeypatch.delitem(sys.modules, name)
    (file,) = folder.glob("code/*/model/policies/threshold.py")
    file.write_text(file.read_text().replace(" >= ", " <= "))
    try:
        with pytest.raises(Exception, match=r"model/policies/threshold\.py is damaged"):
            mlflow.pyfunc.load_model(str(folder))
    finally:
        for name in [name for name in sys.modules if name.startswith("churngate_scoring_")]:
            del sys.modules[name]
