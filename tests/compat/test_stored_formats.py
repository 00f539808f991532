"""What an earlier release stored still opens, and what cannot be scored rightly is refused."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import skops.io

from churngate.config.file import load_settings
from churngate.errors import SettingsError, StoredModelError
from churngate.expectations.suite import users_suite
from churngate.model import store
from churngate.pipeline.steps import read
from tests.support.pipeline import suite_findings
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
    assert not list(tmp_path.glob("*.skops"))


def test_every_stored_model_gives_its_scores_where_scikit_learn_cannot_be_imported():
    script = """
import sys, pathlib
sys.modules.update(sklearn=None, skops=None)
import pandas as pd
from churngate.model import store
for file in pathlib.Path(sys.argv[1]).glob("*/*/expected.csv"):
    scored = store.load(file.parent).predict(pd.read_csv(file.parents[1] / "rows.csv"))
    print((scored["probability"] - pd.read_csv(file)["probability"]).abs().max())
"""
    done = subprocess.run([sys.executable, "-c", script, STORED], capture_output=True, text=True)
    gaps = list(map(float, done.stdout.split()))
    assert len(gaps) == len(list(STORED.glob("*/*/model.json"))), done.stderr
    assert max(gaps) < 1e-9


@pytest.mark.parametrize("number", range(1, store.FORMAT))
def test_each_earlier_format_has_fixtures(number):
    assert len(list(STORED.glob(f"format-{number}/*/model.json"))) >= 5


def test_a_stored_suite_and_settings_file_still_work():
    settings = load_settings({}, FIRST / "churngate.toml")
    assert (settings.data, settings.trees.max_iter, settings.cron) == (str(FIRST / "rows.csv"), 8, "0 6 * * 1")
    suite, frame = users_suite(FIRST / "suite.json", "any"), table(2000).assign(joined="2020-01-01")
    assert "critical" not in [one.severity for one in suite_findings(read(frame, settings), suite)]
    assert "critical" in [one.severity for one in suite_findings(read(frame.head(100), settings), suite)]
    with pytest.raises(SettingsError, match="newer churngate"):
        suite_findings(read(frame, settings), suite | {"meta": {"churngate_format": 99}})


@pytest.fixture
def linear(tmp_path):
    return Path(shutil.copytree(FIRST / "linear", tmp_path / "linear"))


def test_a_newer_format_is_refused_with_the_way_out(linear):
    (linear / "model.json").write_text(json.dumps({"format": store.FORMAT + 1}))
    with pytest.raises(StoredModelError, match="upgrade churngate"):
        store.load(linear)


def test_an_estimator_that_no_longer_scores_as_it_did_is_refused(linear):
    estimator = skops.io.load(linear / "0.skops")
    estimator.intercept_ += 1e-6
    skops.io.dump(estimator, linear / "0.skops")
    with pytest.raises(StoredModelError, match="does not give the scores that it gave"):
        store.load(linear)


def test_an_estimator_file_cannot_bring_code_with_it(linear):
    skops.io.dump(shutil.rmtree, linear / "0.skops")
    with pytest.raises(StoredModelError, match=r"0\.skops is damaged"):
        store.load(linear)


@pytest.mark.parametrize(
    "file", ["format-1/trees/0.skops", "format-2/hold/1.onnx", "format-2/network/0.npz", "format-2/trees/model.json"]
)
def test_a_file_that_is_cut_short_is_named(file, tmp_path):
    folder = Path(shutil.copytree((STORED / file).parent, tmp_path / "model"))
    (folder / Path(file).name).write_bytes((STORED / file).read_bytes()[:-50])
    with pytest.raises(StoredModelError, match=f"{Path(file).name} is damaged"):
        store.load(folder)


def test_a_missing_runtime_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(StoredModelError, match="it needs onnxruntime"):
        store.load(STORED / "format-2/trees")
