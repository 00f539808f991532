"""The retrains of a backtest: one for each period and budget, each on the rows that were known by then."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd

from churngate.backtesting.serving import Served, serve
from churngate.backtesting.strategies import Period, Result
from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.splitting.keys import row_keys
from churngate.data.splitting.splits import divide
from churngate.data.time_column import time_text
from churngate.errors import DataError
from churngate.findings.finding import Finding
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Floats
from churngate.model.scoring import Model
from churngate.pipeline import steps, tuning
from churngate.pipeline.models import Models
from churngate.pipeline.replayed_spending import OpenBudget
from churngate.pipeline.retrain import retrain
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.treatment import FindOffers
from churngate.progress import quiet
from churngate.tables import Table
from churngate.training import fits
from churngate.training.fits import Fit, SubmitFit, TrainingData, Variation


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

    def __init__(self, submit: SubmitFit, models: Models, offers: FindOffers | None) -> None:
        super().__init__()
        self._offers = offers
        self.models, self._submit, self._begun = models, submit, dict[str, Callable[[], Fit]]()
        self.warnings: list[Finding] = []

    def submit(self, data: TrainingData, variation: Variation) -> Callable[[], Fit]:
        """Begin a fit, unless the same one has been begun."""
        if (key := joblib.hash((data, variation))) not in self._begun:
            self._begun[key] = cache(self._submit(data, variation))
        return self._begun[key]

    def offers(self, settings: Settings) -> FindOffers | None:
        return self._offers

    def fits(self) -> AbstractContextManager[SubmitFit]:
        return nullcontext(self.submit)

    def users_suite(self, settings: Settings) -> None:
        """The user's suite describes today's table, whose size and ranges the earlier ones did not have."""

    def serve(self, model: Model, request: pd.DataFrame) -> Floats:
        return model.score(request).probability


def replay(
    table: Dataset,
    settings: Settings,
    models: Models,
    budgets: Sequence[float],
    starts: Floats,
    submit: SubmitFit,
    *,
    with_population: bool,
    offers: FindOffers | None = None,
) -> Iterator[Replayed]:
    """Retrain on the rows before each start, in each way, and serve the rows up to the next.

    `offers` are those that were really made. History cannot say what the replayed models' own would have done.
    """
    assert table.time is not None
    times, settings = table.rows.numbers(table.time), _as_of_then(settings, table)
    before: Sequence[Served | None] = [None] * (2 + len(budgets))
    open_budgets: dict[float, OpenBudget] = {}
    for start, end in pairwise([*starts, np.inf]):
        at = np.flatnonzero((times >= start) & (times < end))
        at = at[table.policy.tie_order(table.frame.iloc[at], table.contract.id, table.contract.target)]
        past, rows = Table(table.frame[times < start]), table.take(at)
        span = time_text(start, table.time), time_text(times[at].max(), table.time)
        population = Table(rows.frame.drop(columns=table.contract.target)) if with_population else None
        runtime = _Replay(submit, models, offers)
        first, _, *champions = (served.release if served else None for served in before)
        if first:
            # Only the first model is tuned. Every strategy keeps its settings, so none gains by those alone.
            settings = tuning.inherit(settings.model_copy(update={"tune": 0}), first)
        try:
            with quiet():
                plain = _begin_plain_retrain(past, settings, runtime) if first else None
                ours = [
                    _retrain(past, settings.model_copy(update={"max_churn": budget}), champion, runtime, population)
                    for budget, champion in zip(budgets, champions, strict=True)
                ]
            # Every strategy starts from the same first model, so that they differ only in how they retrain.
            newest = Release(plain()) if plain else ours[0][0]
            plainly = zip((first or newest, newest), before, strict=False)
            now = [serve(release, Result({}), old, rows, settings.prior) for release, old in plainly]
            for budget, (release, result), old in zip(budgets, ours, before[2:], strict=True):
                if old and result.outcome == "promoted" and settings.record and not with_population:
                    open_budgets[budget] = OpenBudget(old.release.predictor)
                predictions = None
                if budget in open_budgets:
                    own = settings.model_copy(update={"max_churn": budget})
                    release, predictions = open_budgets[budget].serve(release, rows, own)
                now.append(serve(release, result, old, rows, settings.prior, predictions))
            before = now
        except DataError as error:
            where = f"with the {len(past.frame):,} rows before {span[0]}"
            raise DataError(f"{where}, {error.message}", error.hint) from None
        yield Replayed(Period(*span, len(at), float(rows.labels.mean())), rows, tuple(now), runtime.warnings)


def _as_of_then(settings: Settings, table: Dataset) -> Settings:
    """Return settings for the table's past: read as the whole table is, and without what is only about today."""
    categories = [column.name for column in table.features if column.kind == "category"]
    changes = {
        "date_order": table.contract.dialect.date_order,
        "categorical": (*settings.categorical, *categories),
        "drop": (*settings.drop, *filter(None, [settings.champion_scores])),
    }
    return settings.model_copy(update=changes | {"champion_scores": None, "population": None, "catch_up": False})


def _begin_plain_retrain(past: Table, settings: Settings, runtime: _Replay) -> Callable[[], Predictor]:
    """Begin a calibrated fit on every row, whatever its age, and return a function that finishes it."""
    dataset = steps.read(past, settings, offers=runtime.offers(settings))
    rows = divide(dataset, row_keys(dataset), settings.prior).refit
    assert rows is not None
    data = fits.encode(tuning.as_set(runtime.models.specs[0], settings), rows, dataset.features)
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
