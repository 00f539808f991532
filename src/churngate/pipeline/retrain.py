"""One retrain, from a table to a verdict. It registers nothing and moves no alias."""

from dataclasses import dataclass, replace

import pandas as pd

from churngate.config import Settings
from churngate.core.data.dataset import Dataset
from churngate.core.data.release import Release
from churngate.core.data.validation import Validation
from churngate.core.gate.assessment import Assessment
from churngate.core.splitting.splits import Splits
from churngate.core.stability.challenger import Candidate
from churngate.core.verdict import Verdict
from churngate.model.scoring import Model
from churngate.pipeline import steps
from churngate.pipeline.runtime import Runtime


@dataclass(frozen=True, repr=False)
class Retrain:
    """A verdict, the candidate that it is about, and all that led to them."""

    verdict: Verdict
    release: Release
    candidate: Candidate
    baseline: Model
    assessment: Assessment
    dataset: Dataset
    splits: Splits
    validation: Validation

    @property
    def model(self) -> Model:
        """The candidate."""
        return self.candidate.model

    def numbered(self, number: int) -> Release:
        """Return the candidate as the version with this number."""
        return replace(self.release, number=number)


def retrain(
    source: str | pd.DataFrame, settings: Settings, champion: Release | None = None, runtime: Runtime | None = None
) -> Retrain | None:
    """Train a candidate and judge it. Return None where the data and the settings are the champion's own."""
    runtime = runtime or Runtime()
    step = runtime.step
    dataset = step(steps.read)(source, settings, champion)
    table = step(steps.validate)(dataset, settings, champion, runtime)
    if champion and champion.fingerprint == table.fingerprint:
        return None
    table, splits = step(steps.split)(table, settings, champion)
    with runtime.fits() as submit:
        baseline = step(steps.calibrate)(step(steps.train_baseline)(table, splits, settings, submit), table, splits)
        candidate = step(steps.train_challenger)(table, splits, baseline, settings, submit)
    release = step(steps.log_model)(table, splits, candidate, runtime)
    assessment, verdict = step(steps.gate)(table, splits, baseline, candidate, settings, champion, runtime)
    return Retrain(verdict, release, candidate, baseline.model, assessment, table.dataset, splits, table.validation)
