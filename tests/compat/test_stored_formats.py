"""What an earlier release stored still opens, and what cannot be scored rightly is refused."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import skops.io

from churngate.config.file import load_settings
from churngate.errors import SettingsError, StoredModelError
from churngate.expectations.suite import users_suite
from churngate.expectations.validate import validate
from churngate.model import store
from churngate.pipeline.steps import read
from tests.support.project import table

STORED = Path(__file__).with_name("stored")
FIRST = STORED / "format-1"


@pytest.mark.parametrize(
    "folder", sorted(file.parent for file in STORED.glob("*/*/model.json")), ids=lambda f: f"{f.parent.name}/{f.name}"
)
def test_a_stored_model_scores_as_it_did_and_survives_being_stored_again(folder, tmp_path):
    rows, expected = pd.read_csv(folder.parent / "rows.csv"), pd.read_csv(folder / "expected.csv")
    store.save(store.load(folder), tmp_path)
    for place in (folder, tmp_path):
        pd.testing.assert_frame_equal(
            store.load(place).predict(rows)[list(expected)], expected, check_dtype=False, rtol=0, atol=1e-6
        )
    assert all(
        name.endswith((".json", ".npy"))
        for file in folder.glob("*.skops")
        for name in zipfile.ZipFile(file).namelist()
        if "." in name
    )


def test_todays_format_has_fixtures():
    assert len(list(STORED.glob(f"format-{store.FORMAT}/*/model.json"))) >= 5


def test_a_stored_suite_and_settings_file_still_work():
    settings = load_settings({}, FIRST / "churngate.toml")
    assert (settings.data, settings.trees.max_iter, settings.cron) == (str(FIRST / "rows.csv"), 8, "0 6 * * 1")
    suite, frame = users_suite(FIRST / "suite.json", "any"), table(2000).assign(joined="2020-01-01")
    assert validate(read(frame, settings), suite).messages("critical") == []
    assert validate(read(frame.head(100), settings), suite).messages("critical")
    with pytest.raises(SettingsError, match="newer churngate"):
        validate(read(frame, settings), suite | {"meta": {"churngate_format": 99}})


@pytest.fixture
def linear(tmp_path):
    return Path(shutil.copytree(FIRST / "linear", tmp_path / "linear"))


def test_a_newer_format_is_refused_with_the_way_out(linear):
    (linear / "model.json").write_text(json.dumps({"format": store.FORMAT + 1}))
    with pytest.raises(StoredModelError, match="upgrade churngate"):
        store.load(linear)


def test_an_estimator_that_no_longer_scores_as_it_did_is_refused(linear):
    estimator = store.load(linear).links[0].scorer.estimator
    estimator.intercept_ += 1e-6
    skops.io.dump(estimator, linear / "0.skops")
    with pytest.raises(StoredModelError, match=r"install scikit-learn==\d"):
        store.load(linear)


def test_an_estimator_file_cannot_bring_code_with_it(linear):
    skops.io.dump(shutil.rmtree, linear / "0.skops")
    with pytest.raises(StoredModelError) as refusal:
        store.load(linear)
    assert "Untrusted" in str(refusal.value.__cause__)
