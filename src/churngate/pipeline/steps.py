"""The steps of a retrain. Each hands the core the few settings that it uses, and reports its progress."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.core.data.dataset import Dataset, as_request, prepare, refuse_leaks
from churngate.core.data.policy import PolicyOptions
from churngate.core.data.release import Release
from churngate.core.data.roles import ColumnOptions
from churngate.core.data.validation import Validation
from churngate.core.gate.assessment import Assessment, assess
from churngate.core.gate.checks import serving_check
from churngate.core.gate.limits import Limits
from churngate.core.monitoring.drift import Profile
from churngate.core.splitting.keys import RowKeys, fingerprint, row_keys
from churngate.core.splitting.population import with_population
from churngate.core.splitting.provenance import overlap_notes, provenance_of
from churngate.core.splitting.splits import Part, Splits, divide, refuse_swapped_labels
from churngate.core.stability.challenger import Candidate, choose_candidate
from churngate.core.training.estimators import FitSpec
from churngate.core.training.fits import Fit, SubmitFit, TrainingData, choose_baseline, train_baselines
from churngate.core.verdict import Verdict
from churngate.errors import ChurngateError, DataError, shorten
from churngate.expectations.draft import draft
from churngate.expectations.suite import Suite, positive_column, users_suite
from churngate.model.cells import Dialect, normalize_name
from churngate.model.chain import Link
from churngate.model.predictor import Predictions
from churngate.model.scoring import Model
from churngate.pipeline.reading import read_frame
from churngate.pipeline.runtime import Runtime
from churngate.progress import say, warn
from churngate.report.wording import judge
from churngate.tables import describe_source

# MLflow passes each cell of a request through Python, so a large gate split is served in part.
_SERVED_ROWS = 2_000
_PROFILED_ROWS = 200_000


@dataclass(frozen=True, repr=False)
class ValidTable:
    """A table that has passed validation. `suite` is the one to store with the candidate."""

    dataset: Dataset
    keys: RowKeys
    fingerprint: str
    suite: Suite
    validation: Validation


@dataclass(frozen=True, repr=False)
class Baseline:
    """The plain retrain, and the encoded rows that a challenger of the same kind is fitted to."""

    model: Model
    fit: Fit
    data: TrainingData


def read(source: str | pd.DataFrame, settings: Settings, champion: Release | None = None) -> Dataset:
    """Read the table and give each column its kind."""
    frame = read_frame(source, settings, champion, [settings.require("target")])
    say(f"read {len(frame):,} rows and {frame.shape[1]} columns from {describe_source(source)}")
    options = settings.select(ColumnOptions), settings.select(PolicyOptions), settings.select(Dialect)
    return prepare(frame, *options, champion)


def validate(dataset: Dataset, settings: Settings, champion: Release | None, runtime: Runtime) -> ValidTable:
    """Hold the table to the user's suite, or else to the champion's, or else to its own draft."""
    # Importing Great Expectations takes seconds, which `init` need not wait for.
    from churngate.expectations import validate as validator

    own, drafted = users_suite(settings.suite, settings.model_name), draft(dataset)
    inherited = champion.suite if champion and not settings.redraft else None
    # What the champion's suite says of a column that is no longer used must not hold the project back.
    used = {normalize_name(column.name) for column in dataset.features} | {normalize_name(positive_column(dataset))}
    validation = validator.validate(dataset, own or inherited or drafted, None if own else used)
    runtime.record_validation(validation)
    for message in validation.messages("warning"):
        warn(message)
    if failures := validation.messages("critical"):
        more = [f"and {len(failures) - 5} more"] if len(failures) > 5 else []
        raise DataError(
            "\n  ".join(["the table breaks its expectations:", *failures[:5], *more]),
            "correct the export; if the change is real, " + ("edit the suite" if own else "add --redraft"),
        )
    refuse_leaks(dataset)
    keys = row_keys(dataset)
    digest = fingerprint(dataset, keys)
    runtime.record_table(digest, len(dataset.labels))
    origin = "your suite" if own else "the champion's suite" if inherited else "a suite drafted from it"
    say(
        f"validated it against {origin} ({validation.expectations} expectations); "
        f'"{shorten(dataset.contract.positive)}" is positive'
    )
    return ValidTable(dataset, keys, f"{digest}-{settings.digest()}", own or drafted, validation)


def split(table: ValidTable, settings: Settings, champion: Release | None) -> tuple[ValidTable, Splits]:
    """Divide the rows. The table comes back with a note if the champion learnt from the gate's."""
    dataset = table.dataset
    splits = divide(dataset, table.keys, settings.prior)
    if not (settings.redraft or settings.retarget):
        refuse_swapped_labels(splits.train.sample, dataset.contract.target)
    say(
        f"split it: {len(splits.train):,} rows to train, {len(splits.calibration):,} to calibrate, "
        f"{len(splits.gate):,} to gate"
    )
    if settings.population and dataset.champion:
        frame = read_frame(settings.population, settings, champion, [column.name for column in dataset.features])
        splits = with_population(splits, frame, dataset, table.keys)
        say("split the population: {:,} rows to tune on, {:,} to certify on".format(*map(len, splits.population or ())))
    notes = (*overlap_notes(dataset, table.keys, splits), *dataset.notes)
    return replace(table, dataset=replace(dataset, notes=notes)), splits


def train_baseline(
    table: ValidTable, splits: Splits, settings: Settings, submit: SubmitFit
) -> list[tuple[TrainingData, Fit]]:
    """Fit the plain retrain of each kind that the settings name."""
    kinds, features = dict.fromkeys([settings.model, *settings.compare]), table.dataset.features
    shared = settings.seed, settings.calibration, settings.prior, settings.bayes_edges
    specs = [FitSpec(kind, getattr(settings, kind).model_dump(), *shared) for kind in kinds]
    baselines = train_baselines(splits, features, specs, submit)
    say(f"trained the baseline on {len(features)} columns: {', '.join(kinds)}")
    return baselines


def calibrate(baselines: list[tuple[TrainingData, Fit]], table: ValidTable, splits: Splits) -> Baseline:
    """Calibrate the baseline; of several kinds, keep the best."""
    data, fit = choose_baseline(baselines, splits.calibration)
    dataset, scorer = table.dataset, fit.scorer
    say(f"calibrated {'the best, ' + scorer.kind if len(baselines) > 1 else 'it'}: {scorer.calibration.kind}")
    link = Link(scorer, dataset.policy, provenance=provenance_of(dataset, table.keys, splits, scorer.columns))
    return Baseline(Model((link,), dataset.contract), fit, data)


def train_challenger(
    table: ValidTable, splits: Splits, baseline: Baseline, settings: Settings, submit: SubmitFit
) -> Candidate:
    """Meet the churn budget."""
    link, limits = baseline.model.links[0], settings.select(Limits)
    candidate = choose_candidate(
        table.dataset, splits, baseline.data, baseline.fit, link, settings.method, limits, submit
    )
    if candidate.chosen and candidate.chosen.method == "baseline":
        say(f"the challenger is the baseline, which flips {candidate.chosen.churn:.2%} of the calibration split")
    elif candidate.chosen:
        say(
            f"trained the challenger: {candidate.method} flips {candidate.chosen.churn:.2%} of the calibration split, "
            f"a plain retrain {candidate.trials[0].churn:.2%}"
        )
    return candidate


def log_model(table: ValidTable, splits: Splits, candidate: Candidate, runtime: Runtime) -> Release:
    """Store the candidate, with the suite and the profile that later tables are held to."""
    dataset, model = table.dataset, candidate.model
    rows = dataset.rows.take(np.arange(0, len(dataset.labels), max(1, len(dataset.labels) // _PROFILED_ROWS)))
    profile = Profile.of(
        rows, model.links[0].scorer.columns, model.score_rows(splits.calibration.sample.rows).probability
    )
    release = Release(model, None, model.contract, table.suite, profile.to_dict(), table.fingerprint)
    runtime.store(release)
    return release


def gate(
    table: ValidTable,
    splits: Splits,
    baseline: Baseline,
    candidate: Candidate,
    settings: Settings,
    champion: Release | None,
    runtime: Runtime,
) -> tuple[Assessment, Verdict]:
    """Run the checks."""
    dataset, model, limits = table.dataset, candidate.model, settings.select(Limits)
    first = _first_champion(champion, splits.gate, dataset.contract.dialect, runtime) if champion else None
    assessment = assess(splits, baseline.model, model, limits, dataset.segments, first)
    request = as_request(dataset.frame.iloc[splits.gate.positions[:_SERVED_ROWS]], model.columns)
    serving = serving_check(assessment.candidate.probability[:_SERVED_ROWS], runtime.serve(model, request))
    number = champion.number if champion else None
    verdict = judge(dataset, splits, candidate, assessment, serving, limits, settings.model_name, number)
    say(f"gated it: {sum(check.status == 'pass' for check in verdict.checks)} of {len(verdict.checks)} checks pass")
    return assessment, verdict


def _first_champion(champion: Release, gate: Part, dialect: Dialect, runtime: Runtime) -> Predictions | None:
    """Score the gate rows with the name's first champion, where it can still be run."""
    if (first := runtime.first_champion()) is None or first.number == champion.number:
        return gate.champion if first else None
    try:
        return first.predictor.for_table(gate.frame, dialect).score(gate.frame)
    except ChurngateError:
        say(
            f"note: churn against version {first.number}, the first champion, is not reported: it cannot read the table"
        )
        return None
