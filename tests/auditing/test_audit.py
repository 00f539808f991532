"""An audit's figures and its advice, on versions whose scores are columns of the ledger's cells."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, precision_score

from churngate.auditing.audit import Auditor
from churngate.auditing.comparison import compare
from churngate.auditing.periods import Periods
from churngate.auditing.versions import ServedVersion, may_have_learnt
from churngate.data.release import Release, logged_scores
from churngate.model.policies.kinds import DEFAULT_POLICY
from churngate.model.reading.columns import Column
from churngate.report.audit import AuditResult
from tests.support.ledger import keys
from tests.support.pipeline import retrain
from tests.support.project import table

OLD, NEW = (Release(logged_scores(name, DEFAULT_POLICY)) for name in ("old", "new"))
VERSIONS = {
    1: ServedVersion(1, 1, None, OLD, None),
    2: ServedVersion(2, 2, 1, NEW, OLD, 0.025),
    3: ServedVersion(3, 2, 1, NEW, OLD, 0.025),
}


def panel(noise):
    """Four months of the same ids. Version 2 holds some rows, and version 3 has its probabilities and no outcomes."""
    rng, month = np.random.default_rng(0), np.repeat(np.arange(4), 2000)
    risk = rng.normal(-0.5, 1.3, len(month))
    old, new = expit(risk), expit(risk + noise * rng.normal(size=len(month)))
    version, action = np.array([1, 2, 2, 3])[month], np.where(month > 0, new, old) > 0.5
    is_held = (version == 2) & (np.abs(new - 0.5) < 0.2) & (action != (old > 0.5))
    served = {"probability": np.where(month > 0, new, old), "unheld": action, "action": action ^ is_held}
    rows = pd.DataFrame({"key": np.arange(len(month), dtype=np.uint64) % 2000, "time": month + 0.0} | served)
    return rows.assign(
        version=version,
        decision=rows["action"],
        held=pd.Series("version", rows.index).where(is_held),
        previous=rows["action"].astype(float).shift(2000),
        chance=np.nan,
        control=False,
        old=old,
        new=new,
        label=np.where(month < 3, rng.random(len(month)) < old, np.nan),
    )


def audited(rows, champion, versions=VERSIONS):
    outcomes = rows[["key", "time", "label"]].dropna().assign(count=1.0, outcome_time=np.nan, line=0)

    def read(first, last):
        period = rows[rows["time"].between(first, last)].reset_index(drop=True)
        return period.drop(columns="label"), period

    periods = Periods.of(rows["time"].to_numpy(), Column("month", "number"))
    return Auditor(outcomes, versions, []).audit("subs", champion, periods, read)


def test_a_worse_champion_is_rolled_back_past_the_version_whose_probabilities_it_has():
    found = audited(rows := panel(noise=1.0), champion=3)
    assert (found.outcome, found.rollback_to) == ("rollback", 1)
    assert found.command in repr(AuditResult(**vars(found))) and "rollback --name subs --to 1" in found.command
    (comparison,), both = found.comparisons, rows[rows["version"] == 2]
    briers = [brier_score_loss(both["label"], both[name]) for name in ("new", "old")]
    assert [comparison.brier, comparison.previous_brier] == pytest.approx(briers)
    assert (comparison.rows, comparison.ids) == (4000, 2000)

    result, own = found.periods[1], rows[rows["time"] == 1]
    assert [one.outcome_share for one in found.periods] == [1, 1, 1, 0]
    assert result.observed["error"] == pytest.approx((own["decision"] != own["label"]).mean())
    assert result.observed["precision"] == pytest.approx(precision_score(own["label"], own["decision"]))
    assert result.changes == np.mean(own["action"].to_numpy() != rows["action"][:2000])
    assert result.flips.share == np.mean((own["new"] > 0.5) != (own["old"] > 0.5)) and result.flips.is_over
    # The earlier version is the truth, so holding its decisions can only help.
    (held,) = found.held_rows
    assert (held.rows, held.result) == (rows["held"].count(), "better")
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["periods"][0]["changes"] is None


def test_no_rollback_is_advised_for_a_sound_champion_or_one_that_is_gone_already():
    sound = audited(panel(noise=0.1), champion=3)
    assert (sound.outcome, sound.warning) == ("keep", None)
    restored = audited(panel(noise=1.0), champion=1)
    assert (restored.comparisons[0].result, restored.command) == ("worse", None)


def test_a_champion_that_is_as_far_off_as_the_one_before_is_kept_with_a_warning():
    rows = panel(noise=0.1)
    rows.loc[(rows["time"] == 2) & (rows["key"] < 600), "label"] = 1.0
    found = audited(rows, champion=3)
    assert found.outcome == "keep" and "clearly off in the period of 2," in found.summary


def test_an_earlier_version_that_cannot_score_the_cells_stops_nothing():
    found = audited(panel(noise=1.0).drop(columns="old"), champion=2)
    assert (found.outcome, found.comparisons, found.outcomes) == ("cannot_tell", [], 6000)
    assert "version 1 cannot score the cells that version 2 read" in found.notes[0]


def test_copies_of_an_ids_row_are_no_more_evidence():
    rows = panel(noise=0.5)[:300].assign(weight=1.0, new_yes=True, old_yes=True)
    once, often = compare(rows, 2, 1), compare(pd.concat([rows] * 30), 2, 1)
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.15)
    assert compare(pd.concat([rows[:20]] * 500), 2, 1).result == "unclear"


def test_rows_that_were_in_a_versions_table_are_told_from_new_ones():
    release = retrain(table(600), target="left", id="subscriber", model="linear").release
    rows = table(800)
    learnt = may_have_learnt(release, rows, keys(*rows["subscriber"].astype(str)), np.zeros(800))
    assert learnt.tolist() == [True] * 600 + [False] * 200
