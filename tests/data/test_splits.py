import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import few_distinct_rows
from churngate.data.splitting.keys import fingerprint, keys_of_ids, keys_of_rows, row_keys
from churngate.data.splitting.splits import divide, is_gate_key
from churngate.data.splitting.timeline import boundary_in_time, period_starts
from churngate.errors import DataError
from churngate.model.reading.columns import Column, read_rows
from tests.support.pipeline import dataset, retrain
from tests.support.project import table


def split_of_each_row(frame, champion=None, **settings):
    typed = dataset(frame, champion, target="left", **settings)
    splits = divide(typed, row_keys(typed), None)
    return pd.concat(
        pd.Series(name, frame.index[getattr(splits, name).positions]) for name in ("train", "gate")
    ).sort_index()


@pytest.mark.parametrize("settings", [{"id": "subscriber"}, {}], ids=["by id", "by values"])
def test_no_row_changes_split_when_rows_are_added_or_shuffled(settings):
    before = split_of_each_row(table(3000), **settings)
    after = split_of_each_row(table(9000).sample(frac=1, random_state=0).iloc[:, ::-1], **settings)
    assert before.equals(after.loc[before.index])
    assert after.value_counts(normalize=True).to_dict() == pytest.approx({"train": 0.8, "gate": 0.2}, abs=0.02)


def test_equal_rows_and_an_ids_rows_stay_together():
    twice = pd.concat([table(1000), table(1000)], ignore_index=True).drop(columns="subscriber")
    assert split_of_each_row(twice).groupby(np.arange(2000) % 1000).nunique().max() == 1
    families = table(3000).assign(subscriber=np.arange(3000) // 3)
    assert split_of_each_row(families, id="subscriber").groupby(families["subscriber"]).nunique().max() == 1


def test_rows_that_are_equal_by_chance_are_spread_over_the_splits_and_stay_there_as_the_table_grows():
    frame = few_distinct_rows(20_000, 0)[0].rename(columns={"y": "left"})

    def counts(rows):
        return rows.assign(split=split_of_each_row(rows)).value_counts()

    before, after = counts(frame.head(15_000)), counts(frame.sample(frac=1, random_state=0))
    assert after.groupby("split").sum()["gate"] == pytest.approx(4000, abs=200)
    assert before.sub(after, fill_value=0).clip(lower=0).sum() < 30


def test_the_hash_is_part_of_the_format():
    frame = pd.DataFrame({"n": [1.5, None, -0.0], "c": ["Yes", "b", None]})
    columns = [Column("n", "number"), Column("c", "category")]
    assert keys_of_rows(read_rows(frame, columns), columns).tolist() == [
        13678735653260959151,
        13681023968224351091,
        13586327448132493627,
    ]
    assert keys_of_ids(pd.Series(["007", "7", "7.0"], dtype="str")).tolist() == [
        4175678020806771434,
        639464881952108352,
        639464881952108352,
    ]
    assert is_gate_key((np.array([0, 0.79, 0.81]) * 2**64).astype(np.uint64)).tolist() == [False, False, True]


def test_a_new_column_moves_no_row_and_a_lost_one_is_said_to():
    champion = retrain(table(2000), target="left", model="linear")
    wider = table(2000).assign(extra=np.arange(2000) % 7)
    assert split_of_each_row(wider, champion).equals(split_of_each_row(table(2000)))
    narrower = wider.drop(columns="region").assign(old=0.5)
    notes = retrain(narrower, champion, target="left", model="linear", champion_scores="old").verdict.notes
    assert any("Rows have moved between splits" in note for note in notes)


def split_by_time(times, draws, cutoff=None, delay=0.0):
    return boundary_in_time(times, draws, cutoff, delay).divide(times, draws)


@pytest.mark.parametrize("moments", [2, 3, 12, 500])
def test_equal_times_never_straddle_two_splits(moments):
    times = np.random.default_rng(moments).integers(moments, size=2000).astype(float)
    train, gate = split_by_time(times, np.zeros(2000))
    assert (train ^ gate).all()
    assert times[train].max() < times[gate].min()
    assert moments < 500 or gate.sum() == pytest.approx(400, abs=10)


@pytest.mark.parametrize(("fresh", "gate_rows"), [(300, 225), (2000, 1500), (6000, 3000), (15_000, 4000)])
def test_the_gate_gets_the_newer_half_of_the_fresh_rows_and_more_where_they_are_few(fresh, gate_rows):
    gate = split_by_time(np.arange(20_000.0), np.zeros(20_000), cutoff=19_999 - fresh)[1]
    assert np.flatnonzero(gate).tolist() == list(range(20_000 - gate_rows, 20_000))


@pytest.mark.parametrize(("new_months", "delay"), [(1, 0), (1, 3), (2, 3), (4, 3)])
def test_new_rows_too_close_in_time_are_dealt_by_id_so_that_the_rehearsal_learns_from_some(new_months, delay):
    times, ids = np.repeat(np.arange(12.0), 1000), np.tile(np.arange(1000), 12)
    fresh = times > 11 - new_months
    train, gate = split_by_time(times, np.random.default_rng(0).random(1000)[ids], 11 - new_months, delay)
    assert train[~fresh].all()
    assert train[fresh].mean() >= 0.25
    assert gate[fresh].mean() >= 0.5
    assert not set(ids[train & fresh]) & set(ids[gate])


def test_snapshots_make_no_more_periods_than_there_are_of_them():
    assert period_starts(np.repeat(np.arange(6.0), 100), 10, 0.3).tolist() == [2, 3, 4, 5]


def test_a_time_column_of_dates_puts_the_newest_rows_in_the_gate():
    frame = table(1000).assign(day=pd.date_range("2020-01-01", periods=1000).strftime("%d/%m/%Y"))
    assert split_of_each_row(frame, time="day").tolist() == ["train"] * 800 + ["gate"] * 200
    with pytest.raises(DataError, match="at least two different times"):
        split_of_each_row(frame.assign(day=7), time="day")


def test_the_fingerprint_follows_the_data_and_not_its_order():
    def digest(frame):
        typed = dataset(frame, target="left", id="subscriber")
        return fingerprint(typed, row_keys(typed))

    frame = table(500)
    assert digest(frame) == digest(frame.iloc[::-1, ::-1])
    for column, value in [
        ("left", "yes" if frame.loc[7, "left"] == "no" else "no"),
        ("plan", "new"),
        ("usage_hours", frame.loc[7, "usage_hours"] + 1e-9),
    ]:
        changed = frame.copy()
        changed.loc[7, column] = value
        assert digest(changed) != digest(frame)
