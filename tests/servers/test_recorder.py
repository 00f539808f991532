"""What a server records of its answers, with no server around it."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import SettingsError
from churngate.ledger import Layout, Ledger
from churngate.model.reading.dates import today
from churngate.servers.serving.answers import CSV, JSON, answer
from churngate.servers.serving.board import Board
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.recorder import Recorder
from churngate.servers.up import check_crons
from tests.support.ledger import record
from tests.support.pipeline import retrain
from tests.support.project import table

ROWS = table(30).drop(columns="left")
RECORDS = json.loads(ROWS.to_json(orient="records"))
MARCH = (pd.Timestamp("2025-03-01") - pd.Timestamp(0)).days


@pytest.fixture(scope="module")
def model():
    return retrain(table(1500), target="left", id="subscriber", model="linear", bands="0.2,0.5").model


class Server:
    def __init__(self, model, folder, control=None, **options):
        settings = Settings(name="subs", record=True, control=control, ledger=str(folder / "ledger"))
        self.recorder, self.ledger = Recorder(settings, Board.alone(), **options), Ledger.of(settings)
        self.loaded = Loaded(
            SimpleNamespace(number=7), Release(model, 7, SimpleNamespace(**vars(model.contract) | {"time": "day"}))
        )

    def ask(self, *records):
        return self.post(json.dumps({"inputs": records}).encode(), JSON)

    def post(self, body, media_type):
        made = answer(self.loaded, body, media_type, self.recorder)
        self.recorder.add(made.scored)
        return json.loads(made.content)["predictions"]

    def written(self):
        self.recorder.write()
        return self.ledger.read()


@pytest.fixture
def server(model, tmp_path):
    return Server(model, tmp_path)


def test_the_ledger_has_each_answer_and_cells_that_score_the_same_again(server, model):
    before = today()
    with server.recorder.running():
        answers = [server.ask(one)[0] for one in RECORDS[:20]]
        body = ROWS.tail(10).rename(columns=str.upper).to_csv(index=False).encode()
        answers += server.post(body, CSV)
    assert answers == model.predict(ROWS).to_dict("records")
    entries = server.ledger.read()
    assert entries["id"].tolist() == ROWS["subscriber"].astype(str).tolist()
    assert entries["probability"].tolist() == [one["probability"] for one in answers]
    assert entries["action"].tolist() == np.digitize(entries["probability"], [0.2, 0.5]).tolist()
    assert entries["time"].between(before, today()).all() and set(entries["version"]) == {7}
    assert sorted(model.predict(server.ledger.newest(30))["probability"]) == sorted(entries["probability"])


def test_a_control_group_is_drawn_by_id_and_day_and_never_from_rows_with_no_id(model, tmp_path, monkeypatch):
    server, row = Server(model, tmp_path, control=0.5), RECORDS[model.predict(ROWS)["probability"].argmax()]
    rows = [row | {"subscriber": name} for name in [*map(str, range(40)), *[None] * 10]]
    answers = []
    for now in (MARCH + 0.25, MARCH + 0.5, MARCH + 1.25):
        monkeypatch.setattr("churngate.servers.serving.scored.today", lambda now=now: now)
        answers.append(server.ask(*rows))
    assert answers[0] == answers[1] != answers[2]
    assert server.ask(rows[3] | {"day": "2025-03-01"}) == answers[0][3:4]
    assert {(one["decision"], one["band"], one["control"]) for one in answers[0]} == {(1, 2, 0), (0, 1, 1)}
    entries = server.written().query(f"time == {MARCH + 0.25}")
    assert entries["control"].tolist() == (~entries["decision"]).tolist() == [one["control"] for one in answers[0]]
    assert entries["chance"].tolist() == [0.5] * 40 + [1] * 10 and entries["decision"][-10:].all()


def test_an_id_has_an_entry_for_each_time_and_a_row_with_none_is_kept_apart(server):
    row = RECORDS[0] | {"subscriber": "a"}
    for changes in [{}, {}, {"day": "2025-03-01", "tenure_months": 1}, {"day": "2025-03-01"}]:
        last = server.ask(row | changes)
    server.ask(*(row | {"subscriber": none, "day": "2025-03-02"} for none in (None, "", "NULL")))
    entries = server.written()
    assert entries["id"].fillna("none").tolist() == ["a", "none", "none", "none", "a", "a"]
    assert entries.loc[0, ["time", "probability"]].tolist() == [MARCH, last[0]["probability"]]


@pytest.mark.parametrize(
    "odd",
    [{"subscriber": [1]}, {"subscriber": "\ud800"}, {"plan": "\ud800"}, {"day": "soon"}, {"day": "9999-12-31"}],
    ids=ascii,
)
def test_an_odd_request_spoils_no_other(server, odd):
    server.ask(RECORDS[0] | {"day": "2025-03-01"})
    server.ask(RECORDS[1] | odd)
    times = server.written()["time"].tolist()
    assert times == [MARCH, pytest.approx(today(), abs=0.01)]


def test_among_times_that_are_numbers_a_row_with_none_is_counted_as_lost(server):
    record(server.ledger, ["a"], 1, 0.5, layout=Layout(dated=False))
    server.ask(RECORDS[0])
    server.recorder.write()
    server.ask(RECORDS[1] | {"day": 2}, RECORDS[2])
    assert server.written()["time"].tolist() == [1, 2]
    assert server.recorder.health() == {"recording": "failing", "waiting_rows": 0, "lost_rows": 2}


@pytest.mark.parametrize(("kind", "days"), [("number", [None, "2025-03-01"]), ("date", [45717])])
def test_the_first_requests_cannot_give_a_ledger_another_kind_of_time_than_the_champions(server, kind, days):
    server.loaded.release.contract.time_kind = kind
    for day in days:
        server.ask(RECORDS[0] | {"day": day})
        server.recorder.write()
    assert server.recorder.health()["lost_rows"] == (2 if kind == "number" else 0)
    record(server.ledger, ["a"], 1, 0.5, layout=Layout(dated=kind == "date"))
    assert server.ledger.read()["time"].tolist()[1:] == ([pytest.approx(today(), abs=0.01)] if kind == "date" else [])


def test_categories_are_recorded_as_they_were_written(server):
    server.ask(*(RECORDS[at] | {"plan": plan} for at, plan in enumerate(["Yes", "?", None])))
    server.recorder.write()
    assert server.ledger.read(cells=True)["cell_plan"].astype("str").fillna("gap").tolist() == ["Yes", "?", "gap"]


def test_it_answers_while_the_ledger_cannot_be_written_keeps_what_fits_and_recovers(model, tmp_path):
    server = Server(model, tmp_path, most_bytes=30_000)
    (tmp_path / "ledger").write_text("a file in the folder's place")
    for _ in range(12):
        assert len(server.ask(*RECORDS)) == 30
        server.recorder.write()
    state, waiting, lost = server.recorder.health().values()
    assert (state, waiting + lost) == ("failing", 360) and waiting > 30 and lost > 0
    (tmp_path / "ledger").unlink()
    assert len(server.written()) == waiting
    server.ask(RECORDS[0])
    assert len(server.written()) == waiting + 1
    assert server.recorder.health() == {"recording": "ok", "waiting_rows": 0, "lost_rows": lost}


def test_nothing_is_lost_while_the_ledger_is_only_behind(model, tmp_path):
    server = Server(model, tmp_path, most_bytes=30_000)
    for _ in range(5):
        server.ask(*RECORDS)
    assert server.recorder.is_behind
    assert (len(server.written()), server.recorder.is_behind) == (150, False)


def test_of_two_workers_answers_the_later_stands_whichever_is_written_first(model, tmp_path):
    early, late = Server(model, tmp_path), Server(model, tmp_path)
    first, last = (
        server.ask(RECORDS[0] | {"day": "2025-03-01", "tenure_months": months})[0]["probability"]
        for server, months in [(early, 1), (late, 60)]
    )
    assert late.written()["probability"].tolist() == early.written()["probability"].tolist() == [last] != [first]


def test_the_last_day_is_that_of_the_latest_entry(server):
    assert server.ledger.count_of_last_day() == 0
    record(server.ledger, list("abcd"), MARCH + np.array([-3, -0.8, -0.5, 0.25]), 0.5)
    assert server.ledger.count_of_last_day() == 2


def test_a_schedule_for_monitor_needs_a_table_or_a_ledger():
    with pytest.raises(SettingsError, match="monitor_cron needs rows"):
        check_crons(Settings(monitor_cron="@daily"))
