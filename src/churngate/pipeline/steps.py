"""The steps of a retrain. Each hands the core the few settings that it uses, and reports its progress."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from churngate.config import Settings
from churngate.data.challenger import refuse_shared_scores
from churngate.data.dataset import Dataset
from churngate.data.preparation import prepare
from churngate.data.profile.memory import new_in_gate
from churngate.data.release import Release
from churngate.data.roles import ColumnOptions
from churngate.data.splitting.provenance import overlap_notes, provenance_of
from churngate.data.splitting.splits import Part, Splits, divide
from churngate.errors import SettingsError
from churngate.gating.budget import GateBudget, has_budget_with_labels
from churngate.gating.segments import segments_of
from churngate.model.packed import Packed
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Dialect, Floats
from churngate.model.scoring import Model
from churngate.pipeline import tuning
from churngate.pipeline.cluster.whole_fit import WholeFit
from churngate.pipeline.memory import release_freed_memory
from churngate.pipeline.population import named_population, with_waiting_rows
from churngate.pipeline.reading import TableSource, pandas_dtypes, read_frame
from churngate.pipeline.row_limit import read_whole
from churngate.pipeline.sampling import as_sample, draw_sample
from churngate.pipeline.treatment import FindOffers, require_treated_column, with_treatment
from churngate.pipeline.validation import ValidTable
from churngate.progress import say
from churngate.tables import TooManyRowsError, describe_source
from churngate.tables.compact import compact, compact_rows
from churngate.tables.scan import Scan
from churngate.training import fits
from churngate.training.examples import FitSpec
from churngate.training.fits import Fit, SubmitFit, TrainingData
from churngate.training.learning_curve import Headroom, loss_with_a_quarter, tree_limit_reached
from churngate.training.own import takes_weights
from churngate.training.recency import age_weights, choose_half_life
from churngate.training.stability.challenger import Baseline, Candidate, choose_candidate
from churngate.training.tuning.outcome import Search


@dataclass(frozen=True, repr=False)
class Trained:
    """The uncalibrated fit of each kind of model, and the half-life in rows by which they weigh age, if they do.

    `searches` chose their hyperparameters, where the run tunes.
    """

    fits: list[tuple[TrainingData, Fit]]
    half_life: int | None
    searches: Sequence[Search]


def read(
    source: TableSource,
    settings: Settings,
    champion: Release | None = None,
    challenger: Packed | None = None,
    offers: FindOffers | None = None,
    scan: Scan | None = None,
) -> Dataset:
    """Read the table, give each column its kind, and find who was treated. A large one is sampled by its `scan`."""
    names, sampler = [settings.require("target")], None
    try:
        if scan and scan.header is not None:
            frame, sampler = draw_sample(scan, scan.header, settings, champion)
        elif scan:
            frame = read_frame(source, settings, champion, names, settings.most_rows, scan.in_use)
        else:
            frame = read_whole(source, settings, champion, names)
    except TooManyRowsError as large:
        assert scan is not None
        frame, sampler = draw_sample(scan, large.header, settings, champion)
    frame = compact(frame)
    release_freed_memory()
    rows, kept = (scan.rows, f", and kept a sample of {len(frame):,}") if scan and sampler else (len(frame), "")
    say(f"read {rows:,} rows and {frame.shape[1]} columns from {describe_source(source)}{kept}")
    if champion and not (settings.treated or settings.redraft):
        require_treated_column(frame, champion.contract)
    options = settings.select(ColumnOptions), settings, settings.select(Dialect)
    dataset = replace(prepare(frame, *options, champion, challenger), dtypes=pandas_dtypes(source))
    dataset = with_treatment(replace(dataset, rows=compact_rows(dataset.rows)), offers)
    return as_sample(dataset, scan, sampler) if scan and sampler else dataset


def split(
    table: ValidTable, settings: Settings, champion: Release | None, population: TableSource | None
) -> tuple[ValidTable, Splits]:
    """Divide the rows, and find the population. The table comes back with notes on both."""
    dataset = table.dataset
    splits = divide(dataset, table.keys, settings.prior, refit=settings.refit)
    say(f"split it: {len(splits.train):,} rows to train, {len(splits.gate):,} to gate")
    notes = list(overlap_notes(dataset, table.keys, splits))
    # A first model has no churn to count, but its list still needs to know how many rows it is taken from.
    needs_population = dataset.champion is not None or dataset.policy.ranks_rows
    if population is not None:
        rows, digest = named_population(population, dataset, settings, champion)
        splits, table = replace(splits, population=rows), replace(table, population_digest=digest)
    elif needs_population:
        splits = with_waiting_rows(splits, dataset, settings, notes)
    if splits.population:
        say(f"the population has {len(splits.population):,} rows")
    if champion and champion.profile and not splits.in_time and dataset.is_split_as_before:
        splits = replace(splits, new_in_gate=new_in_gate(dataset, table.keys, splits.gate, champion.profile))
    splits = splits.standing_for(_rows_listed_from(table, splits))
    return replace(table, dataset=replace(dataset, notes=(*notes, *dataset.notes))), splits


def _rows_listed_from(table: ValidTable, splits: Splits) -> int:
    """Return how many rows a list will be taken from: the population's, or else as many as the table's ids count as."""
    if splits.population:
        whole = len(splits.population)
    else:
        whole = round(_ids_of(table) * (1 if table.dataset.counts is None else table.dataset.counts.mean()))
    if ((policy := table.dataset.policy).places or 0) >= whole:
        raise SettingsError(
            f"{policy.flags} would take all {whole:,} rows that it is taken from",
            "give a smaller list or a share, as in 5%; or name the rows that you will score with --population",
        )
    return whole


def _ids_of(table: ValidTable) -> float:
    """Return how many ids the table has, or with none how many rows. Each in a sample stands for several."""
    dataset, units = table.dataset, table.keys.unit
    if dataset.whole is None:
        return len(pd.unique(units) if dataset.contract.id else units)
    if not dataset.contract.id:
        return dataset.whole.labelled
    weights = pd.Series(1 / dataset.whole.chances)
    return float(dataset.whole.labelled * weights.groupby(units, sort=False).min().sum() / weights.sum())


def train_baseline(
    table: ValidTable,
    splits: Splits,
    specs: Sequence[FitSpec],
    settings: Settings,
    submit: SubmitFit,
    whole: WholeFit | None = None,
) -> Trained:
    """Fit the plain retrain of each kind, after tuning it if that is asked for."""
    features, train = table.dataset.features, splits.train
    specs = [tuning.as_set(spec, settings) for spec in specs]
    half_life = choose_half_life(specs[0], train, len(splits.gate), features, submit, table.dataset.label_delay)
    # The half-life is chosen on the first kind, and is used only if every kind can take weights.
    half_life = half_life if all(map(takes_weights, specs)) else None
    by_age = age_weights(train.times, half_life)
    encoded = [fits.encode(spec, train, features, by_age) for spec in specs]
    searches = []
    if settings.tune:
        searches = [tuning.tune(data, table.dataset, splits, half_life, settings, submit) for data in encoded]
        settings = tuning.with_winners(settings, searches)
        encoded = [replace(data, spec=tuning.as_set(data.spec, settings)) for data in encoded]
    release_freed_memory()
    trained = Trained(_fitted(encoded, splits, train, by_age, submit, whole), half_life, searches)
    ageing = f"; a row's weight halves with every {half_life:,} newer ones" if half_life else ""
    say(f"trained the baseline on {len(features)} columns: {', '.join(spec.kind for spec in specs)}{ageing}")
    return trained


def _fitted(
    encoded: Sequence[TrainingData],
    splits: Splits,
    rows: Part,
    by_age: Floats | None,
    submit: SubmitFit,
    whole: WholeFit | None,
) -> list[tuple[TrainingData, Fit]]:
    """Fit each kind to the encoded rows, or where it can to all the table's rows that are like them."""
    if whole and any(map(whole.takes, encoded)):
        # One fit can hold out only one fold, and kinds must be compared on the same rows.
        encoded = [replace(data, held_out=data.held_out[:1]) for data in encoded]
        boundary = None if rows is splits.refit else splits.boundary
        # One after another, since XGBoost needs all the workers at once.
        return [
            (data, whole.fit(data, rows, boundary, by_age) if whole.takes(data) else submit(data, None)())
            for data in encoded
        ]
    pending = [submit(data, None) for data in encoded]
    return [(data, result()) for data, result in zip(encoded, pending, strict=True)]


def calibrate(trained: Trained, table: ValidTable, train: Part) -> Baseline:
    """Calibrate the baseline; of several kinds, keep the best on the held-out folds."""
    data, fit = min(((data, fits.calibrate(data, raw)) for data, raw in trained.fits), key=lambda pair: pair[1].brier)
    say(
        f"calibrated {'the best, ' + fit.scorer.kind if len(trained.fits) > 1 else 'it'}: {fit.scorer.calibration.kind}"
    )
    return _as_baseline(table, train, fit.scorer, data, fit)


def try_fewer_rows(baseline: Baseline, submit: SubmitFit, whole: WholeFit | None) -> Headroom:
    """Find whether more rows would help the baseline, where the table has more to give it, and whether more trees."""
    data, fit = baseline.data, baseline.fit
    if not (data and fit):
        return Headroom()
    quarter = None if whole and whole.takes(data) else loss_with_a_quarter(data, fit, submit)
    return Headroom(quarter, tree_limit_reached(data, fit))


def calibrate_challenger(table: ValidTable, train: Part, spec: FitSpec) -> Baseline:
    """Take a model that was trained elsewhere as the baseline, and calibrate it."""
    dataset = table.dataset
    assert dataset.challenger is not None
    refuse_shared_scores(dataset.challenger, dataset.champion.scorers if dataset.champion else ())
    scorer = fits.calibrate_foreign(spec, dataset.challenger, train)
    say(f"calibrated the model that was given, on {len(train):,} rows: {scorer.calibration.kind}")
    return _as_baseline(table, train, scorer)


def reuse_champion(table: ValidTable, train: Part) -> Baseline:
    """Take the champion's own scorer as the baseline, so that only its band changes."""
    dataset = table.dataset
    say("the data is the champion's own, so nothing is trained; some of its held decisions will be let go")
    own = dataset.ancestors[0]
    return Baseline(Model.of(own.scorer, own.policy, dataset.contract, own.provenance), train, None)


def train_challenger(
    table: ValidTable, splits: Splits, baseline: Baseline, settings: Settings, submit: SubmitFit, floor: float = 0.0
) -> Candidate:
    """Meet the churn budget."""
    dataset, segments = table.dataset, segments_of(splits.gate, table.dataset.segments)
    budget = GateBudget(splits, floor=floor, settings=settings, policy=dataset.policy, segments=segments)
    candidate = choose_candidate(baseline, dataset.ancestors, settings.method, budget, submit)
    if chosen := candidate.chosen:
        who = "the rehearsal" if splits.refit and baseline.train is splits.train else "the challenger"
        how = "is the baseline, and" if chosen.method == "baseline" else f"by {candidate.method}"
        say(f"{who} {how} flips {chosen.churn:.2%} of decisions; a plain retrain flips {candidate.trials[0].churn:.2%}")
    model = candidate.model.with_backgrounds(baseline.train.sample.rows, baseline.train.sample.counts)
    return replace(candidate, model=model.with_cutoffs(splits.churn_rows.sample.rows))


def refit(
    table: ValidTable,
    splits: Splits,
    baseline: Baseline,
    rehearsal: Candidate,
    half_life: int | None,
    settings: Settings,
    submit: SubmitFit,
    whole: WholeFit | None = None,
) -> Candidate:
    """Fit the rehearsal's recipe again, on every row."""
    rows = splits.refit
    assert rows is not None and baseline.data is not None
    by_age = age_weights(rows.times, half_life)
    data = fits.encode(baseline.data.spec, rows, table.dataset.features, by_age)
    data, fit = _fitted([data], splits, rows, by_age, submit, whole)[0]
    fit = fits.calibrate(data, fit)
    final = _as_baseline(table, rows, fit.scorer, data, fit)
    say(f"fitted it again on all {max(len(rows), fit.taught):,} rows")
    return train_challenger(table, splits, final, settings, submit, floor_from(rehearsal, settings))


def floor_from(rehearsal: Candidate, settings: Settings) -> float:
    """A refit knows the gate rows' labels, so only the rehearsal can say what keeps its negative flips in bounds."""
    return rehearsal.chosen.strength if rehearsal.chosen and has_budget_with_labels(settings) else 0.0


def _as_baseline(
    table: ValidTable, train: Part, scorer: Scorer, data: TrainingData | None = None, fit: Fit | None = None
) -> Baseline:
    dataset = table.dataset
    provenance = provenance_of(dataset, table.keys, train, scorer.columns)
    if fit and fit.until is not None:
        provenance = replace(provenance, until=max(fit.until, provenance.until or fit.until))
    model, sample = Model.of(scorer, dataset.policy, dataset.contract, provenance), train.sample
    return Baseline(model.with_backgrounds(sample.rows, sample.counts), train, data, fit)
