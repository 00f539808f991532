"""A recorded table against the last scoring: keep its decisions steady, and find the cause of each change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.rescoring import check_rescorable
from churngate.data.time_column import parse_delay
from churngate.errors import ChurngateError
from churngate.explaining.changes import NO_CAUSE, UNKNOWN, Cause, Causes, Changes, Price, Stages, count_causes
from churngate.ledger import CELL, Layout, Ledger
from churngate.ledger.checks import Scoring
from churngate.ledger.control import Draw, lengthened
from churngate.ledger.entries import without_codes
from churngate.ledger.returning import departed, time_of_last_scoring
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Column, Rows
from churngate.model.scoring import Model
from churngate.model.steadiness import LastServed, Steadied, Steadiness
from churngate.progress import say
from churngate.workflows.ranking import WholeTable


def steady_settings(settings: Settings) -> list[str]:
    """Name those of `max_changes` and `cooldown` that can alter a decision."""
    is_on = {
        "max_changes": settings.max_changes not in (None, 1),
        "cooldown": float((settings.cooldown or "0").rstrip("hdw")) > 0,
    }
    return [key for key, on in is_on.items() if on]


def steadiness_of(settings: Settings, layout: Layout) -> Steadiness:
    """Return the settings with the cooldown in the unit of a ledger's times."""
    time = Column(layout.time or "at", layout.kind)
    cooldown = settings.cooldown if "cooldown" in steady_settings(settings) else None
    return Steadiness.of(settings.max_changes, parse_delay(cooldown, time, "cooldown"))


@dataclass(frozen=True, repr=False)
class Comparison:
    """A table in which no id repeats, what its version decides, and each id's `last` entry.

    Steadiness knows nothing of control groups: `previous` is the action that was intended last time, and `policy` and
    `version` are of the longer list that a group is drawn from. `own` is what the version decides with no group.
    """

    scoring: Scoring
    policy: Policy
    rows: Rows
    own: Predictions
    version: Predictions
    last: pd.DataFrame
    previous: Floats

    @cached_property
    def since(self) -> float:
        """The time of the last scoring."""
        return time_of_last_scoring(self.last["time"].to_numpy())

    @cached_property
    def in_last(self) -> Flags:
        """Which ids were in it."""
        return self.last["time"].to_numpy() >= self.since

    @cached_property
    def last_chance(self) -> float:
        """The chance of a yes in it to be treated, which tells how much longer its list was."""
        chances = self.last["chance"].to_numpy()[self.in_last]
        return float(chances[chances > 0].min(initial=1))

    def steadied(self, steadiness: Steadiness) -> Steadied:
        """Apply `max_changes` and `cooldown`."""
        if not steadiness.is_on:
            nobody = np.zeros(len(self.rows), dtype=bool)
            return Steadied(self.version, nobody, nobody, nobody, self.version.decision)
        last = LastServed(
            known=~np.isnan(self.previous),
            action=np.nan_to_num(self.previous).astype(np.int16),
            since_yes=self.scoring.times - self.last["last_yes"].to_numpy(),
            rested=(self.last["held"] == "cooldown").to_numpy(),
            is_current=self.in_last,
        )
        return steadiness.apply(self.policy, self.version, self.rows, last)

    def causes(self, steadied: Steadied, draw: Draw, rescore: Callable[[int, Flags, float], Flags | None]) -> Causes:
        """Return why each id joined or left. `rescore` gives an earlier version's decisions for some of the rows."""
        last, served = self.last, draw.served.decision
        drawn = self._drawn(draw)
        added = self.version.decision != lengthened(self.policy, self.own, self.rows, self.last_chance)[1].decision
        before = self.in_last & (last["decision"] == 1).to_numpy()
        old_version = self.version.decision.astype(np.int8)
        # Only a change that today's version made itself can be the model's doing.
        in_question = self.in_last & (served != before) & (served == self.version.decision)
        in_question &= ~(steadied.resting | drawn | added)
        for number in set(last["version"][in_question].unique()) - {self.scoring.version}:
            own = in_question & (last["version"] == number).to_numpy()
            found = rescore(int(number), own, self.last_chance)
            old_version[own] = UNKNOWN if found is None else found
        altered_before = _altered((last["held"] == "cooldown").to_numpy(), (last["held"] == "changes").to_numpy())
        if self.policy.levels > 2:
            # A row may have been held in another band on the same side of yes and no.
            altered_before[self.policy.is_yes(last["unheld"].to_numpy()) == before] = NO_CAUSE
        altered = _altered(steadied.by_cooldown, steadied.by_changes)
        version, resting = self.version.decision, steadied.resting
        then = (self.in_last, before, altered_before, old_version)
        return Stages(*then, version, resting, altered, drawn, added, served).causes()

    def _drawn(self, draw: Draw) -> Flags:
        return draw.control | (self.last["control"] == 1).to_numpy()

    def changes(
        self, ledger: Ledger, steadiness: Steadiness, steadied: Steadied, draw: Draw, causes: Causes
    ) -> Changes | None:
        """Count the changes, unless no id has been scored before."""
        if not (known := ~np.isnan(self.previous)).any():
            return None
        served, gone = draw.served, len(departed(ledger, self.since, self.scoring.keys))
        left = count_causes(causes[~served.decision])
        left[Cause.new_or_departed.name] += gone

        by_control = self._drawn(draw) | (causes == Cause.control)

        def price(altered: Flags, old: Flags, new: Flags) -> Price:
            return Price.of(self.policy, served.calibrated, self.rows, altered, old, new)

        changes = Changes(
            since=self.scoring.layout.text(self.since) if np.isfinite(self.since) else None,
            old_version=int(self.last["version"][self.in_last].value_counts().idxmax()),
            version=self.scoring.version,
            yes_before=int(self.last["decision"][self.in_last].sum()) + gone,
            yes=int(served.decision.sum()),
            joined=count_causes(causes[served.decision]),
            left=left,
            returning=int(known.sum()),
            changed=int((known & ~by_control & (served.action != self.previous)).sum()),
            allowed=steadied.allowed,
            is_list=self.policy.ranks_rows,
        )
        if steadiness.cooldown:
            cooled = price(steadied.by_cooldown, self.version.decision, steadied.after_cooldown)
            changes = replace(changes, cooldown=cooled)
        if steadiness.max_changes is not None:
            held = price(steadied.by_changes, steadied.after_cooldown, steadied.predictions.decision)
            changes = replace(changes, holding=held)
        return changes


def _altered(by_cooldown: Flags, by_changes: Flags) -> Causes:
    return np.select([by_cooldown, by_changes], [np.int8(Cause.cooldown), np.int8(Cause.holding)], np.int8(NO_CAUSE))


def rescored(
    table: WholeTable, load: Callable[[int], Predictor], number: int, chosen: Flags, chance: float = 1.0
) -> Flags | None:
    """Return an earlier version's decisions for some rows, from today's cells; or None, with a note, if it has none.

    Its list is as long as a control group made it, whose candidates had this `chance`.
    """

    def readable(cells: pd.DataFrame) -> pd.DataFrame:
        check_rescorable(predictor, cells := without_codes(cells))
        return cells

    try:
        predictor = load(number)
        if isinstance(predictor, Model) and predictor.policy.ranks_rows:
            parts = [predictor.score_batch(predictor.read(readable(cells)))[1] for cells in table.working(CELL)]

            def needed(name: str) -> Floats:
                return table.in_tie_order(np.concatenate([one[name] for one in parts]))

            rows = Rows({column: needed(f"0 {column.name}") for column in predictor.policy.columns}, len(chosen))
            return lengthened(predictor.policy, predictor.decide_whole(needed), rows, chance)[1].decision[chosen]
        wanted, decision, done = table.in_file_order(chosen), np.zeros(len(chosen), dtype=bool), 0
        for cells in table.working(CELL):
            if len(at := np.flatnonzero(wanted[done : done + len(cells)])):
                decision[done + at] = predictor.score(readable(cells.iloc[at])).decision
            done += len(cells)
        return table.in_tie_order(decision)[chosen]
    except ChurngateError as error:
        say(f"note: version {number} cannot score these rows, so data and model are not told apart: {error.message}")
        return None
