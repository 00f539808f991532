"""Record a scoring: compare the whole table with the ledger, and write its entries as its results are written."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.splitting.keys import keys_of_ids
from churngate.errors import DataError, pluralize, shorten
from churngate.explaining.changes import Cause, Causes, Changes
from churngate.explaining.control import ControlSize
from churngate.ledger import CELL, Layout, Ledger
from churngate.ledger.checks import Scoring, check_order, check_repeats, check_spelling, time_of_same_scoring
from churngate.ledger.control import ControlGroup
from churngate.ledger.entries import HELD, as_stored, as_written, cells_read, decision_columns
from churngate.ledger.lookup import latest_before
from churngate.ledger.stamps import Stamper
from churngate.model.policies.bands import BandPolicy
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Rows
from churngate.model.reading.dates import today
from churngate.model.steadiness import Steadied, Steadiness
from churngate.progress import say, warn
from churngate.report.control import sentences
from churngate.workflows.changes import Comparison, rescored, steadiness_of
from churngate.workflows.ranking import WholeTable, whole_table


def to_record(stamper: Stamper, frame: pd.DataFrame, rows: Rows) -> dict[str, Any]:
    """Return the working columns that a batch's entries are made from. The time is NaN where it is to be now."""
    ids, (times, layout) = stamper.ids(frame), stamper.times(frame)
    stamps = {"id": ids.array, "key": keys_of_ids(ids), "time": np.nan if times is None else times}
    return stamps | {"dated": layout.dated} | cells_read(as_written(rows, frame))


@dataclass(repr=False)
class Recorder:
    """Records one table. `held_open` must stay open until the results are safe: if it ends in an error, so does this.

    `summary`, `control` and `changes` are what to tell the user then. `load` gives an earlier version by its number.
    """

    settings: Settings
    load: Callable[[int], Predictor]
    stamper: Stamper
    version: int
    output: str
    held_open: ExitStack
    summary: str = ""
    control: ControlSize | None = None
    changes: Changes | None = None

    @cached_property
    def ledger(self) -> Ledger:
        """The ledger that it writes."""
        return Ledger.of(self.settings)

    @property
    def remarks(self) -> list[str]:
        """What was recorded, and the size of any control group."""
        return [self.summary, *(sentences(self.control) if self.control else [])]

    def recorded(self, batches: Iterable[pd.DataFrame], predictor: Predictor) -> Iterator[pd.DataFrame]:
        """Yield the results of batches that have the columns of `to_record`, with `previous` and any `control`."""
        with whole_table(batches) as table:
            own, layout = table.decided(predictor), self._layout(table)
            steadiness = steadiness_of(self.settings, layout)
            recording = self.held_open.enter_context(self.ledger.recording(layout, self.output))
            scoring = self._scoring(table, layout, own)
            replaced = check_order(scoring, self.ledger)
            last = self.ledger.last_before(scoring.keys, scoring.times, yes_within=steadiness.cooldown)
            check_spelling(scoring, self.ledger, last["time"].isna().to_numpy())

            served, decided = self._decided(table, predictor, own, scoring, last, steadiness)
            self._summarize(scoring, replaced, served)

            entries = pd.DataFrame(decided, copy=False).iloc[table.in_file_order(np.arange(len(last)))]
            for place, results, working in table.batches(served):
                stamps = working[["id", "key", *working.columns[working.columns.str.startswith(CELL)]]]
                recording.add(batch := pd.concat([entries.iloc[place].reset_index(drop=True), stamps], axis=1))
                results["previous"] = _as_output(batch["previous"], predictor.policy)
                yield results.assign(control=batch["control"].astype(np.int64)) if self.control else results
            recording.publish()

    def _decided(
        self,
        table: WholeTable,
        predictor: Predictor,
        own: Predictions,
        scoring: Scoring,
        last: pd.DataFrame,
        steadiness: Steadiness,
    ) -> tuple[Predictions, dict[str, Any]]:
        """Keep the version's `own` decisions steady, and draw any control group. Return them, and their columns."""
        rows, group = table.rows(predictor, len(last)), ControlGroup.of(self.settings)
        policy, version = group.candidates(predictor.policy, own, rows)
        unheld = policy.decide(version.calibrated, rows) if version.held.any() else version.action
        draw_from = partial(
            group.draw,
            policy,
            rows=rows,
            keys=scoring.keys,
            times=scoring.times,
            places=predictor.policy.size(len(last)),
        )
        if scoring.times.min() == scoring.times.max() or pd.Index(scoring.keys).is_unique:
            as_intended = last.assign(action=last["intended"], decision=last["decision"] + last["control"])
            previous = _previous(scoring, as_intended, policy, version)
            comparison = Comparison(scoring, policy, rows, own, version, last, previous)
            steadied = comparison.steadied(steadiness)
            draw = draw_from(intended := steadied.predictions)
            causes = comparison.causes(steadied, draw, partial(rescored, table, self.load))
            self.changes = comparison.changes(self.ledger, steadiness, steadied, draw, causes)
            reasons = _reasons(version, steadied, causes)
        elif steadiness.is_on:
            raise DataError(
                "max_changes and cooldown hold one scoring to the last, but this table has ids at several times",
                "score one time after another, the oldest first; `churngate backtest` replays a whole history",
            )
        else:
            draw, reasons = draw_from(intended := version), {}
        if group.share:
            success = self.settings.offer_success if self.settings.offer_success < 1 else policy.success
            self.control = ControlSize.of(intended.calibrated, draw.chance, draw.control, success)
        columns = decision_columns(self.version, intended, unheld, _previous(scoring, last, policy, draw.served))
        return draw.served, {"time": scoring.times} | columns | reasons | draw.columns()

    def _layout(self, table: WholeTable) -> Layout:
        if (dated := table.column("dated")).any() != dated.all():
            name = shorten(str(self.stamper.time))
            raise DataError(f'the time column "{name}" holds both dates and numbers', "write them all in one way")
        return Layout(self.stamper.id, self.stamper.time, bool(dated[0]))

    def _scoring(self, table: WholeTable, layout: Layout, served: Predictions) -> Scoring:
        """Rows with no time are recorded as of now, unless they are the last scoring, run again."""
        keys, times = table.column("key"), table.column("time")
        if np.isnan(times).any():
            now = float(as_stored(np.floor(today() * 86_400e3) / 86_400e3))
            if same := time_of_same_scoring(self.ledger, keys, self.version, served.probability, now):
                say("note: these rows were just scored, so this counts as the same scoring; for a new one, give --at")
            times = np.full(len(keys), same or now)
        scoring = Scoring(keys, times, layout, self.version, lambda: table.series("id"))
        check_repeats(scoring)
        return scoring

    def _summarize(self, scoring: Scoring, replaced: pd.DataFrame, served: Predictions) -> None:
        first, last = (scoring.layout.text(time) for time in (scoring.times.min(), scoring.times.max()))
        when = f"at {first}" if first == last else f"from {first} to {last}"
        self.summary = f"recorded them {when} in {self.ledger.place}"
        if (again := replaced["action"].notna()).any():
            self.summary += f", in place of {pluralize(int(again.sum()), 'row')} with the same id and time"
        if changed := int((again & (replaced["action"] != served.action)).sum()):
            warn(
                f"this replaces {pluralize(changed, 'recorded decision')} with others, for the same id and time; "
                "to keep both in future, give each scoring its own time with --at"
            )


def _reasons(version: Predictions, steadied: Steadied, causes: Causes) -> dict[str, Any]:
    """Return the entries' columns that say why a row is held and why it changed."""
    held = {"cooldown": steadied.by_cooldown, "changes": steadied.by_changes, "version": version.held}
    codes = np.select(list(held.values()), list(map(HELD.index, held)), -1)
    return {
        "held": pd.Categorical.from_codes(codes, pd.Index(HELD)),
        "cause": pd.Categorical.from_codes(causes, pd.Index([cause.name for cause in Cause])),
    }


def _previous(scoring: Scoring, last: pd.DataFrame, policy: Policy, served: Predictions) -> Floats:
    """Return each id's action before the row's time: the ledger's, or that of an earlier row of this table."""
    # Where the number of actions has changed, only a yes or a no can be compared: take the nearest action that agrees.
    action, lowest_yes = served.action.astype(np.int16), np.argmax(policy.is_yes(np.arange(policy.levels)))
    nearest = np.where(last["decision"] == 1, np.maximum(action, lowest_yes), np.minimum(action, lowest_yes - 1))
    previous = np.where(last["levels"].isna() | (last["levels"] == policy.levels), last["action"], nearest)
    if scoring.times.min() == scoring.times.max():
        return previous
    ids = pd.factorize(scoring.keys)[0]
    own = latest_before(ids, scoring.times, ids, scoring.times)
    return np.where((own >= 0) & ~(scoring.times[own] < last["time"].to_numpy()), action[own], previous)


def _as_output(previous: pd.Series, policy: Policy) -> pd.Series:
    """Write an action as `band` is written, or as `decision`."""
    if isinstance(policy, BandPolicy) and policy.names:
        return previous.map(dict(enumerate(policy.names))).astype("str")
    return previous.astype("Int64")
