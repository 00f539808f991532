"""A budget on changes is a count that holds for every policy, and a cooldown bars nobody for longer than it says."""

import numpy as np
import pytest

from churngate.model.decisions import KnownDecisions, decide
from churngate.model.policies.bands import BandPolicy
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.policy import Amount
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.reading.columns import Column, Rows
from churngate.model.steadiness import LastServed, Steadiness

WORTH = Column("worth", "number")
MONEY = {"value": Amount(1, WORTH), "cost": Amount(4)}
POLICIES = {
    "threshold": ThresholdPolicy(0.4),
    "money": ThresholdPolicy(pin=True, **MONEY),
    "list": ListPolicy(12),
    "list by gain": ListPolicy(share=0.3, **MONEY),
    "bands": BandPolicy(0.6, (0.2, 0.6, 0.8)),
}


def served_before(action, since_yes=np.nan, known=True, rested=False):
    known, since_yes, rested = (np.broadcast_to(one, len(action)) for one in (known, since_yes, rested))
    return LastServed(known, np.asarray(action), since_yes, rested, known)


@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
def test_the_budget_is_spent_exactly_whatever_the_ties_amounts_ancestors_and_cooldown(policy):
    rng, limited = np.random.default_rng(0), 0
    for _ in range(150):
        count, percent = int(rng.integers(1, 70)), int(rng.choice([0, 5, 10, 29, 60]))
        now, ancestors, then = rng.random((3, count)).round(1)
        rows, old_rows = (Rows({WORTH: rng.choice([np.nan, 0, 3, 8, 20], count)}, count) for _ in range(2))
        version = decide(policy, now, rows, KnownDecisions(policy.decide(ancestors, rows)), 0.15)
        before, known = policy.decide(then, old_rows), rng.random(count) < 0.8
        last = served_before(before, rng.choice([np.nan, 1, 2, 3], count), known)
        cooldown = rng.choice([0, 2])
        resting = known & (last.since_yes < cooldown)
        free = Steadiness(None, cooldown).apply(policy, version, rows, last).predictions
        found = Steadiness(percent / 100, cooldown).apply(policy, version, rows, last)
        steady, counted = found.predictions, known & ~resting
        assert not (steady.decision & resting).any()
        if policy.ranks_rows:
            size, members = min(policy.size(count), (~resting).sum()), before & counted
            allowed = max(percent * policy.size(count) // 100, size - members.sum())
            wanted, spent = ((one.decision & ~members).sum() for one in (free, steady))
            assert steady.decision.sum() == size
        else:
            allowed = percent * counted.sum() // 100
            wanted, spent = ((counted & (one.action != before)).sum() for one in (free, steady))
            assert (steady.action == np.where(found.by_changes, before, free.action)).all()
        assert spent == min(wanted, allowed)
        assert ((found.by_changes ^ found.by_cooldown) == (steady.action != version.action)).all()
        assert ((steady.probability >= 0) & (steady.probability <= 1)).all()
        limited += wanted > allowed
    assert limited > 30


@pytest.mark.parametrize("name", ["threshold", "list", "bands"])
def test_it_is_the_holding_rule_at_the_least_width_that_is_enough(name):
    policy = POLICIES[name]
    for now, then in np.random.default_rng(1).random((20, 2, 50)):
        before = policy.decide(then)
        steady = Steadiness(0.1).apply(policy, decide(policy, now), None, served_before(before))
        width = np.sort(policy.widths(now, None, before))[-2 if name == "list" else -6]
        assert (steady.predictions.action == decide(policy, now, None, KnownDecisions(before), width).action).all()


def test_an_offer_that_cannot_pay_is_withdrawn_before_any_other_change():
    policy, rows = POLICIES["money"], Rows({WORTH: np.array([3.9, 100.0])}, 2)
    version = decide(policy, np.array([0.99, 0.99]), rows)
    steady = Steadiness(0.5).apply(policy, version, rows, served_before([True, False]))
    assert steady.predictions.decision.tolist() == [False, False]


def test_a_resting_members_place_goes_to_the_next():
    version = decide(policy := ListPolicy(2), np.array([0.9, 0.8, 0.1, 0.7]))
    last = served_before([True, False, False, False], [1, np.nan, np.nan, np.nan])
    steady = Steadiness(cooldown=2).apply(policy, version, None, last)
    assert steady.predictions.decision.tolist() == [False, True, False, True]
    assert steady.by_cooldown.tolist() == [True, False, False, True]


def test_after_a_cooldown_a_yes_comes_back_even_with_no_change_allowed():
    version = decide(policy := ThresholdPolicy(), np.array([0.51, 0.51]))
    last = served_before([False, False], since_yes=2, rested=[True, False])
    assert Steadiness(0, cooldown=2).apply(policy, version, None, last).predictions.decision.tolist() == [True, False]
