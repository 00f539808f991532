"""The two arms of a trial, side by side: what the offers changed, and what that was worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from churngate.metrics.intervals import Estimate, Interval
from churngate.model.reading.cells import Flags, Floats, Indices


@dataclass(frozen=True, kw_only=True)
class Effect:
    """What the offers did for some rows: those drawn to be `treated`, of which `offers` got one, against `controls`.

    The rates are each arm's share of positives. `effect` is the fall in risk that one offer brings, and `offer_success`
    the share of those who would have been positive that it `saved`. There is no `profit` where rows have no value.
    """

    treated: int
    controls: int
    offers: int
    treated_rate: float
    control_rate: float
    effect: Interval
    offer_success: Interval
    saved: Interval
    cost: float | None
    profit: Interval | None


@dataclass(frozen=True, repr=False)
class Arms:
    """Rows with a `key`, `label`, `value` and `cost`, that say whether each is a `control` and was `treated` in fact.

    A control's `weight` is the number of the other arm's rows that it stands for. The arms are compared as they were
    drawn, since whoever was really sent an offer is no random sample.
    """

    rows: pd.DataFrame

    def effect(self) -> Effect | None:
        """Compare the arms, unless one is empty or the controls were sent as many offers as the others."""
        labels, sent, control = self._column("label"), self._column("treated"), self._control
        if control.all() or not control.any() or (offers := self._excess(sent)) <= 1e-9 * self._total:
            return None
        saved = self._fall(labels, np.ones(len(labels)))
        cost = self._excess(sent * self._column("cost")) if self.rows["value"].notna().all() else None
        return Effect(
            treated=int((~control).sum()),
            controls=int(control.sum()),
            offers=int(sent[~control].sum()),
            treated_rate=self._mean(labels, ~control),
            control_rate=self._mean(labels, control),
            effect=saved.scaled(1 / offers),
            offer_success=self._success(labels, sent),
            saved=saved,
            cost=cost,
            profit=None if cost is None else self._value_saved(labels).scaled(1, less=cost),
        )

    def _value_saved(self, labels: Floats) -> Interval:
        # To lose a customer of negative value is a gain, so for those the other outcome is the loss.
        values = self._column("value")
        return self._fall(np.where(values < 0, 1 - labels, labels), np.abs(values))

    def _fall(self, events: Floats, sizes: Floats) -> Interval:
        """Return by how much the offers lowered the total size of the rows with an event.

        Each arm's share is of its own total size, so a control group that drew large rows does not seem to lose more.
        """
        if not (total := float(self._weights[~self._control] @ sizes[~self._control])):
            return Interval(0.0, 0.0, 0.0)
        alone, offered = (self._share(events, arm, sizes) for arm in (self._control, ~self._control))
        return alone.minus(offered).interval.scaled(total)

    def _share(self, events: Floats, arm: Flags, sizes: Floats) -> Estimate:
        weights = self._weights * sizes
        if not weights[arm].any():
            return Estimate(0.0, 0.0, 1.0, np.zeros(self._ids.max() + 1))
        # A small arm often misses the few largest rows, and then seems surer than it is. Both arms together show them.
        evenness = np.mean(sizes) ** 2 / np.mean(sizes**2)
        return Estimate.share(events, weights * arm, self._ids, evenness * arm.sum())

    def _success(self, labels: Floats, sent: Floats) -> Interval:
        """Compare the risk with an offer and without, among those who got one because of the draw."""
        ones = np.ones(len(labels))

        def among(state: Floats, arm: Flags) -> Estimate:
            found = self._share(labels * state, arm, ones)
            return found.minus(self._share(labels * state, ~arm, ones)) if state[~arm].any() else found

        ratio = among(sent, ~self._control).over(among(1 - sent, self._control))
        return Interval(1 - ratio.estimate, 1 - ratio.high, 1 - ratio.low)

    def _excess(self, amounts: Floats) -> float:
        """Return the treated arm's total, less what it would have been had they been controls."""
        return self._total * (self._mean(amounts, ~self._control) - self._mean(amounts, self._control))

    def _mean(self, values: Floats, arm: Flags) -> float:
        return float(np.average(values[arm], weights=self._weights[arm]))

    def _column(self, name: str) -> Floats:
        return self.rows[name].to_numpy(np.float64)

    @cached_property
    def _control(self) -> Flags:
        return self.rows["control"].to_numpy(bool)

    @cached_property
    def _weights(self) -> Floats:
        return self._column("weight")

    @cached_property
    def _total(self) -> float:
        return float(self._weights[~self._control].sum())

    @cached_property
    def _ids(self) -> Indices:
        return pd.factorize(self.rows["key"])[0]
