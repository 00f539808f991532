"""`--weight`: a row counts as so many rows."""

import numpy as np
import pytest

from churngate.errors import DataError
from tests.support.pipeline import checks_of, retrain
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber", "model": "linear", "calibration": "logistic"}


def weighted(rows):
    frame = table(rows)
    return frame.assign(w=frame.index % 3 + 2 * (frame["left"] == "yes"))


def test_whole_weights_give_the_model_the_estimates_and_the_bounds_of_repeated_rows():
    runs = []
    for form in (lambda f: (f, {"weight": "w"}), lambda f: (f.loc[f.index.repeat(f["w"])].drop(columns="w"), {})):
        (first, options), (second, _) = form(weighted(1000)), form(weighted(4000))
        options |= COLUMNS | {"value": "monthly_charges", "max_churn": 0.04}
        runs.append(retrain(second, retrain(first, **options), **options))
    ours, repeated = runs
    assert ours.verdict.method == "hold"
    np.testing.assert_allclose(*(run.baseline.score(table(500)).probability for run in runs), atol=1e-4)
    assert ours.verdict.metrics["challenger"] == pytest.approx(repeated.verdict.metrics["challenger"], abs=1e-4)
    assert ours.verdict.profit["calibrated"] == pytest.approx(repeated.verdict.profit["calibrated"])
    for name, check in checks_of(ours).items():
        assert check.bound == pytest.approx(checks_of(repeated)[name].bound, abs=1e-4), name


def test_large_weights_prove_no_more_than_small_ones():
    light, heavy = (retrain(table(2000).assign(w=w), **COLUMNS, weight="w") for w in (0.001, 1000))
    plain = retrain(table(2000), **COLUMNS)
    np.testing.assert_allclose(*(run.model.score(table(99)).probability for run in (light, plain)), atol=1e-4)
    assert heavy.splits.gate.weights.effective_size == len(plain.splits.gate)


@pytest.mark.parametrize("model", ["trees", "forest", "lightgbm"])
def test_weights_reach_each_kind_of_fit(model):
    frame = weighted(1500)
    run = retrain(frame, **COLUMNS | {"model": model, "calibration": "none"}, weight="w", forest={"n_estimators": 20})
    rate = np.average(frame["left"] == "yes", weights=frame["w"])
    assert np.average(run.model.score(frame).probability, weights=frame["w"]) == pytest.approx(rate, abs=0.05)
    assert rate > (frame["left"] == "yes").mean() + 0.2


def test_the_champions_weight_stays_a_weight_and_a_new_weight_is_new_data():
    first = retrain(weighted(1000), **COLUMNS, weight="w")
    assert retrain(weighted(1000), first, **COLUMNS) is None
    second = retrain(weighted(1000).eval("w = w * w"), first, **COLUMNS)
    assert second.dataset.roles["w"] == "weight"
    assert retrain(weighted(1000), first, **COLUMNS, drop="w", redraft=True).dataset.counts is None


@pytest.mark.parametrize("cell", [-1, None, np.inf, "heavy"])
def test_a_bad_weight_is_named_with_its_row(cell):
    frame = table(300).assign(w=[1, 1, cell, *[1] * 297])
    with pytest.raises(DataError, match=r'the weight "w" must be a number from 0.*1 are not: row 3'):
        retrain(frame, **COLUMNS, weight="w")
