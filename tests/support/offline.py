"""One retrain on `core` alone, with no flow and no registry. The benchmarks use it too."""

from dataclasses import dataclass

from churngate.config import Settings
from churngate.core.data.dataset import Dataset, prepare
from churngate.core.splitting.population import score
from churngate.core.splitting.splits import Splits, divide, row_keys
from churngate.core.stability.challenger import Candidate, choose_candidate
from churngate.core.training.fits import Fit, TrainingData, choose_baseline, train_baselines
from churngate.model.scoring import Link, Model


@dataclass
class Retrain:
    dataset: Dataset
    splits: Splits
    data: TrainingData
    baseline: Fit
    candidate: Candidate

    @property
    def model(self):
        return self.candidate.model

    @property
    def plain(self):
        return Model((Link(self.baseline.scorer, self.dataset.policy),), self.dataset.contract)


def retrain(frame, champion=None, **values):
    settings = Settings(**values)
    dataset = prepare(frame, settings, champion)
    scored = score(champion, dataset.frame, dataset.rows, dataset.dialect, dataset.policy) if champion else None
    splits = divide(dataset, row_keys(dataset), scored, settings.prior)
    data, baseline = choose_baseline(train_baselines(splits, dataset.features, settings), splits.calibration)
    candidate = choose_candidate(dataset, splits, data, baseline, champion.links if champion else ())
    return Retrain(dataset, splits, data, baseline, candidate)
