"""Segments: their ranges, their figures beside fairlearn's, the ratio's check, and one table in every command."""

import json
from dataclasses import asdict, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from scipy.special import expit
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import churngate
from benchmarks.segment_errors import CASES, wrong_results
from churngate.auditing.audit import Auditor
from churngate.auditing.outcomes import read_outcomes
from churngate.auditing.periods import Periods
from churngate.auditing.segments import LedgerSegments
from churngate.auditing.versions import ServedVersion
from churngate.config import Settings
from churngate.data.segments import read_segments, segment_columns
from churngate.errors import DataError
from churngate.ledger.entries import entries_of
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Column
from churngate.monitoring.health import examine
from churngate.pipeline.spending import can_spend
from churngate.report.audit import AuditResult, audit_page
from churngate.report.monitor import health_page
from churngate.report.segments import segment_blocks
from churngate.report.summary import as_text
from churngate.tracking.packaging import package
from tests.support.pipeline import retrain


def applicants(count, seed=0, youngest=18):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.arange(count), "debt": rng.normal(size=count), "sex": rng.integers(1, 3, count)})
    frame["age"] = rng.integers(youngest, 80, count)
    frame["risk"] = expit(1.5 * frame["debt"] - 1 - (frame["age"] - 50) / 40)
    return frame.assign(bad=(rng.random(count) < frame["risk"]).astype(int))


def gate(frame, old=None, **settings):
    scores = frame.assign(old=frame["risk"] if old is None else old)
    return churngate.gate("column:old", "column:risk", scores, **settings)


def ratio_of(yeses, **settings):
    """Gate on segments that are given as their yeses and their rows."""
    risk = np.concatenate([np.where(np.arange(rows) < some, 0.9, 0.1) for some, rows in yeses.values()])
    frame = pd.DataFrame({"risk": risk, "g": np.repeat(list(yeses), [rows for _, rows in yeses.values()])})
    verdict = gate(frame, segment="g", min_segment_ratio=0.8, **settings)
    return next(check for check in verdict.checks if check.name == "segment_ratio"), verdict


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([*range(18, 80), None], ["under 30", "30 to 49", "50 to 59", "60 and up", "(missing)"]),
        (["10", "2", "1.0", "2"], ["1", "2", "10"]),
        (np.arange(100) / 250, ["under 0.1", "0.1 to under 0.2", "0.2 to under 0.3", "0.3 and up"]),
        ([0] * 900 + list(range(150, 250)), ["under 100", "100 and up"]),
        ([*range(-20, 0)] + [0] * 900, ["under 0", "0 and up"]),
        ([*map(str, range(20)), "HQ"], [*map(str, range(20)), "HQ"]),
        (
            pd.date_range("2020-01-01", "2023-12-31").strftime("%d/%m/%Y"),
            ["before 2021-01-01", "2021-01-01 to 2021-12-31", "2022-01-01 to 2022-12-31", "2023-01-01 and on"],
        ),
    ],
)
def test_many_numbers_or_dates_are_cut_at_round_edges_and_a_few_are_not(cells, expected):
    frame = pd.DataFrame({"x": cells})
    found = read_segments(frame, segment_columns(frame, ["X"], Dialect()))["x"]
    assert list(found.remove_unused_categories().categories) == expected


def test_numbers_that_cannot_be_read_are_an_error_and_not_a_segment_each():
    frame = pd.DataFrame({"x": [f"{amount:,}" for amount in range(1000, 50_000, 1000)]})
    with pytest.raises(DataError, match="--thousands"):
        segment_columns(frame, ["x"], Dialect())


def test_the_figures_are_fairlearns():
    frame = applicants(3000).assign(w=np.random.default_rng(1).uniform(0.2, 3, 3000))
    verdict = gate(frame, target="bad", weight="w", segment="age", min_segment_ratio=0.8, favourable="yes")
    ranges = pd.cut(frame["age"], [0, 30, 50, 60, 99], right=False, labels=[one.value for one in verdict.segments])
    measures = {
        "yes_rate": fair.selection_rate,
        "false_positive_rate": fair.false_positive_rate,
        "false_negative_rate": fair.false_negative_rate,
    }
    theirs = fair.MetricFrame(
        metrics=measures,
        y_true=frame["bad"],
        y_pred=(frame["risk"] >= 0.5).astype(int),
        sensitive_features=ranges.astype(str),
        sample_params={key: {"sample_weight": frame["w"]} for key in measures},
    )
    for one in verdict.segments:
        assert {key: getattr(one, key).estimate for key in measures} == pytest.approx(
            theirs.by_group.loc[one.value].to_dict()
        )
        own = frame[ranges == one.value]
        assert [one.predicted_rate, one.positive_rate.estimate] == pytest.approx(
            np.average(own[["risk", "bad"]], axis=0, weights=own["w"])
        )
    lowest = min(one.yes_ratio for one in verdict.segments)
    assert [verdict.checks[-1].estimate, lowest] == pytest.approx([theirs.ratio()["yes_rate"]] * 2)


def test_an_interval_is_wilsons_and_copies_of_an_ids_row_do_not_narrow_it():
    frame = applicants(600)
    once, often = (gate(pd.concat([frame] * copies), id="id", segment="sex").segments[0] for copies in (1, 8))
    yes = frame["risk"][frame["sex"] == 1] >= 0.5
    limits = proportion_confint(yes.sum(), len(yes), method="wilson")
    assert (once.yes_rate.low, once.yes_rate.high) == pytest.approx(limits)
    assert (often.yes_rate.low, often.yes_rate.high) == pytest.approx(limits, abs=0.001)


def test_flips_are_said_to_fall_on_a_segment_only_where_they_do():
    frame = applicants(3000)
    old = np.where(frame["id"] % np.where(frame["age"] >= 60, 10, 100) == 0, 1 - frame["risk"], frame["risk"])
    verdict = gate(frame, old, segment=["sex", "age"])
    assert [one.name for one in verdict.segments if one.flips.is_concentrated] == ["age=60 and up"]
    assert "flips fall on age=60 and up" in as_text(verdict)


def test_a_lender_compares_the_noes_and_an_offer_the_yeses_and_the_verdict_says_which():
    shares = {"a": (200, 2000), "b": (400, 2000)}
    check, verdict = ratio_of(shares)
    assert (check.status, check.rule, check.estimate) == ("pass", "no", pytest.approx(0.8 / 0.9))
    score = confint_proportions_2indep(1600, 2000, 1800, 2000, compare="ratio", method="score", alpha=0.1)
    assert check.bound == pytest.approx(score[0], abs=0.002)
    assert "compares the noes" in as_text(verdict)
    assert "If a yes is, the new model fails it, at 0.500" in verdict.advice.also[0]
    assert ratio_of(shares, favourable="no")[1].advice.also == ()
    for settings in ({"favourable": "yes"}, {"value": "100", "offer_cost": "50"}, {"top": "600"}):
        check, verdict = ratio_of(shares, **settings)
        assert (verdict.outcome, check.rule, check.estimate) == ("rejected", "yes", pytest.approx(0.5))
        assert "10.0% where g=a, and 20.0% where g=b" in verdict.advice.cause


@pytest.mark.parametrize(
    ("others", "status", "is_named"),
    [
        ({"c": (3, 5)}, "pass", False),
        ({"c": (1, 5)}, "pass", True),
        ({"c": (3, 40)}, "fail", True),
        ({"c": (60, 120)}, "inconclusive", False),
        ({f"c{at}": (30, 60) for at in range(10)}, "inconclusive", False),
    ],
)
def test_a_few_rows_block_nothing_unless_their_gap_is_clear_and_are_named_if_they_have_one(others, status, is_named):
    check, verdict = ratio_of({"a": (1050, 2000), "b": (1100, 2000)} | others, favourable="yes")
    assert check.status == status
    if status != "inconclusive":
        assert ("g=c" in " ".join([verdict.advice.cause, *verdict.advice.also])) == is_named


@pytest.mark.parametrize("shares", [{"a": (50, 1000)}, {"a": (0, 1000), "b": (0, 1000)}])
def test_a_ratio_that_cannot_be_computed_does_not_pass(shares):
    check, verdict = ratio_of(shares, favourable="yes")
    assert check.status == "inconclusive" and as_text(verdict) and json.dumps(verdict.to_dict(), allow_nan=False)


def test_a_column_that_has_been_emptied_does_not_pass_on_the_strength_of_another():
    frame, settings = applicants(3000).assign(race=None), {"min_segment_ratio": 0.8, "favourable": "no"}
    assert gate(frame, segment="sex", **settings).outcome == "passed"
    verdict = gate(frame, segment=["sex", "race"], **settings)
    assert verdict.outcome == "inconclusive" and '"race"' in verdict.advice.also[0]


def test_a_model_just_under_the_floor_seldom_passes():
    assert wrong_results(*CASES["two halves"], rows=1400, rows_an_id=5, trials=150)["wrong passes"] <= 0.06


SETTINGS = {"target": "bad", "id": "id", "model": "linear", "calibration": "logistic", "drop": ["sex", "risk"]}


@cache
def champion():
    return retrain(applicants(2000), **SETTINGS, segment=["sex", "age"])


def monitored(frame, **settings):
    profile = json.loads(json.dumps(champion().release.profile))
    return examine(champion().model, profile, frame, Settings(name="m", **settings), 1)


def audited(scored, table, asked=()):
    model, clock = champion().model, Column("time", "number")
    entries = entries_of(scored["id"], 0.0, 1, model.score(scored)).drop(columns="id")
    outcomes = read_outcomes(table, model.contract, clock, notes := [])
    joined = outcomes.dropna(subset="label").drop(columns="id").assign(time=0.0, outcome_time=np.nan)
    segments = LedgerSegments(asked, table, outcomes, release=champion().release)
    auditor = Auditor(joined, {1: ServedVersion(1, 1, None, champion().release, None)}, notes, segments=segments)
    cells = scored[["id", "debt", "age"]].reset_index(drop=True)
    return auditor.audit("m", 1, Periods.of(np.zeros(1), clock), lambda *_: (entries, cells))


def test_gate_monitor_and_audit_give_one_table_with_the_champions_ranges(tmp_path):
    fresh = applicants(1500, seed=5, youngest=28)
    fresh["bad"] = fresh["bad"].mask(fresh["id"] % 5 == 0)
    health, audit = monitored(fresh), audited(fresh, fresh[["id", "sex", "bad"]].iloc[::-1])
    release = champion().release
    folder = package(champion().model, {"suite": release.suite, "profile": release.profile}, tmp_path)
    verdict = churngate.gate(folder, folder, fresh, target="bad", segment=["SEX", "age"])
    gated = [replace(one, flips=None, churn=None) for one in verdict.segments]
    assert [one.name for one in gated] == [one.name for one in champion().verdict.segments]
    assert sum(one.rows for one in gated) == 2 * 1500 and sum(one.labelled_rows for one in gated) == 2 * 1200
    for found in (health.segments, audit.segments):
        pd.testing.assert_frame_equal(*(pd.json_normalize([*map(asdict, one)]) for one in (gated, found)))
    assert str(segment_blocks(gated)[0]) in repr(AuditResult(**vars(audit)))
    assert all("sex = 2" in page for page in (audit_page(audit), health_page(health, 0.25, [])))


def test_a_segment_that_is_no_feature_is_never_needed_but_an_unknown_one_is_an_error():
    fresh = applicants(600, seed=6)
    health = monitored(fresh.drop(columns="sex"), segment=["sex", "age"])
    assert {one.column for one in health.segments} == {"age"} and 'do not have "sex"' in health.notes[-1]
    assert {one.column for one in audited(fresh, fresh[["id", "bad"]]).segments} == {"age"}
    with pytest.raises(DataError, match="gender"):
        monitored(fresh, segment=["gender"])
    with pytest.raises(DataError, match="gender"):
        audited(fresh, fresh, ["gender"])


def test_where_only_the_approved_have_outcomes_the_shares_stand_and_there_are_no_error_rates():
    fresh = applicants(600, seed=7)
    is_declined = champion().model.score(fresh).decision
    found = audited(fresh, fresh.assign(bad=fresh["bad"].mask(is_declined))).segments[0]
    assert found.yes_rate.estimate == pytest.approx(is_declined[fresh["sex"] == 1].mean())
    assert (found.false_positive_rate, found.false_negative_rate) == (None, None)
    assert f"not known for {is_declined.sum()} rows" in " ".join(audited(fresh, fresh[~is_declined]).notes)


def test_the_rest_of_a_budget_is_not_spent_past_a_ratio_that_scored_rows_cannot_check():
    holding = replace(champion().model, links=champion().model.links * 2)
    assert can_spend(holding, Settings(segment=["sex"]))
    assert not can_spend(holding, Settings(segment=["sex"], min_segment_ratio=0.8))
