"""Replay a dated table period by period through the real pipeline and gate. Nothing is stored or registered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.splitting.keys import row_keys
from churngate.data.splitting.splits import divide
from churngate.data.splitting.timeline import period_starts
from churngate.data.time_column import time_text
from churngate.errors import DataError, SettingsError, shorten
from churngate.findings.detectors import detect_until_critical, warn_or_stop, warnings_among
from churngate.findings.finding import Finding, without_repeats
from churngate.gating.checks.turnover import turnover
from churngate.gating.strategies import Period, Result, Strategy
from churngate.metrics.probabilities import summarise
from churngate.metrics.weights import RowWeights
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Floats
from churngate.model.scoring import Model
from churngate.pipeline import cluster, steps
from churngate.pipeline.models import Models, load_models
from churngate.pipeline.retrain import retrain
from churngate.pipeline.runtime import Runtime
from churngate.progress import quiet, say
from churngate.report.backtest import BacktestResult, as_page
from churngate.tables import Table
from churngate.training import fits
from churngate.training.fits import Distillation, Fit, SubmitFit, TrainingData

FIRST_SHARE = 0.3
_FEWEST_ROWS = 20


@dataclass(frozen=True, repr=False)
class Served:
    """The release that serves a period, what it predicts there, and how that turns out."""

    release: Release
    predictions: Predictions
    result: Result


@dataclass(frozen=True, repr=False)
class Replayed:
    """A period's rows, and what serves them: the first model, the plain retrain, and churngate at each budget."""

    period: Period
    rows: Dataset
    served: tuple[Served, ...]
    warnings: list[Finding]


class _Replay(Runtime):
    """The surroundings of one period's retrains. They differ only in their budgets, so they share most fits."""

    tries_remedies = False

    def __init__(self, submit: SubmitFit, models: Models) -> None:
        super().__init__()
        self.models, self._submit, self._begun = models, submit, dict[str, Callable[[], Fit]]()
        self.warnings: list[Finding] = []

    def submit(self, data: TrainingData, distillation: Distillation | None) -> Callable[[], Fit]:
        """Begin a fit, unless the same one has been begun."""
        if (key := joblib.hash((data, distillation))) not in self._begun:
            self._begun[key] = cache(self._submit(data, distillation))
        return self._begun[key]

    def fits(self) -> AbstractContextManager[SubmitFit]:
        return nullcontext(self.submit)

    def users_suite(self, settings: Settings) -> None:
        """The user's suite describes today's table, whose size and ranges the earlier ones did not have."""

    def serve(self, model: Model, request: pd.DataFrame) -> Floats:
        return model.score(request).probability


def backtest(
    source: str | pd.DataFrame,
    settings: Settings,
    budgets: Sequence[float] = (),
    periods: int = 10,
    *,
    with_population: bool = False,
    page: Path | None = None,
    objects: Mapping[str, Any] | None = None,
    watch: Callable[[Replayed], None] = lambda _: None,
) -> BacktestResult:
    """Retrain before each period, and score the champion on it. `watch` is shown each period once it is scored.

    With `with_population`, each retrain gets the coming period's rows, without their labels, as its population.
    The result is also written to `page`, if one is named. `objects` are models that the settings name.
    """
    if not settings.time:
        raise SettingsError("a backtest needs the column that orders the rows", "add --time COL")
    if settings.challenger:
        raise SettingsError("a backtest trains a model in each period, so it cannot take a challenger", "use --model")
    models = load_models(settings, Runtime(objects))
    table, budgets = steps.read(source, settings), sorted(set(budgets)) or [settings.max_churn]
    warn_or_stop(findings := detect_until_critical(settings, table))
    starts = _starts(table, periods)
    if (places := table.policy.places) and not with_population:
        # A retrain cannot know that its list will be taken from one period's rows, so it is told their share.
        period = (table.rows.numbers(table.time) >= starts[0]).sum() / len(starts)  # type: ignore[arg-type]
        if places >= period:
            raise SettingsError(f"{table.policy.flags} would take all of a period's {period:,.0f} rows", "give a share")
        settings = settings.model_copy(update={table.policy.settings[0]: f"{100 * places / period:.6f}%"})
    found, results = list[Period](), list[list[Result]]()
    for step in _replay(table, _as_of_then(settings, table), models, budgets, starts, with_population=with_population):
        found.append(period := step.period)
        results.append([served.result for served in step.served])
        outcomes = ", ".join(str(result.outcome).replace("_", " ") for result in results[-1][2:])
        say(f"period {len(found)} of {len(starts)}, from {period.first} to {period.last}: {outcomes}")
        findings += [replace(one, message=f"before {period.first}, {one.message}") for one in step.warnings]
        watch(step)
    strategies = [Strategy("never"), Strategy("plain"), *(Strategy("churngate", budget) for budget in budgets)]
    fewer = [f"rows with the same time stay together, so there are {len(starts)} periods"]
    result = BacktestResult(
        settings.model_name,
        len(table.labels) - sum(period.rows for period in found),
        tuple(found),
        tuple(replace(one, results=own) for one, own in zip(strategies, zip(*results, strict=True), strict=True)),
        with_population,
        (*fewer, *table.notes) if len(starts) < periods else table.notes,
        table.policy.turnover_limit(settings.max_turnover),
        tuple(without_repeats(warnings_among(findings))),
        table.policy.flags,
    )
    if page is None:
        return result
    page.expanduser().write_text(as_page(result), encoding="utf-8")
    return replace(result, report=str(page.expanduser().resolve()))


def _starts(table: Dataset, periods: int) -> Floats:
    assert table.time is not None
    if periods < 2:
        raise SettingsError("a backtest needs at least two periods, since the first model serves the first")
    if (most := int(len(table.labels) * (1 - FIRST_SHARE)) // _FEWEST_ROWS) < periods:
        hint = f"--periods can be at most {most:,}" if most > 1 else "add rows"
        raise DataError(f"too few rows: {len(table.labels):,} cannot fill {periods:,} periods", hint)
    if len(starts := period_starts(table.rows.numbers(table.time), periods, FIRST_SHARE)) < 2:
        raise DataError(
            f'the time column "{shorten(table.time.name)}" has too few different times to make two periods of',
            "a backtest needs at least four, spread over the rows",
        )
    return starts


def _as_of_then(settings: Settings, table: Dataset) -> Settings:
    """Return settings for the table's past: read as the whole table is, and without what is only about today."""
    categories = [column.name for column in table.features if column.kind == "category"]
    changes = {
        "date_order": table.contract.dialect.date_order,
        "categorical": (*settings.categorical, *categories),
        "drop": (*settings.drop, *filter(None, [settings.champion_scores])),
    }
    return settings.model_copy(update=changes | {"champion_scores": None, "population": None, "catch_up": False})


def _replay(
    table: Dataset,
    settings: Settings,
    models: Models,
    budgets: Sequence[float],
    starts: Floats,
    *,
    with_population: bool,
) -> Iterator[Replayed]:
    assert table.time is not None
    times, before = table.rows.numbers(table.time), tuple[Served, ...]()
    with cluster.connect(settings.scheduler) if settings.scheduler else nullcontext() as client:
        for start, end in pairwise([*starts, np.inf]):
            at = np.flatnonzero((times >= start) & (times < end))
            at = at[table.policy.tie_order(table.frame.iloc[at], table.contract.id, table.contract.target)]
            past, rows = Table(table.frame[times < start]), table.take(at)
            span = time_text(start, table.time), time_text(times[at].max(), table.time)
            population = Table(rows.frame.drop(columns=table.contract.target)) if with_population else None
            runtime = _Replay(cluster.fits_on(client) if client else fits.submit_locally, models)
            earlier: list[Release | None] = [served.release for served in before] or [None] * (2 + len(budgets))
            try:
                with quiet():
                    plain = _begin_plain_retrain(past, settings, runtime)
                    ours = [
                        _retrain(past, settings.model_copy(update={"max_churn": budget}), champion, runtime, population)
                        for budget, champion in zip(budgets, earlier[2:], strict=True)
                    ]
                newest = Release(plain())
                now = [(earlier[0] or newest, Result({})), (newest, Result({})), *ours]
                before = tuple(_serve(*new, old, rows, settings.prior) for new, old in zip(now, earlier, strict=True))
            except DataError as error:
                where = f"with the {len(past.frame):,} rows before {span[0]}"
                raise DataError(f"{where}, {error.message}", error.hint) from None
            yield Replayed(Period(*span, len(at), float(rows.labels.mean())), rows, before, runtime.warnings)


def _begin_plain_retrain(past: Table, settings: Settings, runtime: _Replay) -> Callable[[], Predictor]:
    """Begin a calibrated fit on every row, whatever its age, and return a function that finishes it."""
    dataset = steps.read(past, settings)
    rows = divide(dataset, row_keys(dataset), settings.prior).refit
    assert rows is not None
    data = fits.encode(runtime.models.specs[0], rows, dataset.features)
    fitted = runtime.submit(data, None)
    return lambda: Model.of(fits.calibrate(data, fitted()).scorer, dataset.policy, dataset.contract)


def _retrain(
    past: Table, settings: Settings, champion: Release | None, runtime: _Replay, population: Table | None
) -> tuple[Release, Result]:
    """Return the champion after a retrain, and the verdict. The first model serves whatever the gate says of it."""
    try:
        run = retrain(past, settings, champion, runtime, population, runtime.models)
    except DataError as error:
        if champion is None:
            raise
        return champion, Result({}, "invalid_data", " ".join(error.message.split()))
    runtime.warnings += run.verdict.warnings if run else ()
    if champion is None:
        assert run is not None
        return run.numbered(1), Result({}, "first_model", run.verdict.reason)
    if run is None:
        return champion, Result({}, "unchanged", "No further row is old enough to have a label.")
    if run.verdict.outcome == "promoted":
        champion = run.numbered((champion.number or 0) + 1)
    return champion, Result({}, run.verdict.outcome, run.verdict.reason, run.verdict.checks)


def _serve(release: Release, result: Result, earlier: Release | None, rows: Dataset, prior: float | None) -> Served:
    predictions, weights = release.predictor.score(rows.frame), RowWeights.of(rows.labels, prior, None, rows.counts)
    metrics = summarise(rows.labels, predictions.probability, predictions.decision, weights)
    metrics["held"] = weights.mean(predictions.held)
    if rows.policy.value:
        profits = rows.policy.profit(rows.rows, rows.labels, predictions.decision)
        metrics["profit"] = (len(rows.labels) if rows.counts is None else rows.counts.sum()) * weights.mean(profits)
    if earlier:
        before = predictions if earlier is release else earlier.predictor.score(rows.frame)
        metrics["churn"] = weights.mean(predictions.differs_from(before))
        metrics["turnover"] = turnover(before.decision, predictions.decision, weights)
    return Served(release, predictions, replace(result, metrics=metrics))
