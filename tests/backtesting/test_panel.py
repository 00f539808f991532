"""Where ids come back, a backtest counts their changes, and keeps them steady as `predict` does."""

import pandas as pd
import pytest

from benchmarks.generated import snapshots
from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.workflows.backtest import backtest
from tests.support.pipeline import EMPTY_SUITE

PANEL = snapshots(400, 9, 0)
COLUMNS = {"target": "y", "time": "t", "id": "customer", "model": "linear", "suite": EMPTY_SUITE}


def test_changes_are_counted_across_periods_and_kept_to_their_budget():
    steps = []
    found = backtest(PANEL, Settings(**COLUMNS, max_changes="5%"), periods=2, watch=steps.append)
    served = pd.concat(
        step.rows.frame.assign(yes=step.served[2].predictions.decision * 1, period=at) for at, step in enumerate(steps)
    ).sort_values("t")
    moved = served.groupby("customer")["yes"].diff().abs()
    ours = found.strategies[2]
    assert ours.series("unsteadied_changes") == pytest.approx(list(moved.groupby(served["period"]).mean()))
    assert all(0.045 < share <= 0.05 for one in found.strategies for share in one.series("changes"))
    assert found.mean(ours, "error") > found.mean(ours, "unsteadied_error")
    assert f"Without --max-changes 5% that is {found.mean(ours, 'unsteadied_changes'):.1%}" in " ".join(
        str(found).split()
    )


def test_with_a_cooldown_longer_than_a_month_each_months_list_is_all_new():
    found = backtest(PANEL, Settings(**COLUMNS, top="30", cooldown="40d"), periods=2)
    ours = found.strategies[2]
    assert ours.series("replaced") == [1, 1]
    assert max(ours.series("unsteadied_replaced")) < 0.6
    assert found.figure(ours) < found.figure(ours, "unsteadied_")


def test_without_snapshots_the_settings_are_refused():
    with pytest.raises(SettingsError, match="needs snapshots"):
        backtest(PANEL.assign(customer=PANEL.index), Settings(**COLUMNS, cooldown="40d"))
