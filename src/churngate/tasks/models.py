"""The steps that train and judge."""

import logging
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from churngate.config import Settings
from churngate.core.data.dataset import Dataset, as_request
from churngate.core.gate.assessment import Assessment, assess
from churngate.core.gate.checks import Check, serving_check
from churngate.core.monitoring.drift import Profile
from churngate.core.splitting import population as champions
from churngate.core.splitting.splits import Scored, Splits
from churngate.core.stability.challenger import Candidate, choose_candidate
from churngate.core.training import fits as training
from churngate.core.training.fits import Fit, SubmitFit, TrainingData
from churngate.core.verdict import Verdict
from churngate.errors import shorten
from churngate.model.scoring import Model, chain_probability
from churngate.report.wording import judge
from churngate.tasks.data import Checked
from churngate.tasks.step import is_transient, say, step
from churngate.tracking.loading import Loaded, download, load_version
from churngate.tracking.moves import moves_of
from churngate.tracking.packaging import package, serve_once
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run

# MLflow passes each cell of a request through Python, so a large gate split is served in part.
_SERVED_ROWS = 2_000
_PROFILED_SCORES = 20_000
_PROFILED_ROWS = 200_000


@dataclass(frozen=True, repr=False)
class Judged:
    """A verdict, with the gate's findings behind it."""

    verdict: Verdict
    found: Assessment


@step
def train_baseline(
    dataset: Dataset, splits: Splits, settings: Settings, start: SubmitFit
) -> list[tuple[TrainingData, Fit]]:
    """Fit the plain retrain."""
    baselines = training.train_baselines(splits, dataset.features, settings, start)
    say(f"trained the baseline on {len(dataset.features)} columns: {', '.join(data.kind for data, _ in baselines)}")
    return baselines


@step
def calibrate(baselines: list[tuple[TrainingData, Fit]], splits: Splits) -> tuple[TrainingData, Fit]:
    """Calibrate the baseline; of several kinds, keep the best."""
    data, fit = training.choose_baseline(baselines, splits.calibration)
    say(f"calibrated {'the best, ' + data.kind if len(baselines) > 1 else 'it'}: {fit.scorer.calibration.kind}")
    return data, fit


@step
def train_challenger(
    dataset: Dataset,
    splits: Splits,
    data: TrainingData,
    baseline: Fit,
    champion: Loaded | None,
    start: SubmitFit,
) -> Candidate:
    """Meet the churn budget."""
    ancestors = champion.ancestors if champion and not data.settings.champion_scores else ()
    candidate = choose_candidate(dataset, splits, data, baseline, ancestors, start)
    if candidate.chosen and candidate.chosen.method == "baseline":
        say(f"the challenger is the baseline, which flips {candidate.chosen.churn:.2%} of the calibration split")
    elif candidate.chosen:
        say(
            f"trained the challenger: {candidate.method} flips {candidate.chosen.churn:.2%} of the calibration split, "
            f"a plain retrain {candidate.trials[0].churn:.2%}"
        )
    return candidate


@step
def log_model(checked: Checked, splits: Splits, candidate: Candidate, run: Run) -> None:
    """Log the candidate, with the suite and the profile that later tables are held to."""
    dataset = checked.dataset
    every = max(1, len(dataset.labels) // _PROFILED_ROWS)
    rows = dataset.rows.take(np.arange(0, len(dataset.labels), every))
    profile = Profile.of(
        rows,
        # Not a feature that is empty in the training rows, which the model will not ask for.
        [column for column in dataset.features if column in candidate.model.columns],
        chain_probability(candidate.model.links, splits.calibration.head(_PROFILED_SCORES).rows),
    )
    with TemporaryDirectory() as scratch:
        run.log_folder(
            package(candidate.model, {"suite": checked.suite, "profile": profile.to_dict()}, Path(scratch)),
            "model",
        )


@step
def gate(
    dataset: Dataset,
    splits: Splits,
    baseline: Fit,
    candidate: Candidate,
    settings: Settings,
    champion: Loaded | None,
    registry: Registry,
    run: Run,
) -> Judged:
    """Run the checks."""
    first = _first_champion(registry, champion, dataset, splits) if champion else None
    found = assess(dataset, splits, baseline.scorer, candidate, settings, first)
    serving = _serving(run, dataset, candidate.model, found)
    verdict = judge(dataset, splits, candidate, found, serving, settings, champion.version.number if champion else None)
    say(f"gated it: {sum(check.status == 'pass' for check in verdict.checks)} of {len(verdict.checks)} checks pass")
    return Judged(verdict, found)


def _serving(run: Run, dataset: Dataset, model: Model, found: Assessment) -> Check:
    gated, at = found.candidate.probability[:_SERVED_ROWS], found.gate.positions[:_SERVED_ROWS]
    with TemporaryDirectory() as scratch:
        folder = download(run.client, run.model_uri, scratch)
        try:
            served = serve_once(folder, as_request(dataset, model, at))
        except Exception as error:
            say(f"warning: the logged model cannot be served: {shorten(str(error), 300)}", logging.WARNING)
            served = gated[:0]
    return serving_check(gated, served)


def _first_champion(registry: Registry, champion: Loaded, dataset: Dataset, splits: Splits) -> Scored | None:
    """Score the gate rows with the first champion, where it can still be run."""
    first = next((move.version for move in moves_of(registry.entry()) if move.version), None)
    if first in (None, champion.version.number):
        return splits.gate.champion
    frame = dataset.frame.iloc[splits.gate.positions]
    try:
        return champions.score_table(
            load_version(registry.client, registry.version(first)).model, frame, dataset.dialect
        )
    except Exception as error:
        if is_transient(error):
            raise
        say(f"note: churn against version {first}, the first champion, is not reported: it can no longer be run")
        return None
