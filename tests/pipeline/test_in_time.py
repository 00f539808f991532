"""Rows that arrive in time: the rehearsal and the refit, the rules for drift, and labels that take time."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import stream
from churngate.errors import DataError, SettingsError
from tests.support.pipeline import checks_of, dataset, retrain, served_churn

COLUMNS = {"target": "y", "time": "t", "model": "linear"}
# What makes a customer leave changes at row 6,600.
SUDDEN = stream("sudden", 12_000, 0)


def brier(model, rows):
    return ((model.score(rows).probability - rows["y"]) ** 2).mean()


@pytest.fixture(scope="module")
def champion():
    return retrain(SUDDEN.head(6000), **COLUMNS)


@pytest.fixture(scope="module")
def after_the_change(champion):
    return retrain(SUDDEN.head(10_000), champion, **COLUMNS)


def test_labels_judge_a_rehearsal_on_rows_that_nobody_learnt_from_and_churn_judges_the_refit(
    champion, after_the_change
):
    run, gate = after_the_change, SUDDEN.iloc[8000:10_000]
    checks = checks_of(run)
    assert run.verdict.timeline.items() >= {"gate_from": "8000", "gate_to": "9999", "refit_rows": 10_000}.items()
    assert {name: check.judged for name, check in checks.items()} == {
        "churn": "challenger",
        "calibration": "rehearsal",
        "quality": "rehearsal",
        "serving": "challenger",
    }
    assert checks["churn"].estimate == pytest.approx(served_churn(champion, run, gate))
    assert checks["quality"].estimate == pytest.approx(brier(run.judged.model, gate) - brier(champion.model, gate))
    assert brier(run.model, SUDDEN.tail(2000)) < brier(run.judged.model, SUDDEN.tail(2000))


def test_the_rehearsal_never_sees_the_gate_rows_labels(champion, after_the_change):
    changed = SUDDEN.head(10_000).copy()
    changed.loc[8000::7, "y"] = 1
    other = retrain(changed, champion, **COLUMNS)
    assert other.judged.model.predict(SUDDEN).equals(after_the_change.judged.model.predict(SUDDEN))
    assert not other.model.predict(SUDDEN).equals(after_the_change.model.predict(SUDDEN))


def test_without_a_refit_the_model_that_is_served_is_the_one_judged(champion, after_the_change):
    run = retrain(SUDDEN.head(10_000), champion, **COLUMNS, refit=False)
    assert {check.judged for check in run.verdict.checks} == {"challenger"}
    assert run.model.predict(SUDDEN).equals(after_the_change.judged.model.predict(SUDDEN))


def test_old_rows_weigh_less_only_where_that_would_have_helped(after_the_change):
    assert retrain(SUDDEN, after_the_change, **COLUMNS).verdict.timeline["half_life"] < len(SUDDEN) / 4
    assert retrain(stream("none", 10_000, 0), **COLUMNS).verdict.timeline["half_life"] is None


def test_under_drift_calibration_need_only_match_the_champions_unless_the_user_set_a_limit():
    rising = stream("none", 9000, 0)
    rising.loc[(rising.index >= 7500) & (rising.index % 6 == 0), "y"] = 1
    champion = retrain(rising.head(6000), **COLUMNS)
    eased, strict = (retrain(rising, champion, **COLUMNS, max_calibration_error=limit) for limit in (None, 0.05))
    assert (eased.verdict.outcome, checks_of(eased)["calibration"].rule) == ("promoted", "drift")
    assert any("no worse than the champion's" in note for note in eased.verdict.notes)
    assert eased.verdict.advice.also[0].startswith("Both models miss the usual calibration limit of 0.05")
    assert "Nothing to do" not in eased.verdict.advice.step
    assert (strict.verdict.outcome, checks_of(strict)["calibration"].status) == ("rejected", "fail")
    crude = {"model": "trees", "trees": {"max_iter": 1}, "calibration": "none"}
    assert checks_of(retrain(rising, champion, **COLUMNS | crude))["calibration"].status != "pass"


def test_labelled_rows_that_span_less_than_the_delay_are_told_so():
    frame = stream("none", 400, 0).assign(t=["2025-01-01", "2025-02-01", "2025-03-01", "2025-06-01"] * 100)
    assert dataset(frame, **COLUMNS).contract.time_kind == "date"
    with pytest.raises(DataError, match=r"too little time for a label_delay of 90 days: .* 2025-01-01 to 2025-03-01"):
        retrain(frame, **COLUMNS, label_delay="90d")


def test_a_label_delay_leaves_out_young_rows_and_keeps_its_gap_before_the_gate():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(4000) // 10, "D")
    run = retrain(stream("none", 4000, 0).assign(t=days), **COLUMNS, label_delay="4w")
    train, gate = (part.frame["t"] for part in (run.splits.train, run.splits.gate))
    assert ((days.max() - gate.max()).days, (gate.min() - train.max()).days) == (28, 28)
    assert run.verdict.timeline["refit_rows"] == 4000 - 280


@pytest.mark.parametrize(
    ("settings", "message"), [({"time": "t"}, "cannot have a unit"), ({}, "needs a time column")], ids=["unit", "time"]
)
def test_a_label_delay_must_fit_the_time_column(settings, message):
    with pytest.raises(SettingsError, match=message):
        dataset(SUDDEN.head(300), target="y", label_delay="90d", **settings)


def snapshots(unmarked):
    """Return six monthly snapshots of 1,000 customers. In the last, only those who left are marked as such."""
    months = pd.date_range("2025-01-01", periods=6, freq="MS").strftime("%Y-%m-%d").repeat(1000)
    frame = stream("none", 6000, 1).assign(t=months, id=np.tile(np.arange(1000), 6))
    return frame.assign(y=frame["y"].mask((frame["t"] == "2025-06-01") & (frame["y"] == 0), unmarked))


@pytest.mark.parametrize("time", ["t", None])
def test_a_period_with_only_its_leavers_marked_is_refused_with_the_flag_that_mends_it(time):
    with pytest.raises(DataError, match="labels look incomplete: from 2025-06-01 on") as refusal:
        retrain(snapshots(None), **COLUMNS | {"time": time}, id="id")
    assert "--label-delay 31d" in refusal.value.hint


def test_with_that_flag_the_model_is_right_and_repeated_ids_are_named():
    run = retrain(snapshots(None), **COLUMNS, id="id", label_delay="31d")
    last = snapshots(0).tail(1000)
    assert run.model.score(last).probability.mean() == pytest.approx(last["y"].mean(), abs=0.04)
    assert any("1,000 of 1,000 ids have rows at several times" in note for note in run.verdict.notes)


def test_young_rows_that_are_all_filled_in_as_negative_are_refused(champion):
    early = SUDDEN.head(6000)
    young = stream("none", 2000, 0).assign(t=np.arange(6000, 8000), y=0)
    with pytest.raises(DataError, match="incomplete, which --label-delay is for"):
        retrain(pd.concat([early, young]), champion, **COLUMNS)
