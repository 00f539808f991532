"""Recording a scoring: what is written, what is refused, and that the output and the ledger agree."""

import errno
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.config.file import load_settings
from churngate.errors import ChurngateError, DataError, SettingsError
from churngate.ledger import Ledger, recording
from churngate.model.tabular import limits
from churngate.tables import write
from churngate.workflows import predict
from churngate.workflows.init import init
from churngate.workflows.orchestrator import Orchestrator
from tests.support.pipeline import retrain
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber", "model": "linear"}
MARCH = table(300).drop(columns="left").assign(subscriber=[f"00{n}a" for n in range(1, 301)])
# Ten customers have gone, ten are new, and the others have each other's cells.
APRIL = MARCH.assign(subscriber=[f"00{n}a" for n in range(310, 10, -1)])
POLICIES = {"threshold": {}, "list": {"top": 40}, "bands": {"bands": "0.1,0.3", "band_names": "low,mid,high"}}


@pytest.fixture(scope="module")
def versions():
    return {kind: retrain(table(2500), **COLUMNS, **policy).numbered(1) for kind, policy in POLICIES.items()}


@pytest.fixture
def project(tmp_path, versions, caplog):
    caplog.set_level(logging.INFO, "churngate")

    class Project:
        base = {"name": "m", "ledger": str(tmp_path / "ledger"), "record": True}  # noqa: RUF012
        ledger, release, output = Ledger.of(Settings(**base)), versions["threshold"], tmp_path / "out.csv"

        def score(self, frame, **values):
            settings = Settings(**self.base | values)
            return pd.concat(predict.scored_batches(self.release, frame, settings), ignore_index=True)

        def write(self, frame, **values):
            frame.to_csv(data := tmp_path / "in.csv", index=False)
            predict.score(self.release, Settings(data=data, **self.base | values), str(self.output), Orchestrator())

        def stored(self):
            return pd.read_parquet(self.ledger.place).sort_values(["time", "id"], ignore_index=True)

    return Project()


@pytest.mark.parametrize("kind", POLICIES)
def test_the_ledger_holds_what_was_served_and_the_cells_behind_it(project, versions, kind, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", 128)
    project.release, action = versions[kind], "band" if kind == "bands" else "decision"
    march, april = project.score(MARCH, at="2025-03-01"), project.score(APRIL, at="2025-04-01")
    pd.testing.assert_frame_equal(april.iloc[:, :-1], project.score(APRIL, record=False))
    assert march["previous"].isna().all() and april["previous"].isna().sum() == 10
    assert april["previous"][10:].tolist() == march.set_index("subscriber")[action][april["subscriber"][10:]].tolist()
    stored = project.stored()[300:].set_index("id").loc[april["subscriber"]]
    assert (stored[["probability", "decision"]].to_numpy() == april[["probability", "decision"]].to_numpy()).all()
    again = project.score(project.ledger.newest(300), record=False).set_index("subscriber").loc[april["subscriber"]]
    assert np.allclose(again["probability"], april["probability"]) and len(project.stored()) == 600


def test_a_rerun_replaces_its_rows_even_with_no_time_given(project, caplog):
    project.score(MARCH)
    first, before = project.score(APRIL), project.stored()
    pd.testing.assert_frame_equal(project.score(APRIL), first)
    pd.testing.assert_frame_equal(project.stored().drop(columns="recorded"), before.drop(columns="recorded"))
    assert len(before) == 600 and first["previous"].notna().any() and "in place of 300 rows" in caplog.text


def test_a_table_with_several_times_for_each_id(project):
    project.release = replace(project.release, contract=replace(project.release.contract, time="month"))
    both = pd.concat([APRIL.assign(month="30/04/2025"), MARCH.assign(month="31/03/2025")], ignore_index=True)
    together = project.score(both)
    apart = [project.score(part, ledger=project.base["ledger"] + "2") for part in (both[300:], both[:300])]
    pd.testing.assert_frame_equal(together, pd.concat(apart[::-1], ignore_index=True))
    pd.testing.assert_frame_equal(project.score(both), together)
    assert project.stored()["time"].astype(str).value_counts().to_dict() == {"2025-03-31": 300, "2025-04-30": 300}
    project.release = replace(project.release, number=2)
    with pytest.raises(DataError, match="older than the last one in 290 rows"):
        project.score(both)


@pytest.mark.parametrize(
    ("frame", "at", "message"),
    [
        (pd.concat([MARCH, MARCH[:1]]), "2025-04-01", '1 id in "subscriber" came more than once: "001a"'),
        (MARCH.replace("002a", ""), "2025-04-01", "is missing in 1 row: line 3"),
        (MARCH.drop(columns="subscriber"), "2025-04-01", 'no column "subscriber"'),
        (MARCH.assign(subscriber=MARCH["subscriber"].str[2:]), "2025-04-01", 'such as "1a" as "001a"'),
        (MARCH.assign(subscriber=MARCH["subscriber"].str.upper()), "2025-03-01", 'such as "001A" as "001a"'),
        (MARCH, "2025-02-01", "is at 2025-02-01, and the ledger has it at 2025-03-01"),
        (MARCH, "202504", "are dates, and these are numbers"),
        (MARCH, "01/04/2025", "day and month swapped"),
    ],
)
def test_a_doubtful_scoring_is_refused_and_changes_nothing(project, frame, at, message):
    project.write(MARCH, at="2025-03-01")
    output, stored = project.output.read_bytes(), project.stored()
    with pytest.raises((DataError, SettingsError), match=message):
        project.write(frame, at=at)
    assert project.output.read_bytes() == output and project.stored().equals(stored)


@pytest.mark.parametrize(
    ("kind", "columns", "at", "message"),
    [
        ("date", {"month": 45717}, None, "held dates when the model was trained, and here holds numbers"),
        ("date", {}, "20250301", "are dates, and"),
        ("number", {"month": "2025-03-01"}, None, "held numbers when the model was trained, and here holds dates"),
        ("number", {}, "2025-03-01", "are numbers, and"),
        ("number", {}, None, "the present cannot stand in"),
    ],
)
def test_the_first_scoring_must_have_the_champions_kind_of_time(project, kind, columns, at, message):
    contract = replace(project.release.contract, time="month", time_kind=kind)
    project.release = replace(project.release, contract=contract)
    with pytest.raises((DataError, SettingsError), match=message):
        project.score(MARCH.assign(**columns), at=at)
    project.score(MARCH.assign(month="2025-03-01" if kind == "date" else 3))
    assert project.ledger.layout().dated == (kind == "date")


def test_categories_are_recorded_as_written_unless_a_flag_makes_them_missing(project):
    project.score(MARCH[:4].assign(plan=["Yes", "two  words", "?", "unknown"]), at="2025-03-01", missing=["unknown"])
    assert project.stored()["cell_plan"].astype("str").fillna("gap").tolist() == ["Yes", "two  words", "?", "gap"]


def test_an_output_that_cannot_be_written_is_not_recorded(project, monkeypatch):
    project.write(MARCH, at="2025-03-01")
    output, stored = project.output.read_bytes(), project.stored()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(write, "_replace", full)
    with pytest.raises(ChurngateError, match="No space left"):
        project.write(APRIL, at="2025-03-01")
    assert project.output.read_bytes() == output and project.stored().equals(stored)


def test_after_a_kill_the_next_scoring_says_which_output_is_in_doubt(project, monkeypatch, caplog):
    project.write(MARCH, at="2025-03-01")
    with monkeypatch.context() as killed:
        killed.setattr(recording.Recording, "withdraw", lambda _: None)
        killed.setattr(write, "_replace", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            project.write(APRIL, at="2025-03-01")
    assert len(project.ledger.read()) == 310
    project.write(APRIL, at="2025-03-01")
    assert f"so {project.output} may not hold its decisions" in caplog.text and '--at "2025-03-01"' in caplog.text
    stored, output = project.stored().set_index("id"), pd.read_csv(project.output, index_col="subscriber")
    assert len(stored) == 310 and (stored["decision"][output.index] == output["decision"]).all()


def test_nothing_is_recorded_for_a_named_version_or_without_record(project, monkeypatch):
    monkeypatch.setattr(predict, "load", lambda *_: project.release)
    for values, version in (({}, 1), ({"record": False}, None)):
        assert "previous" not in predict.predict_frame(MARCH, Settings(**project.base | values), version)
    assert not Path(project.base["ledger"]).exists()


@pytest.mark.parametrize(("id_name", "is_on"), [("subscriber", True), ("region", False), (None, False)])
def test_init_turns_recording_on_where_each_row_has_its_own_id(tmp_path, monkeypatch, id_name, is_on):
    monkeypatch.chdir(tmp_path)
    table(500).to_csv("t.csv", index=False)
    init(Settings(data="t.csv", target="left", id=id_name), Path("churngate.toml"), force=False)
    assert load_settings({}).record is is_on
