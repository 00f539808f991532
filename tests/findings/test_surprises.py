"""Wrong labels in one group of the new rows are left to a person, who is asked only once. Drift is not."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.findings.residual_tree import worst_branch
from churngate.findings.surprises import MOST_EVIDENCE
from churngate.gating.conclusion import numbered
from churngate.model.reading.cells import Categories
from churngate.model.reading.columns import Column, Rows
from tests.support.pipeline import checks_of, retrain

SETTINGS = {"target": "y", "model": "linear"}


def month(number, lost="", rows=1000):
    """Return a snapshot in which every customer of the `lost` regions is marked as having left."""
    rng, region = np.random.default_rng(number), np.resize(list("ABCDEFGH"), rows)
    usage = rng.normal(size=rows).round(3)
    left = (rng.random(rows) < expit(-1.5 - usage)) | np.isin(region, list(lost))
    return pd.DataFrame({"id": range(rows), "t": number, "region": region, "usage": usage, "y": left * 1})


def months(*lost):
    return pd.concat([month(number, regions) for number, regions in enumerate(["", "", *lost])], ignore_index=True)


@cache
def with_region_lost():
    return retrain(months("A"), retrain(months(), **SETTINGS, id="id", time="t"), **SETTINGS, id="id", time="t")


def test_a_region_marked_as_lost_in_one_snapshot_is_named_and_left_to_a_person():
    verdict = numbered(with_region_lost().verdict, 2)
    assert (verdict.outcome, verdict.stale_champion) == ("rejected", False)
    assert 'of 125 rows where "region" is "A", 100% are positive' in verdict.advice.cause
    assert verdict.advice.command.startswith("churngate approve 2")
    assert checks_of(with_region_lost())["quality"].estimate != 0


def test_an_approved_change_stops_no_later_retrain_and_hides_no_other():
    def after(earlier, *lost):
        stored = replace(earlier.release, profile=json.loads(json.dumps(earlier.release.profile)))
        return retrain(months(*lost), replace(earlier, release=stored), **SETTINGS, id="id", time="t")

    lasting = after(with_region_lost(), "A", "A")
    assert "surprise" not in checks_of(lasting)
    detail = checks_of(after(lasting, "A", "A", "AC"))["surprise"].detail
    assert '"C"' in detail and '"A"' not in detail


def test_without_a_time_the_labels_of_old_rows_are_watched_too():
    frame = months().drop(columns=["t", "id"])
    rewritten = frame.assign(y=frame["y"].mask(frame["region"] == "B", 1))
    assert '"region" is "B"' in checks_of(retrain(rewritten, retrain(frame, **SETTINGS), **SETTINGS))["surprise"].detail


def search(change, rows=3000):
    rng, x, plan = np.random.default_rng(0), Column("x", "number"), Column("plan", "category")
    values, codes, odds = rng.integers(20, size=rows) * 1.0, rng.integers(-1, 3, size=rows), rng.normal(0, 1.5, rows)
    labels = rng.random(rows) < expit(change(odds, values, codes))
    table = Rows({x: values, plan: Categories(codes, ["basic", "plus", "premium"])}, rows)
    return worst_branch(table, [x, plan], labels * 1.0, expit(odds), np.ones(rows))


@pytest.mark.parametrize(
    ("change", "group"),
    [
        (lambda odds, x, plan: np.where((x >= 5) & (x <= 7), -99, odds), ['"x" is from 5 to 7']),
        (lambda odds, x, plan: np.where(plan == 1, -odds, odds), ['"plan" is "plus"']),
        (lambda odds, x, plan: np.where(plan < 0, odds + 3, odds), ['"plan" is missing']),
        (lambda odds, x, plan: np.where(plan < 2, odds, 99), ['"plan" is "premium"']),
        (lambda odds, x, plan: np.where((plan == 0) & (x < 8), 99, odds), ['"plan" is "basic"', '"x" is from 0 to 7']),
    ],
)
def test_the_group_that_is_named_is_the_one_that_was_changed(change, group):
    branch = search(change)
    assert branch.evidence > MOST_EVIDENCE
    assert sorted(map(str, branch.conditions)) == group


@pytest.mark.parametrize(
    "drift", [lambda odds, x, plan: odds / 2 - 2, lambda odds, x, plan: odds + 0.7 * (plan == 1) + x / 25]
)
def test_drift_is_no_surprise_however_many_rows_show_it(drift):
    assert search(drift, 20_000).evidence < MOST_EVIDENCE
