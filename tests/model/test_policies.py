"""What every kind of policy must do. A new kind needs an example here."""

import json
import shlex
from itertools import pairwise

import numpy as np
import pytest

from churngate.config import Settings
from churngate.data.policy import build_policy
from churngate.errors import SettingsError
from churngate.model import layout
from churngate.model.policies.kinds import KINDS
from churngate.model.reading.columns import Column, Rows

EXAMPLES = {
    "threshold": {"threshold": 0.3, "pin": True},
    "list": {"top": "7"},
    "bands": {"bands": "0.1,0.3,0.6", "band_names": "a,b,c,d", "threshold": 0.3},
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def built(settings):
    return build_policy(settings, ["monthly"], lambda name: Column(name, "number"))


@every_kind
def test_a_policy_is_stored_whole(kind):
    policy = built(Settings(**EXAMPLES[kind], value="12*monthly", offer_success=0.4))
    assert policy.kind == kind
    assert layout.policy_from_json(json.loads(json.dumps(layout.to_json(policy)))) == policy


@every_kind
def test_its_flags_ask_for_the_same_rule(kind):
    policy = built(Settings(**EXAMPLES[kind]))
    words = shlex.split(policy.flags)
    again = Settings(**{flag[2:].replace("-", "_"): text for flag, text in zip(words[::2], words[1::2], strict=True)})
    assert built(again).rule == policy.rule


@every_kind
def test_it_adds_the_columns_that_it_names(kind):
    policy, probability = built(Settings(**EXAMPLES[kind])), np.linspace(0, 1, 30)
    assert tuple(policy.outputs(probability, Rows({}, 30), policy.decide(probability))) == policy.output_names


@every_kind
def test_a_wider_hold_flips_only_what_a_narrower_one_does_and_the_widest_nothing(kind):
    policy = built(Settings(**EXAMPLES[kind]))
    for new, old in np.random.default_rng(0).random((40, 2, 30)).round(2):
        previous = policy.decide(old)
        widths = [0, *np.sort(policy.widths(new, None, previous))]
        flips = [policy.hold(new, None, width, previous) != previous for width in widths]
        assert (flips[0] == (policy.decide(new) != previous)).all()
        assert all((wider <= narrower).all() for narrower, wider in pairwise(flips))
        assert not flips[-1].any()
        for width, flipped in zip(widths, flips, strict=True):
            assert policy.may_hold(new, None, width)[flipped != flips[0]].all()


def test_two_kinds_at_once_are_refused_even_where_the_settings_let_them_by():
    with pytest.raises(SettingsError, match="top cannot go with threshold"):
        built(Settings.model_construct(top="7", threshold=0.3))
