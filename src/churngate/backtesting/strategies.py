"""What a backtest found: how each way of retraining did in the period after each retrain."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from churngate.backtesting.intervals import Interval
from churngate.backtesting.recommendation import Recommendation
from churngate.findings.finding import Finding
from churngate.gating.result import CheckResult
from churngate.gating.verdict import to_json_value
from churngate.metrics.gain import IN_MONEY, Measure

FORMAT = 1
# A plain retrain that gains less than this share of the Brier score leaves no gain to keep a share of.
_SMALLEST_GAIN = 0.01


@dataclass(frozen=True)
class Period:
    """A stretch of time, from its first row's to its last row's."""

    first: str
    last: str
    rows: int
    positive_rate: float


@dataclass(frozen=True)
class Result:
    """How the model that served one period did in it, and the verdict of the retrain before it, if there was one.

    `metrics["churn"]` is the share of the period's rows that the model of the period before decides otherwise. Where
    ids come back, "changes" is the share of them whose action differs from their last, and "replaced" the share of a
    list that is new. A name that begins with "unsteadied_" is the figure without `max_changes` and `cooldown`.
    """

    metrics: dict[str, float]
    outcome: str | None = None
    reason: str | None = None
    checks: tuple[CheckResult, ...] = ()


@dataclass(frozen=True)
class Strategy:
    """A way of retraining, with a result for each period. Only churngate has a budget.

    `decision_gain` is what its decisions gained over never retraining, and `against_plain` over a plain retrain.
    """

    name: Literal["never", "plain", "churngate"]
    max_churn: float | None
    results: tuple[Result, ...]
    decision_gain: Interval
    against_plain: Interval

    @property
    def promoted(self) -> int:
        """The number of retrains that the gate let through."""
        return sum(result.outcome == "promoted" for result in self.results)

    def series(self, metric: str) -> list[float]:
        """Return a metric in each period, or NaN where it has none, as churn has none in the first."""
        return [result.metrics.get(metric, np.nan) for result in self.results]

    def periods_over(self, budget: float, metric: str = "churn") -> int:
        """Count the periods that began with more flips, or more turnover, than a budget."""
        # Rounded, so that 40 rows of 1,600 are within 2.5%.
        return sum(round(value, 12) > budget for value in self.series(metric))


@dataclass(frozen=True)
class Backtest:
    """A replayed history. The strategies are never retraining, a plain retrain, and churngate at each budget.

    `measure` is what their decisions are judged by.
    `warnings` are those of the whole table, and then each further one as a retrain first gave it.
    """

    name: str
    first_rows: int
    periods: tuple[Period, ...]
    strategies: tuple[Strategy, ...]
    measure: Measure
    recommendation: Recommendation
    with_population: bool = False
    notes: tuple[str, ...] = ()
    max_turnover: float | None = None
    warnings: tuple[Finding, ...] = ()
    policy_flags: str | None = None
    max_changes: float | None = None
    cooldown: str | None = None

    @property
    def change_metric(self) -> str | None:
        """The metric that says how much changed from one scoring to the next, if ids come back."""
        return next((name for name in ("replaced", "changes") if name in self.strategies[0].results[-1].metrics), None)

    @property
    def leader(self) -> Strategy:
        """churngate at the budget that is recommended, or else at the one that did best."""
        found = self.recommendation
        return self.with_budget(found.ranking[0] if found.max_churn is None else found.max_churn)

    def with_budget(self, budget: float) -> Strategy:
        """Return churngate at one of the budgets."""
        return next(one for one in self.strategies if one.max_churn == budget)

    def figure(self, strategy: Strategy, prefix: str = "") -> float:
        """Return the `measure` over all the periods: the sum of the money, or the mean of a rate."""
        metric = prefix + self.measure
        return sum(strategy.series(metric)) if self.measure in IN_MONEY else self.mean(strategy, metric)

    def mean(self, strategy: Strategy, metric: str) -> float:
        """Return a metric's mean over the periods, each weighted by its rows."""
        values, rows = np.array(strategy.series(metric)), np.array([period.rows for period in self.periods])
        known = ~np.isnan(values)
        return float(np.average(values[known], weights=rows[known])) if known.any() else np.nan

    def gain_kept(self, strategy: Strategy) -> float:
        """Return the share that a strategy keeps of the plain retrain's gain in Brier score over never retraining."""
        never, plain, own = (self.mean(one, "brier") for one in (*self.strategies[:2], strategy))
        return (never - own) / (never - plain) if never - plain > _SMALLEST_GAIN * never else np.nan

    def decision_gain_kept(self, strategy: Strategy) -> float:
        """Return the share that a strategy's decisions keep of the plain retrain's gain, if it clearly has one."""
        plain = self.strategies[1].decision_gain
        return strategy.decision_gain.estimate / plain.estimate if plain.low > 0 else np.nan

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `backtest --json` prints."""
        strategies = [
            asdict(strategy)
            | {
                "mean": {metric: self.mean(strategy, metric) for metric in strategy.results[-1].metrics},
                "gain_kept": self.gain_kept(strategy),
                "decision_gain_kept": self.decision_gain_kept(strategy),
            }
            for strategy in self.strategies
        ]
        warnings = [warning.to_dict() for warning in self.warnings]
        return to_json_value({"format": FORMAT} | asdict(self) | {"strategies": strategies, "warnings": warnings})
