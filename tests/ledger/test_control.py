"""The draw of a control group, and the size that it needs. `test_changes.py` has it in a recorded scoring."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, chi2_contingency, chisquare

from churngate.data.splitting.keys import keys_of_ids, uniform
from churngate.explaining.control import ControlSize
from churngate.ledger.control import ControlGroup
from churngate.metrics.power import controls_needed
from churngate.model.policies.bands import BandPolicy
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import Predictions
from churngate.report.control import sentences

KEYS = keys_of_ids(pd.Series(np.arange(20_000).astype(str)))


def draw(policy, probability, time=20_000.0, share=0.2, name="m"):
    group, count = ControlGroup(share, name), len(probability)
    longer, intended = group.candidates(policy, Predictions.of(policy, probability), None)
    return group.draw(longer, intended, None, KEYS[:count], np.full(count, time), policy.size(count))


def test_a_draw_has_its_share_and_no_bearing_on_another_time_another_model_or_the_split():
    def controls(**values):
        return draw(ThresholdPolicy(), np.ones(len(KEYS)), **values).control

    first = controls()
    assert binomtest(first.sum(), len(first), 0.2).pvalue > 0.001
    for other in (controls(time=20_001.0), controls(name="n"), uniform(KEYS) < 0.2):
        assert chi2_contingency(pd.crosstab(first, other)).pvalue > 0.001


def test_a_list_keeps_its_size_and_each_candidate_has_the_chance_that_is_recorded():
    probability = np.linspace(0.9, 0.1, 30)
    draws = [draw(ListPolicy(12), probability, float(time)) for time in range(1000)]
    assert {one.served.decision.sum() for one in draws} == {12}
    assert draws[0].chance.tolist() == [0.8] * 15 + [0] * 15
    drawn = sum(one.control.astype(int) for one in draws)
    assert drawn[15:].sum() == 0 and drawn.sum() == 3000 and chisquare(drawn[:15]).pvalue > 0.001
    assert (draws[0].served.outputs()["rank"] <= 12).tolist() == draws[0].served.decision.tolist()
    # A short list has a control too, and a table with no row to spare has none.
    assert draw(ListPolicy(2), probability, share=0.01).control.sum() == 1
    assert draw(ListPolicy(29), probability).chance.tolist() == [29 / 30] * 30
    full = draw(ListPolicy(30), probability)
    assert full.served.decision.all() and (full.chance == 1).all()
    assert "no control group" in sentences(ControlSize.of(probability, full.chance, full.control, 0.3))[0]


def test_a_server_cannot_lengthen_a_list_so_gives_a_controls_place_to_nobody():
    policy, probability = ListPolicy(100, cutoffs=(0.5, 0.5)).for_server(), np.linspace(0, 1, 200)
    found = ControlGroup(0.2, "m").draw(policy, Predictions.of(policy, probability), None, KEYS[:200], np.zeros(200))
    assert found.control.any() and (found.served.decision == (probability >= 0.5) & ~found.control).all()


def test_all_that_a_user_could_act_on_says_no_for_a_control():
    probability = np.linspace(0, 1, 200)
    banded = draw(BandPolicy(0.5, (0.2, 0.5, 0.8)), probability)
    assert set(banded.served.outputs()["band"][banded.control]) == {1} and not banded.served.held.any()
    pinned = draw(replace(ThresholdPolicy(), pin=True), probability)
    assert pinned.control.any() and ((pinned.served.probability >= 0.5) == pinned.served.decision).all()


@pytest.mark.parametrize(("risk", "success", "chance"), [(0.6, 0.2, 0.9), (0.2, 0.3, 0.5), (0.3, 0.3, 0.95)])
def test_the_size_that_is_needed_shows_the_effect_in_four_simulated_campaigns_of_five(risk, success, chance):
    rng, controls = np.random.default_rng(0), controls_needed(risk, success, chance)
    treated = round(controls * chance / (1 - chance))
    left_alone = rng.binomial(controls, risk, 20_000) / controls
    offered = rng.binomial(treated, risk * (1 - success), 20_000) / treated
    error = np.sqrt(left_alone * (1 - left_alone) / controls + offered * (1 - offered) / treated)
    assert np.mean(left_alone - offered > 1.96 * error) == pytest.approx(0.8, abs=0.025)
