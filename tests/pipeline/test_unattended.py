"""A run that nobody started goes on only with a table that has something that the champion lacks."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.data.profile import memory
from churngate.data.release import Release
from churngate.errors import DataError
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.runtime import Runtime
from churngate.report.text import markdown_literal
from tests.support.pipeline import EMPTY_SUITE, as_champion, full_retrain, retrain
from tests.support.project import table

PLAIN = {"target": "left", "id": "subscriber", "model": "linear", "calibration": "none"}


class Scheduled(Runtime):
    is_unattended = True
    tries_remedies = False

    def __init__(self, earlier):
        super().__init__()
        self.earlier = earlier

    def earlier_fingerprints(self):
        return self.earlier


def scheduled(frame, champion, earlier=(), **values):
    run = pipeline.retrain(frame, Settings(suite=EMPTY_SUITE, **PLAIN | values), champion, Scheduled(earlier))
    return "unchanged" if run is None else "waits" if run.why_waiting else "goes on"


def stored(frame, **values):
    release = as_champion(retrain(frame, **PLAIN | values))
    return replace(release, profile=json.loads(json.dumps(release.profile)))


@cache
def champion():
    return stored(table(3000))


def relabelled(frame):
    return frame.assign(left=frame["left"].where(frame.index >= 20, "yes"))


@pytest.mark.parametrize(
    ("frame", "values", "expected"),
    [
        (table(2000), {}, "unchanged"),
        (table(2000).iloc[::-1], {"catch_up": True}, "unchanged"),
        (table(3000), {"model": "trees"}, "unchanged"),
        (table(3001), {}, "goes on"),
        (table(3100).tail(2000), {}, "goes on"),
        (relabelled(table(3000)), {}, "goes on"),
        (relabelled(table(2000)), {}, "waits"),
    ],
    ids=["older", "catch up", "other settings", "one more row", "sliding window", "new labels", "old labels"],
)
def test_the_table_must_add_something(frame, values, expected):
    assert scheduled(frame, champion(), **values) == expected


def test_a_person_may_retrain_on_fewer_rows():
    assert pipeline.retrain(table(2000), Settings(suite=EMPTY_SUITE, **PLAIN), champion(), Runtime())


def test_a_sample_of_a_large_table_with_no_id_tells_too(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_ROWS", 300)
    rows = table(3300)[["plan", "contract", "region", "left"]]
    large = stored(rows.head(3000), id=None)
    found = [scheduled(rows.head(count), large, id=None) for count in (2000, 3001)]
    assert found == ["unchanged", "goes on"]


def test_in_time_the_table_must_not_end_earlier():
    rows = table(3300).assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(3300) // 10, "D"))
    timed = stored(rows.iloc[300:3000], time="day")
    again = rows.iloc[300:3000].assign(day=lambda some: some["day"] + pd.Timedelta(days=100))
    tables = [rows.iloc[300:2500], rows.head(2800), rows.tail(2000), again]
    assert [scheduled(one, timed, time="day") for one in tables] == ["unchanged", "waits", "goes on", "goes on"]


def test_a_champion_that_remembers_less_leaves_the_doubt_to_a_person():
    def without(*keys):
        return replace(champion(), profile={key: one for key, one in champion().profile.items() if key not in keys})

    format_2, format_1, bare = without("learnt"), without("learnt", "memory"), Release(champion().predictor, 1)
    assert [scheduled(table(rows), format_2) for rows in (2000, 3100)] == ["waits", "goes on"]
    assert [scheduled(table(2000), one) for one in (format_1, bare)] == ["waits", "waits"]
    assert scheduled(table(3000), bare, earlier=[champion().fingerprint]) == "unchanged"


def test_a_schedule_still_catches_up():
    first = retrain(table(1000), **PLAIN)
    values = {"model": "trees", "method": "hold", "max_churn": 0.02}
    held = as_champion(retrain(table(6000), first, **PLAIN | values))
    assert len(held.links) > 1
    assert scheduled(table(6000), held, catch_up=True, **values) == "goes on"


def test_two_findings_stay_apart_with_no_line_break():
    first = full_retrain(table(1000), **PLAIN)
    with pytest.raises(DataError) as refused:
        full_retrain(table(1000).assign(plan=None, region=None), first, **PLAIN)
    shown = markdown_literal(refused.value.message)
    assert '(1) column "plan"' in shown and '. (2) column "region"' in shown
