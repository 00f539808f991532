"""Whether a campaign paid, on generated panels whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import WLS
from statsmodels.stats.proportion import confint_proportions_2indep

from benchmarks.campaign_audit import OFFERS, Design, audited, panel
from churngate.auditing.arms import Arms
from churngate.auditing.terms import Terms
from churngate.cli.parser import parse
from churngate.config.file import load_settings
from churngate.errors import DataError
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.policy import Amount
from churngate.model.reading.columns import Column
from churngate.report.audit import AuditResult, audit_page
from tests.auditing import test_audit as versions


def campaign(offer="halves the risk", **design):
    return panel(Design(**{"months": 2} | design), OFFERS[offer], np.random.default_rng(0))


def limits(interval):
    return [interval.estimate, interval.low, interval.high]


def test_on_a_randomised_table_the_effect_and_its_interval_are_those_of_statsmodels():
    rows = campaign(months=1).assign(worth=300.0)
    found = audited(rows, cost=10).campaign.overall
    alone, offered = (rows["left"][rows[arm]] for arm in ("control", "decision"))
    counts = alone.sum(), len(alone), offered.sum(), len(offered)
    effect = np.array([alone.mean() - offered.mean(), *confint_proportions_2indep(*counts, method="newcomb")])
    assert limits(found.effect) == pytest.approx(effect)
    assert limits(found.saved) == pytest.approx(900 * effect)
    assert limits(found.profit) == pytest.approx(900 * (300 * effect - 10))
    low, high = confint_proportions_2indep(*counts, compare="ratio", method="score")
    ratio = [1 - offered.mean() / alone.mean(), 1 - 1 / low, 1 - 1 / high]
    assert limits(found.offer_success) == pytest.approx(ratio, abs=0.01)


def test_with_recurring_ids_and_two_chances_they_match_a_weighted_regression_clustered_by_id():
    rows = campaign(ids=12_000, controls=(0.5, 0.2), luck_lasts=True)
    drawn = rows[rows["chance"] > 0]
    weights = np.where(drawn["control"], drawn["chance"] / (1 - drawn["chance"]), 1)
    model = WLS(drawn["left"].to_numpy(float), np.c_[np.ones(len(drawn)), drawn["control"]], weights)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": drawn["id"].to_numpy()})
    found = audited(rows, cost=10).campaign.overall.effect
    assert found.estimate == pytest.approx(fit.params[1])
    assert [found.low, found.high] == pytest.approx(fit.conf_int()[1], abs=0.001)


def arms(**columns):
    control = np.arange(400) < 100
    labels = np.arange(400) % np.where(control, 2, 4) == 0
    rows = {"key": np.arange(400), "control": control, "treated": ~control, "weight": np.where(control, 3.0, 1.0)}
    return pd.DataFrame(rows | {"label": labels, "value": 100.0, "cost": 5.0} | columns)


def test_copies_of_an_ids_row_do_not_narrow_the_interval():
    once, often = (Arms(pd.concat([arms()] * copies)).effect().effect for copies in (1, 20))
    assert limits(often) == pytest.approx(limits(once), abs=0.002)


def test_no_positive_in_a_small_control_group_is_no_certainty():
    found = Arms(arms(label=0.0)).effect()
    assert found.saved.low < 0 < found.saved.high and found.offer_success.low == -np.inf


def test_saving_a_customer_of_negative_value_is_a_loss():
    assert Arms(arms(value=-100.0)).effect().profit.estimate == pytest.approx(-75 * 100 - 300 * 5)


def test_arms_are_compared_as_drawn_and_only_the_offers_that_were_sent_are_paid_for():
    rows = campaign("works for some", ids=20_000, sent=0.6, controls=(0.3,), level=-1)
    audit = audited(rows, 10, "offered", ("plan",))
    found, saved, sent = audit.campaign.overall, rows["alone"] & ~rows["left"], rows[rows["offered"]]
    assert (found.offers, found.cost) == (len(sent), pytest.approx(10 * len(sent)))
    assert found.effect.estimate == pytest.approx(found.saved.estimate / len(sent))
    assert found.offer_success.low < saved.sum() / sent["alone"].sum() < found.offer_success.high < 0.5
    basic, plus = audit.campaign.by_segment
    assert plus.value == "plus" and basic.effect.low < 0 < basic.effect.high < plus.effect.low
    assert sum(part.offers for part in audit.campaign.by_risk) == len(sent)
    profit = json.loads(json.dumps(audit.to_dict(), allow_nan=False))["profit"]
    assert 0 < profit["low"] < rows["worth"][saved].sum() - found.cost < profit["high"]
    text = repr(AuditResult(**vars(audit)))
    assert text.startswith("subs: the campaign paid") and "declared 50%, which is too high" in text
    assert '"plan" is read from the outcomes' in text
    # The model's figures are of the risk if left alone, and not of what the offers left of it.
    last = rows[(rows["month"] == 1) & (rows["chance"] > 0)]
    assert audit.periods[1].observed["precision"] == pytest.approx(last["left"][last["control"]].mean())


def test_with_no_control_group_no_profit_is_real_and_no_calibration_passes():
    rows = campaign()
    rows = rows.assign(decision=rows["chance"] > 0, control=False, chance=np.ceil(rows["chance"]))
    always = audited(rows, 10)
    assert (always.profit, always.campaign.overall, always.campaign.unmeasured) == (None, None, 2000)
    assert [(one.always_treated, one.calibration) for one in always.periods] == [(1000, "inconclusive")] * 2
    own_trial = audited(rows, 10, "offered")
    assert (own_trial.profit, own_trial.campaign.result, own_trial.campaign.overall.controls) == (None, "assumed", 200)
    assert "if the offers went out at random" in own_trial.summary
    assert audited(rows.assign(chance=np.nan), 10).campaign is None


def test_a_scoring_whose_controls_have_no_outcomes_is_left_out():
    rows = campaign()
    found = audited(rows[~(rows["control"] & (rows["month"] == 1))], 10).campaign
    assert found.unmeasured == 900 and found.overall == audited(rows[rows["month"] == 0], 10).campaign.overall


def test_offers_that_work_do_not_make_a_sound_version_look_worse_than_one_that_they_misled():
    rows, rng = versions.panel(noise=0).query("time < 3"), np.random.default_rng(1)
    is_yes = rows["new"] > 0.5
    control = is_yes & (rng.random(len(rows)) < 0.3)
    is_saved = is_yes & ~control & (rng.random(len(rows)) < 0.6)
    rows = rows.assign(old=rows["new"] * np.where(is_yes, 0.5, 1), label=rows["label"].mask(is_saved, 0))
    assert versions.audited(rows, champion=2).outcome == "rollback"
    drawn = rows.assign(decision=is_yes & ~control, control=control, chance=0.7 * is_yes)
    found = versions.audited(drawn, champion=2)
    assert (found.outcome, found.comparisons[0].result, found.warning) == ("keep", "better", None)
    assert (found.campaign.result, found.profit) == ("worked", None)
    assert versions.audited(rows.assign(chance=1.0 * is_yes), champion=2).outcome == "cannot_tell"


def test_amounts_are_the_versions_own_and_else_the_audits_from_the_ledger_or_the_outcomes():
    own = ListPolicy(value=Amount(12, Column("monthly", "number")), cost=Amount(5), success=0.3)
    terms, lines = Terms(own, table=pd.DataFrame({"Monthly": ["1", "", "3"]})), pd.Series([2, 1])
    cells = pd.DataFrame({"monthly": [10.0, 20.0]})
    found = terms.of(None, cells, lines, [])
    assert found.to_dict("list") == {"declared": [0.3] * 2, "value": [120, 240], "cost": [5, 5]}
    assert terms.of(None, cells[[]], lines, [])["value"].tolist() == [36, 0]
    assert terms.of(ListPolicy(value=Amount(7)), cells, lines, notes := [])["value"].tolist() == [7, 7]
    assert notes == ["a version's own value, 7, counts in place of 12*monthly"]
    with pytest.raises(DataError, match='neither the ledger nor the outcomes have the column "monthly"'):
        Terms(own).of(None, cells[[]], lines, [])


def test_an_audits_own_cost_does_not_clash_with_how_the_project_decides(tmp_path):
    (file := tmp_path / "churngate.toml").write_text("threshold = 0.3\nbands = [0.1, 0.3]\n")
    assert load_settings(parse(["audit", "--value", "100", "--offer-cost", "5"]).flags, file).offer_cost == "5"


def test_offers_with_no_outcome_yet_are_said_to_be_waiting():
    rows = versions.panel(noise=0).query("time == 3")
    found = versions.audited(rows.assign(chance=0.9 * rows["decision"]), champion=3)
    assert found.campaign.waiting == rows["decision"].sum() and "no offer has an outcome yet" in audit_page(found)
