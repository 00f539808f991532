"""Replay a dated table period by period through the real pipeline and gate. Nothing is stored or registered."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from churngate.backtesting.periods import starts_of
from churngate.backtesting.strategies import Period, Result, Strategy
from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.findings.detectors import detect_until_critical, warn_or_stop, warnings_among
from churngate.findings.finding import without_repeats
from churngate.pipeline import cluster, steps
from churngate.pipeline.models import load_models
from churngate.pipeline.replay import Replayed, replay
from churngate.pipeline.runtime import Runtime
from churngate.progress import say
from churngate.report.backtest import BacktestResult, as_page
from churngate.training import fits
from churngate.training.fits import SubmitFit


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
    submit: SubmitFit = fits.submit_locally,
) -> BacktestResult:
    """Retrain before each period, and score the champion on it. `watch` is shown each period once it is scored.

    With `with_population`, each retrain gets the coming period's rows, without their labels, as its population.
    The result is also written to `page`, if one is named. `objects` are models that the settings name.
    `submit` begins each fit, unless the settings name a scheduler.
    """
    if not settings.time:
        raise SettingsError("a backtest needs the column that orders the rows", "add --time COL")
    if settings.challenger:
        raise SettingsError("a backtest trains a model in each period, so it cannot take a challenger", "use --model")
    models = load_models(settings, Runtime(objects))
    table, budgets = steps.read(source, settings), sorted(set(budgets)) or [settings.max_churn]
    warn_or_stop(findings := detect_until_critical(settings, table))
    starts = starts_of(table, periods)
    if (places := table.policy.places) and not with_population:
        # A retrain cannot know that its list will be taken from one period's rows, so it is told their share.
        period = (table.rows.numbers(table.time) >= starts[0]).sum() / len(starts)  # type: ignore[arg-type]
        if places >= period:
            raise SettingsError(f"{table.policy.flags} would take all of a period's {period:,.0f} rows", "give a share")
        settings = settings.model_copy(update={table.policy.settings[0]: f"{100 * places / period:.6f}%"})
    found, results = list[Period](), list[list[Result]]()
    with cluster.connect(settings.scheduler) if settings.scheduler else nullcontext() as client:
        submit = cluster.fits_on(client) if client else submit
        for step in replay(table, settings, models, budgets, starts, submit, with_population=with_population):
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
