"""Replay a dated table period by period through the real pipeline and gate. Nothing is stored or registered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from churngate.backtesting.intervals import Decided
from churngate.backtesting.panel import Recurrence, Scorings
from churngate.backtesting.periods import starts_of
from churngate.backtesting.ranking import rank
from churngate.backtesting.serving import decided
from churngate.backtesting.strategies import Period, Result
from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.time_column import parse_delay
from churngate.errors import SettingsError
from churngate.findings.detectors import detect_until_critical, warn_or_stop, warnings_among
from churngate.findings.finding import without_repeats
from churngate.metrics.gain import measure_of, profit_assumption
from churngate.model.reading.cells import Floats
from churngate.model.steadiness import Steadiness
from churngate.pipeline import steps
from churngate.pipeline.cluster.connection import cluster_at
from churngate.pipeline.cluster.fits import fits_on
from churngate.pipeline.models import load_models
from churngate.pipeline.replay import Replayed, replay
from churngate.pipeline.runtime import Runtime
from churngate.progress import running, say
from churngate.report.backtest import BacktestResult, as_page
from churngate.training.fits import SubmitFit, submit_locally
from churngate.workflows.offers import RecordedOffers


@running("backtest")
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
    submit: SubmitFit = submit_locally,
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
    offers = RecordedOffers(settings)
    table, budgets = steps.read(source, settings, offers=offers), sorted(set(budgets)) or [settings.max_churn]
    warn_or_stop(findings := detect_until_critical(settings, table))
    starts = starts_of(table, periods)
    recurrence = Recurrence.of(table)
    is_panel = recurrence is not None and recurrence.is_panel
    steadiness = _steadiness(settings, table, is_panel=is_panel)
    scorings = [Scorings(recurrence, steadiness, settings.prior) for _ in range(2 + len(budgets))] if recurrence else []
    if not with_population:
        settings = _with_list_as_share(settings, table, starts, is_panel=is_panel)
    found, results, decisions = list[Period](), list[list[Result]](), list[Decided]()
    with cluster_at(settings.scheduler) as cluster:
        submit = fits_on(cluster) if cluster else submit
        replayed = replay(
            table, settings, models, budgets, starts, submit, with_population=with_population, offers=offers
        )
        for step in replayed:
            found.append(period := step.period)
            served = step.served
            if scorings:
                served = tuple(own.serve(one, step.rows) for own, one in zip(scorings, served, strict=True))
            results.append([one.result for one in served])
            decisions.append(decided(step.rows, served, settings.prior))
            outcomes = ", ".join(str(result.outcome).replace("_", " ") for result in results[-1][2:])
            say(f"period {len(found)} of {len(starts)}, from {period.first} to {period.last}: {outcomes}")
            findings += [replace(one, message=f"before {period.first}, {one.message}") for one in step.warnings]
            watch(step)
    strategies, recommendation = rank(table.policy, budgets, decisions, results)
    result = BacktestResult(
        name=settings.model_name,
        first_rows=len(table.labels) - sum(period.rows for period in found),
        periods=tuple(found),
        strategies=strategies,
        measure=measure_of(table.policy),
        recommendation=recommendation,
        with_population=with_population,
        notes=(*_notes(table, len(starts), periods, settings), *table.notes),
        max_turnover=table.policy.turnover_limit(settings.max_turnover),
        warnings=tuple(without_repeats(warnings_among(findings))),
        policy_flags=table.policy.flags,
        max_changes=steadiness.max_changes,
        cooldown=settings.cooldown if steadiness.cooldown else None,
    )
    if page is None:
        return result
    page.expanduser().write_text(as_page(result), encoding="utf-8")
    return replace(result, report=str(page.expanduser().resolve()))


def _steadiness(settings: Settings, table: Dataset, *, is_panel: bool) -> Steadiness:
    steadiness = Steadiness.of(settings.max_changes, parse_delay(settings.cooldown, table.time, "cooldown"))
    if steadiness.is_on and not is_panel:
        raise SettingsError(
            "a backtest of max_changes or cooldown needs snapshots, in which most ids come back at each time",
            "check --id and --time, or leave both settings out" if settings.id else "add --id COL",
        )
    return steadiness


def _with_list_as_share(settings: Settings, table: Dataset, starts: Floats, *, is_panel: bool) -> Settings:
    """A retrain cannot know that its list will be taken from one period or snapshot, so it is told their share."""
    if not (places := table.policy.places):
        return settings
    assert table.time is not None
    times = table.rows.numbers(table.time)
    served = times[times >= starts[0]]
    period = len(served) / len(pd.unique(served) if is_panel else starts)
    period *= 1 if table.counts is None else table.counts[times >= starts[0]].mean()
    if places >= period:
        whole = "snapshot" if is_panel else "period"
        raise SettingsError(f"{table.policy.flags} would take all of a {whole}'s {period:,.0f} rows", "give a share")
    return settings.model_copy(update={table.policy.settings[0]: f"{100 * places / period:.6f}%"})


def _notes(table: Dataset, periods: int, asked_for: int, settings: Settings) -> Iterator[str]:
    if settings.tune:
        yield "only the first model is tuned, on the rows before the first period, and every retrain keeps its settings"
    if table.label_delay:
        yield "the first period begins once the first model's labels are known, and no retrain sees a label early"
    if periods < asked_for:
        yield f"rows with the same time stay together, so there are {periods} periods"
    if table.treatment and (unknown := table.treatment.unknown.sum()):
        yield (
            f"{unknown:,} rows were always treated, so their risk cannot be known, and every figure that needs "
            "outcomes leaves them out. Where those are the rows that are acted on, the ranking says little"
        )
    if assumption := profit_assumption(table.policy):
        yield assumption[0].lower() + assumption[1:-1]
    if table.policy.value and not (table.policy.cost or table.policy.ranks_rows):
        yield "a yes costs nothing here, so profit favours whatever says yes most often; --offer-cost gives it a price"
