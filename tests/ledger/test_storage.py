"""The ledger's files: what is read is what was recorded, whatever happens to a writer."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from churngate.config import Settings
from churngate.config.outputs import check_output, project_inputs
from churngate.errors import ChurngateError, SettingsError
from churngate.ledger import Layout, Ledger, rewriting
from churngate.ledger.files import File
from churngate.workflows.erase import erase
from tests.support.ledger import entries, keys, record


@pytest.fixture
def ledger(tmp_path):
    return Ledger.of(Settings(name="m", ledger=str(tmp_path)))


def test_what_is_recorded_is_read_back_and_replaced_by_id_and_time(ledger):
    assert ledger.read().empty and ledger.newest(5).empty and ledger.last_before(keys("a"), 1).isna().all(axis=None)
    record(ledger, ["a", "b"], 10, [0.9, 0.1], town=["Bern", None], age=[30.0, np.nan])
    record(ledger, ["a", "b"], 20, [0.2, 0.3], town=["Rome", "Oslo"], age=[31.0, 40])
    record(ledger, ["b"], 20, [0.8], version=2, town=["Kyiv"], age=[41.0])
    ledger.append(entries(["c"], 20.5, [0.7], town=[None], age=[5.0]))
    found = ledger.read(["id", "time", "version", "decision"], start=20, end=20).sort_values("id")
    assert found.to_numpy().tolist() == [["a", 20, 1, False], ["b", 20, 2, True]]
    assert len(pd.read_parquet(ledger.place)) == len(ledger.read(cells=True)) == 5
    assert sorted(ledger.last_scoring(21, ["id"])["id"]) == ["a", "b"] and ledger.last_scoring(10).empty
    last = ledger.last_before(keys("a", "b", "b", "z"), np.array([30.0, 20, 30, 30]))
    assert last[["time", "action", "last_yes"]].fillna(-1).to_numpy().tolist() == [
        [20, 0, 10], [10, 0, -1], [20, 1, 20], [-1, -1, -1]
    ]  # fmt: skip
    assert ledger.newest(3).sort_values("id").fillna("").to_numpy().tolist() == [
        ["a", "Rome", 31], ["b", "Kyiv", 41], ["c", "", 5]
    ]  # fmt: skip


def test_the_last_entry_is_that_of_a_plain_search(ledger):
    random, layout, standing = np.random.default_rng(0), Layout(dated=False), {}
    for version in range(8):
        rows = pd.DataFrame({"id": random.integers(12, size=9), "time": random.integers(-3, 4, size=9) + version})
        rows = rows.drop_duplicates().assign(yes=lambda rows: random.random(len(rows)) < 0.3)
        record(ledger, rows["id"], rows["time"] / 2, rows["yes"], version, layout=layout)
        standing |= {(who, time / 2): (version, yes) for who, time, yes in rows.itertuples(index=False)}
    ids, times = random.integers(13, size=80), random.integers(-4, 13, size=80) / 2
    found = ledger.last_before(keys(*map(str, ids)), times).fillna({"time": -9, "version": -9, "last_yes": -9})
    for who, time, last in zip(ids, times, found.itertuples(), strict=True):
        earlier = [(at, *entry) for (other, at), entry in standing.items() if other == who and at < time]
        assert (last.time, last.version) == max(earlier, default=(-9, -9))[:2]
        assert last.last_yes == max((at for at, _, yes in earlier if yes), default=-9)
    assert len(pd.read_parquet(ledger.place)) == len(standing)


def test_a_servers_small_files_are_merged_and_never_replace_a_tables_entry(ledger, monkeypatch):
    monkeypatch.setattr(rewriting, "_MOST_SMALL_FILES", 3)
    record(ledger, ["a"], 1, 0.9)
    for time in range(1, 8):
        ledger.append(entries(["a", ""], time, 0.1))
    assert len(ledger.folder.files()) <= 4 and ledger.last_before(keys("a"), 2)["decision"].tolist() == [1]
    for found in (ledger.read(), pd.read_parquet(ledger.place)):
        assert (len(found), found["decision"].sum()) == (14, 1)


def test_a_merge_takes_only_the_oldest_files_that_make_a_large_one():
    files = [File(f"day {day}", day, day + 1, True, "serve", 750_000) for day in range(40, 0, -1)]
    assert [file.start for file in rewriting.files_to_merge(files)] == [1, 2, 3]


def test_two_writers_take_turns(ledger):
    def count_up(_):
        with ledger.recording() as recording:
            recording.add(entries(["a"], len(ledger.read()), 0.1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    assert ledger.read()["time"].tolist() == [0, 1, 2, 3]


def test_an_erased_id_is_in_no_file(ledger, tmp_path, caplog):
    settings, folder = Settings(name="m", ledger=str(tmp_path)), Path(ledger.place)
    for day in (10, 20):
        record(ledger, ["zq-4711", "ZQ-4711", "b"], day, 0.9, town=["Xanadu", "Bern", "Bern"])
    ledger.append(entries(["zq-4711"], 21, 0.9, town=["Xanadu"]))
    (folder / ".draft-of-a-killed-writer").write_text("zq-4711")
    assert erase(settings, ["zq-4711"]) == 3 and 'also has "ZQ-4711"' in caplog.text
    assert not any(word in file.read_bytes() for file in folder.iterdir() for word in (b"zq-4711", b"Xanadu"))
    # Compression could hide them from that search, and a dictionary could keep a value that no row has.
    for file in folder.glob("*.parquet"):
        towns = pq.read_table(file, read_dictionary=["cell_town"])["cell_town"]
        assert towns.chunk(0).dictionary.to_pylist() == ["Bern"]
    assert erase(settings, None, before="1970-01-21") == 2 and erase(settings, ["b"], since="1970-01-22") == 0
    assert ledger.read(["id", "time"]).to_numpy().tolist() == [["ZQ-4711", 20], ["b", 20]]
    with pytest.raises(SettingsError, match="nothing is named"):
        erase(settings, None)
    with pytest.raises(ChurngateError, match="there is no ledger"):
        erase(Settings(name="other", ledger=str(tmp_path)), ["b"])


def test_an_erasure_that_was_killed_is_finished_by_running_it_again(ledger, monkeypatch):
    record(ledger, ["a", "b"], 1, 0.9)
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(type(ledger.folder), "remove", lambda *_: 1 / 0)
        ledger.erase(keys("a"))
    assert len(ledger.read()) == 2 and ledger.erase(keys("a")) == 1
    assert pd.read_parquet(ledger.place)["id"].tolist() == ["b"]


def test_a_newer_format_and_a_damaged_file_are_refused(ledger):
    record(ledger, ["a"], 1, 0.9)
    (file,) = Path(ledger.place).glob("*.parquet")
    newer = file.rename(str(file).replace(".v1.", ".v2."))
    for use in (ledger.read, lambda: record(ledger, ["a"], 2, 0.9), lambda: ledger.append(entries(["a"], 2, 0.9))):
        with pytest.raises(ChurngateError, match="is in format 2"):
            use()
    newer.rename(file).write_bytes(b"PAR1")
    with pytest.raises(ChurngateError, match="is damaged"):
        ledger.read()


def test_no_output_is_written_into_the_ledger(ledger, tmp_path):
    record(ledger, ["a"], 1, 0.9)
    with pytest.raises(SettingsError, match="inside"):
        check_output(f"{ledger.place}/scores.parquet", inputs=project_inputs(Settings(ledger=str(tmp_path))))
