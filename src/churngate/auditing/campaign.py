"""Did the campaign pay? Find the offers that a control group stands for, and measure them: in all, and part by part."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from churngate.auditing.arms import Arms, Effect
from churngate.data.segments import Segmented
from churngate.errors import pluralize, shorten
from churngate.metrics.intervals import Interval

Result = Literal["paid", "lost", "worked", "harmed", "unclear", "assumed", "unmeasured"]

AT_RANDOM = (
    "that the offers went out at random among rows with the same decision. No control group was drawn for them, so "
    "churngate cannot know that. If they went to chosen rows, these figures show the choice and not the offer"
)
# From this many controls, there are five bands of risk in place of three.
_MANY_CONTROLS = 1000


@dataclass(frozen=True, kw_only=True)
class Part(Effect):
    """The effect where `column` has one `value`."""

    column: str
    value: str


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """What the offers came to. The figures are real unless it `assumes` something.

    With a control group, `result` goes by the interval of the profit, or else of the effect. The figures leave out the
    offers that have no outcome, which are `waiting`, and the `unmeasured` ones, for which no control stands.
    """

    result: Result
    answer: str
    assumes: str | None = None
    overall: Effect | None = None
    declared_success: float | None = None
    waiting: int
    unmeasured: int
    by_risk: list[Part] = field(default_factory=list)
    by_segment: list[Part] = field(default_factory=list)
    by_period: list[Part] = field(default_factory=list)

    @property
    def real_profit(self) -> Interval | None:
        """The profit, where a control group supports it."""
        return self.overall.profit if self.overall and not self.assumes else None


def measure(rows: pd.DataFrame, segmented: Segmented, notes: list[str]) -> Campaign | None:
    """Measure the offers, if there were any.

    `rows` are the ledger's entries, oldest first, with their terms, their `period` and whether each was `treated`.
    An entry's `place` is where `segmented` has it.
    """
    is_known, is_drawn = rows["label"].notna(), (rows["chance"] > 0) & (rows["chance"] < 1)
    if not (rows["treated"] | is_drawn).any():
        return None
    if is_real := bool((is_drawn & is_known).any()):
        trial = _balanced(rows[is_drawn & is_known], "chance")
    else:
        trial = _balanced(rows[is_known].assign(control=lambda known: ~known["treated"]), "decision")
    is_free = trial["cost"].isna()
    trial = trial.fillna({"cost": 0.0})
    overall = Arms(trial).effect()
    waiting = int((rows["treated"] & ~is_known).sum())
    unmeasured = int((rows["treated"] & is_known).sum() - (trial["treated"].sum() if overall else 0))
    if not overall:
        answer = _why_unmeasured(waiting, unmeasured, bool(is_drawn.any()))
        return Campaign(result="unmeasured", answer=answer, waiting=waiting, unmeasured=unmeasured)

    if not overall.profit:
        trial["value"] = np.nan
        notes.append("for a profit, say what a row is worth with --value, and what an offer costs with --offer-cost")
    elif is_free.any():
        notes.append("where no offer cost is set, an offer counts as free; give --value and --offer-cost")
    if is_real:
        notes.extend(_flaws(rows[is_drawn], trial))
    result: Result = _result(overall) if is_real else "assumed"
    declared = trial["declared"].dropna()
    return Campaign(
        result=result,
        answer=_answer(overall, result, bool(is_free.any())),
        assumes=None if is_real else AT_RANDOM,
        overall=overall,
        declared_success=float(declared.iloc[-1]) if len(declared) else None,
        waiting=waiting,
        unmeasured=unmeasured,
        by_risk=_parts(trial, "risk", _bands(trial["calibrated"], 5 if overall.controls >= _MANY_CONTROLS else 3)),
        by_segment=[part for name, values in segmented.items() for part in _by_segment(trial, name, values, notes)],
        by_period=_parts(trial, "period", pd.Categorical(trial["period"], trial["period"].unique())),
    )


def _balanced(rows: pd.DataFrame, drawn_by: str) -> pd.DataFrame:
    """Weigh each stratum's controls up to its treated rows, and leave out the strata that lack either."""
    strata = rows.groupby(["period", "version", drawn_by], sort=False).ngroup().to_numpy()
    control, weights = rows["control"].to_numpy(bool), rows["weight"].to_numpy(np.float64)
    treated, controls = (np.bincount(strata, weights * arm)[strata] for arm in (~control, control))
    factors = np.divide(treated, controls, out=np.ones(len(rows)), where=control)
    return rows.assign(weight=weights * factors)[(treated > 0) & (controls > 0)]


def _flaws(drawn: pd.DataFrame, trial: pd.DataFrame) -> Iterator[str]:
    """Yield the ways in which the trial was not run as it was drawn."""
    control, sent = trial["control"], trial["treated"]
    if unsent := int((~control & ~sent).sum()):
        yield f"{pluralize(unsent, 'offer')} never went out; the arms are compared as drawn, and only sent offers count"
    if crossed := int((control & sent).sum()):
        yield f"{crossed:,} of the controls got an offer, so the figures are of what the others got on top of that"
    drawn = drawn[drawn["period"].isin(trial["period"])]
    has_outcome, ids = drawn["label"].notna(), pd.factorize(drawn["key"])[0]
    # Against its own period and chance, since a period with few outcomes may also have few controls.
    usual = has_outcome.groupby([drawn["period"], drawn["chance"]]).transform("mean")
    excess = ((has_outcome - usual) * (drawn["control"] - (1 - drawn["chance"]))).to_numpy(np.float64)
    if abs(excess.sum()) > 3 * np.linalg.norm(np.bincount(ids, excess)) + 1e-9:
        yield (
            f"{has_outcome[drawn['control']].mean():.0%} of the controls have an outcome, against "
            f"{has_outcome[~drawn['control']].mean():.0%} of the treated; if what happened decides who is listed, the "
            "campaign's figures are wrong"
        )


def _bands(risks: pd.Series, count: int) -> pd.Categorical:
    """Cut the risks into bands of about equal size, at whole percents unless they are too close for that."""
    inner = np.quantile(risks, np.arange(1, count) / count)
    digits = 2 if len(np.unique(inner.round(2))) == len(inner) and inner[0] >= 0.02 else 4
    edges = np.unique(inner.round(digits))
    shown = [f"{100 * edge:g}%" for edge in edges]
    names = [f"under {shown[0]}", *(f"{low} to {high}" for low, high in pairwise(shown)), f"{shown[-1]} and up"]
    return pd.Categorical.from_codes(np.searchsorted(edges, risks, side="right"), pd.Index(names))


def _by_segment(trial: pd.DataFrame, name: str, values: pd.Categorical, notes: list[str]) -> list[Part]:
    own = values[trial["place"].to_numpy()].remove_unused_categories()
    parts = _parts(trial, name, own)
    if lost := len(own.categories) - len(parts):
        notes.append(f'left out {pluralize(lost, "value")} of "{shorten(name)}" with no controls, or no offers')
    return parts


def _parts(trial: pd.DataFrame, column: str, values: pd.Categorical) -> list[Part]:
    effects = ((value, Arms(rows).effect()) for value, rows in trial.groupby(values, observed=True))
    return [Part(column=column, value=str(value), **vars(effect)) for value, effect in effects if effect]


def _result(effect: Effect) -> Result:
    if profit := effect.profit:
        return "paid" if profit.low > 0 else "lost" if profit.high < 0 else "unclear"
    return "worked" if effect.saved.low > 0 else "harmed" if effect.saved.high < 0 else "unclear"


def _answer(effect: Effect, result: Result, is_free: bool) -> str:
    """Answer the question in a sentence."""
    finding = {
        "paid": "the campaign paid:",
        "lost": "the campaign lost money:",
        "worked": "the offers worked:",
        "harmed": "the offers did harm:",
        "unclear": f"it is not yet clear whether the {'campaign paid' if effect.profit else 'offers work'}:",
        "assumed": "with no control group there is only an estimate: if the offers went out at random,",
    }[result]
    found = effect.profit or effect.saved
    what = f"a profit of {found.estimate:+z,.0f}" if effect.profit else f"{found.estimate:z,.0f} customers saved"
    return (
        f"{finding} {what}{' before the cost of offers' if effect.profit and is_free else ''} "
        f"(95% interval {found.low:z,.0f} to {found.high:z,.0f}) from {pluralize(effect.offers, 'offer')}"
    )


def _why_unmeasured(waiting: int, unmeasured: int, has_control: bool) -> str:
    unknown = "whether the campaign paid is not known"
    if not has_control:
        return (
            f"{unknown}: its {pluralize(waiting + unmeasured, 'offer')} had no control group; "
            "to draw one, score with --control 10%"
        )
    if unmeasured:
        return f"{unknown}: no control who was left alone has an outcome to compare the offers with"
    return f"{unknown}: no offer {'has an outcome yet' if waiting else 'was sent'}"
