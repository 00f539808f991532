"""A recorded scoring against the last one: the causes of its changes, and keeping it steady."""

import logging
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import snapshots
from churngate.config import Settings
from churngate.errors import DataError, SettingsError
from churngate.ledger import Ledger
from churngate.ledger.stamps import Stamper
from churngate.metrics.power import controls_needed
from churngate.model.tabular import limits
from churngate.workflows import predict
from churngate.workflows.changed_rows import changes_table
from tests.support.pipeline import retrain

PANEL = snapshots(500, 16, 0)
MONTHS = [rows.reset_index(drop=True) for _, rows in PANEL.groupby("t")]
COLUMNS = {"target": "y", "time": "t", "id": "customer", "model": "linear", "max_churn": 0.1}
POLICIES = {"threshold": {}, "list": {"top": "60", "max_turnover": 0.3}}


@pytest.fixture(scope="module")
def trained():
    found = {}
    for kind, policy in POLICIES.items():
        first = retrain(pd.concat(MONTHS[:4]), **COLUMNS, **policy)
        second = retrain(pd.concat(MONTHS[:12]), first, **COLUMNS, **policy)
        found[kind] = {1: first.numbered(1), 2: second.numbered(2)}
    return found


@pytest.fixture
def project(tmp_path, trained, monkeypatch):
    class Project:
        base = {"name": "m", "ledger": str(tmp_path / "ledger"), "record": True}  # noqa: RUF012
        ledger, kind, loaded = Ledger.of(Settings(**base)), "threshold", []

        def load(self, number):
            self.loaded.append(number)
            return trained[self.kind][number].predictor

        def score(self, frame, version=2, **values):
            batches = predict.scored_batches(trained[self.kind][version], frame, Settings(**self.base | values))
            return pd.concat(batches).set_index("customer")

    found = Project()
    monkeypatch.setattr(predict, "earlier_versions", lambda _: found.load)
    monkeypatch.setattr(limits, "BATCH_ROWS", 256)
    return found


def yeses(results):
    return set(results.index[results["decision"] == 1])


@pytest.mark.parametrize("kind", POLICIES)
def test_the_split_is_that_of_three_scorings_by_hand(project, kind, caplog):
    caplog.set_level(logging.INFO, "churngate")
    project.kind, (then, now) = kind, MONTHS[12:14]
    a, b, c = (yeses(project.score(rows, version, record=False)) for rows, version in ((then, 1), (now, 1), (now, 2)))
    both = set(then["customer"]) & set(now["customer"])
    by_hand = {
        "joined": {"new_or_departed": c - a - both, "data": (c - a) & both & b, "model": ((c - a) & both) - b},
        "left": {"new_or_departed": a - c - both, "data": ((a - c) & both) - b, "model": (a - c) & b},
    }
    assert project.score(then, 1).attrs["changes"] is None
    found, listed = project.score(now).attrs["changes"], changes_table(project.ledger, None, project.load)
    for change, causes in by_hand.items():
        assert {cause: n for cause, n in found[change].items() if n} == {key: len(ids) for key, ids in causes.items()}
        assert listed[listed["change"] == change].groupby("cause")["customer"].agg(set).to_dict() == causes
    assert (found["yes_before"], found["yes"], found["since"]) == (len(a), len(c), "2025-01-01")
    assert f"{len(c - a)} ids joined the yeses and {len(a - c)} left" in caplog.text
    assert listed.query("cause == 'model'")["reason_1"].notna().all()


def test_the_reason_is_the_cell_that_moved_and_one_version_scores_once(project):
    then = MONTHS[12]
    project.score(then)
    project.score(then.assign(t="2025-02-01", spend=then["spend"] + 30))
    assert not project.loaded
    listed = changes_table(project.ledger, "2025-02-01", project.load)
    assert listed[["change", "cause", "reason_1"]].drop_duplicates().to_numpy().tolist() == [["left", "data", "spend"]]
    assert np.allclose(listed["value_1"].astype(float) - listed["old_value_1"].astype(float), 30)
    assert listed["reason_2"].isna().all()


@pytest.mark.parametrize("kind", POLICIES)
def test_the_budget_holds_in_any_order_of_the_file_and_its_price_is_told(project, kind):
    project.kind, (then, now, later) = kind, MONTHS[12:15]
    before = project.score(then)
    # A few rows that are scored in between are not the last scoring.
    project.score(then[:2].assign(customer=["x", "y"]), at="2025-01-15")
    free, budget = project.score(now, record=False), {"max_changes": 0.25 if kind == "list" else 0.05}
    steady = project.score(now, **budget)
    pd.testing.assert_frame_equal(project.score(now[::-1], **budget)[::-1], steady)
    returning, found = steady.dropna(subset="previous"), steady.attrs["changes"]
    if kind == "list":
        assert (len(yeses(steady) - yeses(before)), len(yeses(steady))) == (15, 60)
    else:
        assert (returning["decision"] != returning["previous"]).sum() == len(returning) // 20 == found["changed"]
    worth = free["probability"] if kind == "list" else 2 * free["probability"] - 1
    assert found["holding"]["cost"] == pytest.approx(worth @ (free["decision"] - steady["decision"]))
    held = project.ledger.read().query("held == 'changes'")
    assert set(held["id"]) == set(steady.index[steady["decision"] != free["decision"]])
    # With the same cells and no budget, only what was put off changes.
    after = project.score(now.assign(t=later["t"][0])).attrs["changes"]
    moved = [sum(after[change].values()) for change in ("joined", "left")]
    assert [after[change]["holding"] for change in ("joined", "left")] == moved and sum(moved) == len(held)


def test_a_cooldown_passes_places_on_and_then_ends_whatever_the_budget(project):
    project.kind, rows = "list", MONTHS[12]
    order = project.score(rows, record=False).sort_values("rank").index
    days = ["2025-01-01", "2025-01-31", "2025-03-01", "2025-03-02"]
    lists = [project.score(rows, at=day, cooldown="60d", max_changes=0) for day in days]
    assert list(map(yeses, lists)) == [set(order[start : start + 60]) for start in (0, 60, 120, 0)]
    found = lists[1].attrs["changes"]
    assert (found["joined"]["cooldown"], found["left"]["cooldown"]) == (60, 60)
    project.kind = "threshold"
    steady = {"ledger": project.base["ledger"] + "2", "cooldown": "60d", "max_changes": 0}
    first, *resting, again = (yeses(project.score(rows, at=day, **steady)) for day in days)
    assert first == again != set() and resting == [set(), set()]
    left = project.score(MONTHS[13], at="2025-03-03", **steady).attrs["changes"]["left"]
    assert left["cooldown"] == len(first & set(MONTHS[13]["customer"]))


def test_where_the_earlier_version_is_gone_the_split_still_adds_up(project, monkeypatch):
    def gone(number):
        raise SettingsError(f"no version {number}")

    project.score(MONTHS[12], 1)
    monkeypatch.setattr(project, "load", gone)
    found = project.score(MONTHS[13]).attrs["changes"]
    assert found["joined"]["data_or_model"] > found["joined"]["data"] == found["joined"]["model"] == 0
    assert found["yes_before"] + sum(found["joined"].values()) - sum(found["left"].values()) == found["yes"]


@pytest.mark.parametrize("kind", POLICIES)
def test_a_control_group_is_recorded_repeats_in_any_order_and_is_the_only_cause_of_its_changes(project, kind, caplog):
    caplog.set_level(logging.INFO, "churngate")
    project.kind, rows = kind, MONTHS[12]
    plain = project.score(rows, at="2025-01-01")
    assert "control" not in plain and project.ledger.read()["chance"].isna().all()
    first = project.score(rows, at="2025-02-01", control="25%", offer_success=0.3)
    pd.testing.assert_frame_equal(project.score(rows[::-1], at="2025-02-01", control="25%")[::-1], first)
    assert list(first)[-2:] == ["previous", "control"]
    controls, size = set(first.index[first["control"] == 1]), first.attrs["control"]
    candidates = set(plain.index[plain["rank"] <= 80]) if kind == "list" else yeses(plain)
    assert yeses(first) == candidates - controls and (kind != "list" or len(controls) == 20)
    entries = project.ledger.last_scoring(np.inf).set_index("id")
    assert entries["chance"].to_dict() == {name: 0.75 * (name in candidates) for name in first.index}
    assert set(entries.index[entries["control"]]) == controls
    # The rest of a budget is counted on these cells, scored again.
    assert yeses(project.score(project.ledger.newest(len(rows)), record=False)) == yeses(plain)
    assert size["needed"] == controls_needed(first["probability"][list(candidates)].mean(), 0.3, 0.75)
    assert f"30% of offers work, it needs {size['needed']}: {size['scorings']} scorings like" in caplog.text
    # Neither the cells nor the model move, and a budget of nothing neither keeps a draw nor fights the next.
    second = project.score(rows, at="2025-03-01", control="25%", max_changes=0)
    assert set(second.index[second["decision"] + second["control"] == 1]) == candidates
    assert yeses(second) != yeses(first) and second["previous"].tolist() == first["decision"].tolist()
    assert second.attrs["changes"]["holding"]["rows"] == 0
    assert set(changes_table(project.ledger, None, project.load)["cause"]) == {"control"}
    last = project.score(rows, at="2025-04-01", control=0)
    for then, now in pairwise([plain, first, second, last]):
        found, joined, left = now.attrs["changes"], yeses(now) - yeses(then), yeses(then) - yeses(now)
        assert sum(found["joined"].values()) == found["joined"]["control"] == len(joined)
        assert sum(found["left"].values()) == found["left"]["control"] == len(left)
        assert found["changed"] == 0


def test_a_control_starts_no_cooldown_and_a_new_version_is_compared_on_the_longer_list(project):
    project.kind, rows = "list", MONTHS[12]
    project.score(rows, 1, at="2025-01-01", control="25%")
    first = project.score(rows, at="2025-04-01", control="25%")
    joined, left = (first.attrs["changes"][change] for change in ("joined", "left"))
    assert joined["data"] == left["data"] == 0 < joined["model"]
    second = project.score(rows, at="2025-04-02", control="25%", cooldown="60d")
    assert len(yeses(second)) == 60 and not yeses(second) & yeses(first)
    assert (second["decision"] + second["control"])[first["control"] == 1].tolist() == [1] * 20


def test_settings_that_cannot_be_applied_are_refused(project):
    with pytest.raises(SettingsError, match="a control group needs the ledger"):
        predict.predict_frame(MONTHS[12], Settings(name="m", control="10%"), None)
    with pytest.raises(SettingsError, match="a control group needs an id column"):
        Stamper.of(SimpleNamespace(contract=None), Settings(record=True, control="10%"))
    with pytest.raises(SettingsError, match="cooldown cannot be applied without the ledger"):
        predict.predict_frame(MONTHS[12], Settings(name="m", cooldown="60d"), None)
    with pytest.raises(SettingsError, match="cooldown needs a unit"):
        project.score(MONTHS[12], cooldown="60")
    with pytest.raises(DataError, match="ids at several times"):
        project.score(pd.concat(MONTHS[12:14]), max_changes=0.1)
    assert project.ledger.read().empty
