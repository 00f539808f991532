"""In a backtest: serve a period bit by bit, and spend the rest of the budget on the rows scored so far."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.model.predictor import Predictions, Predictor
from churngate.pipeline.spending import can_spend, spend_rest

_LOOKS_A_PERIOD = 8


@dataclass(repr=False)
class OpenBudget:
    """The champion from before a retrain, and the rows that have been scored since."""

    earlier: Predictor
    scored: pd.DataFrame | None = None

    def serve(self, release: Release, rows: Dataset, settings: Settings) -> tuple[Release, Predictions]:
        """Return the release at the end of a period, and what each row was served at its own time."""
        assert rows.time is not None and release.trained_model is not None
        model, times = release.trained_model, rows.rows.numbers(rows.time)
        first = latest = model.score(rows.frame)
        if not can_spend(model, settings):
            return release, first
        actions = first.action.copy()
        starts = np.unique(np.quantile(times, np.arange(_LOOKS_A_PERIOD) / _LOOKS_A_PERIOD, method="lower"))
        for start, end in pairwise([*starts, np.inf]):
            now = (times >= start) & (times < end)
            actions[now] = latest.action[now]
            self.scored = pd.concat([self.scored, rows.frame[now]])
            if rows.contract.id:
                self.scored = self.scored.drop_duplicates(rows.contract.id, keep="last")
            if spent := spend_rest(model, self.earlier, self.scored, settings):
                model, latest = spent.model, spent.model.score(rows.frame)
        return replace(release, predictor=model), Predictions.of(model.policy, first.calibrated, rows.rows, actions)
