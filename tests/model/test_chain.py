"""A chain of links, on estimators whose score is simply a column, so that each result can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from churngate.model.calibration import Calibration
from churngate.model.chain import Link
from churngate.model.encoder import Encoder, Feature
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.probabilities import Scorer
from churngate.model.reading.columns import Column, Contract
from churngate.model.scoring import Model

ROWS = pd.DataFrame(
    [
        (0.90, 0.10, 0.10),  # Outside the newest band: its own yes.
        (0.55, 0.10, 0.90),  # Inside it, and the middle link says no.
        (0.45, 0.90, 0.10),  # Inside it, and the middle link says yes.
        (0.55, 0.90, 0.10),  # Inside it, and they agree.
        (0.45, 0.28, 0.90),  # Inside both bands, and the oldest says yes.
        (0.55, 0.32, 0.10),  # Inside both bands, and the oldest says no.
        (0.50, 0.90, 0.90),  # On the threshold, which is a yes.
    ],
    columns=["newest", "middle", "oldest"],
)


class Echo:
    def __init__(self):
        self.asked = 0

    def predict(self, matrix):
        self.asked += len(matrix)
        return matrix[:, 0]


def link(name, threshold=0.5, **more):
    encoder = Encoder((Feature(Column(name, "number"), center=(0.0,), scale=(1.0,)),), layout="rates")
    return Link(Scorer("linear", encoder, Echo(), Calibration()), ThresholdPolicy(threshold, pin=True), **more)


def model(*links):
    return Model(links, Contract("y", "1", "0"))


def test_each_link_decides_outside_its_band_and_asks_the_next_only_inside_it():
    links = link("newest", band=0.1), link("middle", 0.3, band=0.05), link("oldest")
    result = model(*links).predict(ROWS)
    assert result["decision"].tolist() == [1, 0, 1, 1, 1, 0, 1]
    np.testing.assert_allclose(
        result["probability"], [0.9, 0.499999, 0.500001, 0.55, 0.500001, 0.499999, 0.5], rtol=1e-12
    )
    assert [link.scorer.estimator.asked for link in links] == [7, 6, 2]


@pytest.mark.parametrize(("lean", "decisions"), [(0.1, [1] * 7), (-0.1, [1] + [0] * 6), (0.01, [1, 1, 0, 1, 0, 1, 1])])
def test_a_lean_moves_the_rows_on_one_side_of_the_threshold(lean, decisions):
    assert model(link("newest", lean=lean)).predict(ROWS)["decision"].tolist() == decisions
