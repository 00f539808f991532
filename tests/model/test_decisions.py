"""Deciding apart from scoring: any record of earlier decisions can stand where a model's ancestors do."""

import numpy as np
import pytest

from churngate.model.decisions import decide
from churngate.model.policies.bands import BandPolicy
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.threshold import ThresholdPolicy

TODAY = {"ann": 0.90, "bob": 0.55, "cy": 0.54, "di": 0.47, "ed": 0.10}


class ById:
    def __init__(self, **served):
        self.served = served

    def actions(self, at, otherwise):
        ids = np.array(list(TODAY))[at]
        return np.array([self.served.get(name, default) for name, default in zip(ids, otherwise, strict=True)])


@pytest.mark.parametrize(
    ("policy", "served", "actions", "held"),
    [
        (ThresholdPolicy(), {"ann": False, "bob": False, "di": True, "ed": True}, [1, 0, 1, 1, 0], [0, 1, 0, 1, 0]),
        (BandPolicy(0.5, (0.3, 0.5)), {"ann": 1, "bob": 1, "di": 2, "ed": 1}, [2, 1, 2, 2, 0], [0, 1, 0, 1, 0]),
        # Cy is new, and so has no bonus to set against Di's.
        (ListPolicy(3), {"ann": False, "bob": True, "di": True, "ed": True}, [1, 1, 0, 1, 0], [0, 0, 1, 1, 0]),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_rows_keep_what_their_ids_were_served_within_the_band_and_a_new_id_has_nothing_to_keep(
    policy, served, actions, held
):
    decided = decide(policy, np.array(list(TODAY.values())), previous=ById(**served), band=0.1)
    assert (decided.action.tolist(), decided.held.tolist()) == (actions, held)
