"""Offers change outcomes, and `monitor` still judges the risk if left alone. The truth is the same rows, untreated."""

from functools import cache

import numpy as np
import pytest

from churngate.data.treatment import Treatment
from churngate.monitoring.past_checks import PastCheck
from churngate.report.monitor import MonitorResult, health_page
from tests.monitoring.test_health import check, plain, rows, trained

UNTREATED = rows(20_000, 5)


def campaign(run, control=0.0, frame=UNTREATED):
    """Return the rows after an offer that halves the risk has gone to the yeses, but for a share of them."""
    rng, yes = np.random.default_rng(0), run.model.score(frame).decision
    treated = yes & (rng.random(len(frame)) >= control)
    after = frame.assign(y=frame["y"].mask(treated & (rng.random(len(frame)) < 0.5), 0))
    return after, Treatment.of(treated, yes * (1 - control))


@cache
def deciding_by(**policy):
    return trained(rows(4000, 0), **policy)


def shown(health):
    texts = str(MonitorResult(**vars(health), max_drift=0.25)), health_page(health, 0.25, [])
    return [" ".join(text.split()) for text in texts]


def test_a_control_group_gives_the_results_of_rows_left_alone():
    truth, health = check(plain(), UNTREATED), check(plain(), *campaign(plain(), 0.3))
    assert (health.breaches, health.treated.unchecked, health.features) == ([], 0, truth.features)
    assert health.observed == pytest.approx(truth.observed, rel=0.15)
    assert health.expected == truth.expected
    for text in shown(health):
        assert "estimated profit" in text and "Profit is an estimate. It assumes" in text


def test_a_control_group_shows_a_risk_that_offers_would_hide():
    yes = plain().model.score(UNTREATED).decision
    health = check(plain(), *campaign(plain(), 0.1, UNTREATED.assign(y=UNTREATED["y"] | yes)))
    assert (health.calibration.status, health.observed["precision"]) == ("fail", pytest.approx(1))


@pytest.mark.parametrize("is_told", [True, False])
def test_rows_that_were_always_treated_are_named_and_not_judged(is_told):
    after, treatment = campaign(plain())
    health, count = check(plain(), after, treatment if is_told else None), treatment.treated.sum()
    found = health.to_dict()
    assert (health.breaches, found["treated"]) == ([], {"rows": count, "unchecked": count, "is_presumed": not is_told})
    assert [found["observed"][key] for key in ("precision", "recall", "profit")] == [None] * 3
    assert health.observed["positive_rate"] == pytest.approx(after["y"][~treatment.treated].mean())
    assert f"{count:,} {'' if is_told else 'seemingly '}treated rows are not checked" in health.summary
    assert all("not checked" in text and "positives in all rows" not in text for text in shown(health))
    assert "observed/error" not in PastCheck.of(health, []).figures
    worse = after.assign(y=after["y"].mask(after.index % 10 == 0, 1))
    assert check(plain(), worse, treatment if is_told else None).calibration.status == "fail"


def test_offers_are_presumed_only_where_they_have_a_cost_and_positives_are_too_few():
    yes = plain().model.score(UNTREATED).decision
    too_many = check(plain(), UNTREATED.assign(y=UNTREATED["y"] | yes))
    assert (too_many.calibration.status, too_many.treated.rows) == ("fail", 0)
    free = deciding_by(top="20%")
    assert check(free, campaign(free)[0]).calibration.status == "fail"
    # Unless the project has a column for who was treated, and this table lacks it.
    assert check(free, campaign(free)[0], treated="offered").treated.is_presumed


def test_lists_and_bands_keep_to_the_risk_if_left_alone():
    listed, banded = deciding_by(top="20%"), deciding_by(bands="0.1,0.5")
    assert check(listed, *campaign(listed, 0.3)).top == pytest.approx(check(listed, UNTREATED).top, rel=0.07)
    assert "its precision is" not in shown(check(listed, *campaign(listed)))[0]
    truth = check(banded, UNTREATED).bands[-1]
    assert check(banded, *campaign(banded, 0.3)).bands[-1] == pytest.approx(truth, abs=0.04)
    assert np.isnan(check(banded, *campaign(banded)).bands[-1]["observed"])


def test_where_everyone_was_treated_only_drift_is_checked():
    everyone = Treatment.of(np.ones(2000, bool), np.ones(2000))
    health = check(plain(), UNTREATED.head(2000).assign(verified=0), everyone)
    assert (health.calibration, health.observed, health.features[0].breach) == (None, {}, True)
    assert "Every row with a label was treated" in shown(health)[1]
