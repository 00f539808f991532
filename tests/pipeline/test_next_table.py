"""The budget is for the rows that will be scored next, whether they are known or not."""

import numpy as np
import pandas as pd
import pytest

from churngate.errors import DataError
from tests.support.pipeline import checks_of, retrain, served_churn

SETTINGS = {"target": "y", "model": "linear"}


def rows(count, seed, launched=False):
    """Once a new plan is launched, most customers take it, and they leave more often."""
    rng = np.random.default_rng(seed)
    x, plan = rng.normal(size=count), rng.random(count) < (0.8 if launched else 0.0)
    leaves = rng.random(count) < 1 / (1 + np.exp(1 - 2 * x - 1.5 * plan))
    return pd.DataFrame({"x": x, "plan": np.where(plan, "new", rng.choice(["a", "b"], count)), "y": leaves * 1})


OLD, NEXT = rows(15_000, 0), rows(20_000, 2, launched=True)
GROWN = pd.concat([OLD, rows(1_500, 1, launched=True)], ignore_index=True)


@pytest.fixture(scope="module")
def champion():
    return retrain(OLD, **SETTINGS)


def test_without_a_time_column_the_budget_holds_on_rows_like_the_new_ones(champion):
    run = retrain(GROWN, champion, **SETTINGS, redraft=True)
    plain = (run.baseline.predict(NEXT)["decision"] != champion.model.predict(NEXT)["decision"]).mean()
    assert plain > 0.1
    assert checks_of(run)["churn"].passed
    assert 0.005 < served_churn(champion, run, NEXT) <= 0.025


def test_old_rows_do_not_hide_the_flips_of_new_ones(champion):
    run = retrain(GROWN, champion, **SETTINGS, redraft=True, method="baseline", max_churn=0.04)
    assert served_churn(champion, run, GROWN) < 0.03
    assert (checks_of(run)["churn"].status, checks_of(run)["new_rows_churn"].status) == ("pass", "fail")
    assert "on the gate rows that are new since the champion" in run.verdict.reason


def test_rows_to_be_scored_that_cannot_be_read_stop_even_a_first_run(tmp_path):
    with pytest.raises(DataError, match=r"the rows to be scored, .*not-yet\.csv, cannot be read"):
        retrain(OLD.head(1_000), **SETTINGS, population=str(tmp_path / "not-yet.csv"))
