"""Whatever a listed detector finds is shown, stops a run or is accepted, with no code of its own for any of that."""

import pytest

from benchmarks.generated import stream
from churngate.config import Settings
from churngate.errors import DataError
from churngate.findings import misreads
from churngate.findings.finding import Finding
from churngate.report.backtest import as_page
from churngate.workflows.backtest import backtest
from tests.support.pipeline import retrain

COLUMNS = {"target": "y", "time": "t", "model": "linear"}
ROWS = stream("none", 1500, 0)


def test_a_critical_finding_stops_a_run_until_it_is_accepted_as_its_hint_says(monkeypatch):
    monkeypatch.setattr(misreads, "find_misreads", lambda *_: [Finding("too_old", ("age",), "too old", "critical")])
    with pytest.raises(DataError, match=r'too old(?s:.*)--accept "age:too_old", or add --redraft'):
        retrain(ROWS, **COLUMNS)
    run = retrain(ROWS, **COLUMNS, accept="AGE:too_old")
    message = 'too old (accepted as "age:too_old")'
    assert run.verdict.to_dict()["warnings"] == [{"kind": "too_old", "columns": ["age"], "message": message}]
    (stored,) = run.validation.to_dict()["findings"]
    assert (stored["severity"], stored["column"], stored["message"]) == ("warning", "age", message)
    assert retrain(ROWS, **COLUMNS, redraft=True).verdict.warnings == ()


def test_a_leak_is_settled_only_by_dropping_or_keeping_its_column():
    with pytest.raises(DataError, match="likely leak") as refusal:
        retrain(ROWS.assign(closed=ROWS["y"]), **COLUMNS, accept="closed:leak", redraft=True)
    assert "--accept" not in refusal.value.hint


def test_a_backtest_shows_each_warning_once_and_says_when_a_retrain_first_gave_it():
    rows = ROWS.assign(age=ROWS["age"].mask(ROWS.index % 40 == 0, -9999))
    rows["plan"] = rows["plan"].mask((rows.index >= 450) & (rows.index % 20 == 0), "<gold>")
    found = backtest(rows, Settings(**COLUMNS), [0.02, 0.2], periods=2)
    placeholder, new_plan = (one for one in found.to_dict()["warnings"] if one["columns"] in (["age"], ["plan"]))
    assert (placeholder["kind"], placeholder["message"][:12]) == ("reading", 'column "age"')
    assert new_plan["message"].startswith(f'before {found.periods[1].first}, column "plan": there are new categories')
    for shown in (str(found), as_page(found)):
        assert "-9999" in shown
        assert "there are new categories" in shown
    assert "<gold>" not in as_page(found)
