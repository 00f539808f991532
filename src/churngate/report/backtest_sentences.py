"""What a backtest found, in words: the recommendation first, and then the figures that it rests on."""

import math
from dataclasses import dataclass

from churngate.backtesting.intervals import Interval
from churngate.backtesting.strategies import Backtest, Strategy
from churngate.report.text import written

# With fewer periods the interval is so wide that more of them are the first thing to try.
_FEW_PERIODS = 6


@dataclass(frozen=True)
class Wording:
    """How a measure is written. A gain is multiplied by `scale`, and is then in `unit`."""

    name: str
    style: str
    clause: str
    gain_style: str
    scale: float
    unit: str

    def gain(self, value: float) -> str:
        """Write a gain with its sign."""
        return format(self.scale * value, f"+z{self.gain_style}")

    def interval(self, gain: Interval) -> str:
        """Write a gain's interval."""
        return f"{self.gain(gain.low)} to {self.gain(gain.high)}" if math.isfinite(gain.low) else "unknown"

    def amount(self, gain: Interval) -> str:
        """Write a gain with its unit and its interval."""
        return f"{self.gain(gain.estimate)}{self.unit} (95% interval {self.interval(gain)})"


WORDINGS = {
    "error": Wording("wrong decisions", ".2%", "gets {} of its decisions wrong", ".2f", 100, " points"),
    "precision": Wording("precision", ".1%", "makes a list with a precision of {}", ".1f", 100, " points"),
    "cost": Wording("cost of mistakes", ",.0f", "makes mistakes that cost {} in all", ",.0f", 1, ""),
    "profit": Wording("estimated profit", ",.0f", "makes an estimated profit of {} in all", ",.0f", 1, ""),
}


def share(budget: float | None) -> str:
    """Write a budget."""
    return f"{100 * (budget or 0):.4g}%"


def label(strategy: Strategy) -> str:
    """Return a strategy's name for a reader."""
    if strategy.max_churn is not None:
        return f"churngate {share(strategy.max_churn)}"
    return "never retrain" if strategy.name == "never" else "plain retrain"


def headline(backtest: Backtest) -> str:
    """Say what was replayed."""
    periods = backtest.periods
    span = f"{len(periods)} periods from {periods[0].first} to {periods[-1].last}"
    return f"{backtest.name}: {span}, after the oldest {backtest.first_rows:,} rows"


def rules(backtest: Backtest) -> str:
    """Say how the rows were decided, and which checks the retrains had to pass."""
    checks = dict.fromkeys(check.kind for result in backtest.strategies[2].results for check in result.checks)
    policy = " ".join([str(backtest.policy_flags), *_steady_flags(backtest)])
    return f"policy: {policy}; checks: {', '.join(checks) or 'none was reached'}"


def _steady_flags(backtest: Backtest) -> list[str]:
    budget = None if backtest.max_changes is None else share(backtest.max_changes)
    return [
        f"{flag} {value}" for flag, value in (("--max-changes", budget), ("--cooldown", backtest.cooldown)) if value
    ]


def conclusion(backtest: Backtest) -> str:
    """State the recommendation in one sentence."""
    budgets = "these budgets" if len(backtest.strategies) > 3 else f"a budget of {share(backtest.leader.max_churn)}"
    return {
        "use_budget": f"Retrain with a budget of {share(backtest.leader.max_churn)}.",
        "holding_does_not_pay": (
            f"A plain retrain pays, but holding to {budgets} is not clearly better than never retraining."
        ),
        "retraining_does_not_pay": "Retraining does not pay on this history.",
        "cannot_tell": f"This history cannot tell whether retraining with {budgets} pays.",
    }[backtest.recommendation.outcome]


def findings(backtest: Backtest) -> list[str]:
    """Say what a plain retrain and the leading budget gave, how they flipped, and what to try next."""
    (never, plain), ours, words = backtest.strategies[:2], backtest.leader, WORDINGS[backtest.measure]

    def result(who: str, strategy: Strategy) -> str:
        return f"{who} {words.clause.format(format(backtest.figure(strategy), words.style))}"

    kept = backtest.decision_gain_kept(ours)
    keeps = f" It keeps {kept:.0%} of the plain retrain's gain." if kept > 0 else ""
    churngate = f"With a budget of {share(ours.max_churn)}, churngate"
    return [
        f"{result('The first model, never retrained,', never)}.",
        f"{result('A plain retrain', plain)}: {_against_never(plain, words)}.",
        f"{result(churngate, ours)}: {_against_never(ours, words)}.{keeps}",
        _flips(backtest),
        *filter(None, [_changes(backtest), " ".join(_advice(backtest))]),
    ]


def _against_never(strategy: Strategy, words: Wording) -> str:
    gain = strategy.decision_gain
    if gain.low == gain.high == 0:
        return "the same as never retraining"
    side = "better" if gain.low > 0 else "worse" if gain.high < 0 else "not clearly better or worse"
    return f"{side} than never retraining, with a gain of {words.amount(gain)}"


def _flips(backtest: Backtest) -> str:
    plain, ours = backtest.strategies[1], backtest.leader
    budget = ours.max_churn or 0.0
    sentence = (
        f"Its flips go over the budget in {ours.periods_over(budget)} of {len(backtest.periods) - 1} retrains, and a "
        f"plain retrain's in {plain.periods_over(budget)}."
    )
    if (limit := backtest.max_turnover) is None:
        return sentence
    return (
        f"{sentence} Its list's turnover is over {limit:.1%} in {ours.periods_over(limit, 'turnover')}, and a plain "
        f"retrain's in {plain.periods_over(limit, 'turnover')}."
    )


def _changes(backtest: Backtest) -> str | None:
    if not (metric := backtest.change_metric):
        return None
    ours, whose = backtest.leader, "the list is new" if metric == "replaced" else "returning ids get another decision"
    sentence = f"From one scoring to the next, {backtest.mean(ours, metric):.1%} of {whose}."
    if not (flags := " ".join(_steady_flags(backtest))):
        return f"{sentence} That counts their data moving too, which a budget on flips does not limit."
    words = WORDINGS[backtest.measure]
    without = words.clause.format(format(backtest.figure(ours, "unsteadied_"), words.style))
    changes = backtest.mean(ours, f"unsteadied_{metric}")
    return f"{sentence} Without {flags} that is {changes:.1%}, and churngate {without}."


def _advice(backtest: Backtest) -> list[str]:
    found, ours, words = backtest.recommendation, backtest.leader, WORDINGS[backtest.measure]
    sentences, retrains = [], len(backtest.periods) - 1
    if found.outcome == "retraining_does_not_pay":
        most = written(words.scale * max(one.decision_gain.high for one in backtest.strategies), words.gain_style)
        return [f"No way of retraining is likely to gain more than {most}{words.unit}. Keep the model, and monitor it."]
    if (best := backtest.with_budget(found.ranking[0])) is not ours:
        why = "little more, and allows more flips" if best.decision_gain.low > 0 else "more, but that may be chance"
        sentences.append(f"A budget of {share(best.max_churn)} gains {why}.")
    if others := " or ".join(map(share, found.indistinct)):
        sentences.append(f"The history cannot tell {share(ours.max_churn)} from {others}.")
    if is_behind := ours.against_plain.high < 0:
        sentences.append(f"churngate does worse than a plain retrain, at {words.amount(ours.against_plain)}.")
    if ours.promoted < retrains / 2:
        sentences.append(f"The gate promoted {ours.promoted} of {retrains} retrains: see their verdicts.")
    elif is_behind:
        limits = "--max-churn" if backtest.max_turnover is None else "--max-churn and --max-turnover"
        known = "" if backtest.with_population else ", or --with-population if you will know whom you score"
        sentences.append(f"To close that gap, try a larger {limits}{known}.")
    if found.outcome == "cannot_tell":
        few = len(backtest.periods) < _FEW_PERIODS
        sentences.append("More periods would narrow the intervals." if few else "A longer history may settle it.")
    elif len(found.ranking) == 1:
        sentences.append("No other budget was tried: repeat --max-churn to rank several.")
    return sentences


def notes(backtest: Backtest) -> list[str]:
    """Return the backtest's own notes, after the first reason for which data was refused, if any was."""
    refusals = [
        f"the retrain before {period.first} was refused: {result.reason}. If that is real change, add --redraft"
        for strategy in backtest.strategies
        for period, result in zip(backtest.periods, strategy.results, strict=True)
        if result.outcome == "invalid_data"
    ]
    return [*refusals[:1], *backtest.notes]
