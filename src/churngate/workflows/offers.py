"""The offers that a ledger has on record for the rows of a labelled table."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from churngate.auditing.offers import by_cells, nearest_in_time
from churngate.auditing.versions import may_have_learnt
from churngate.config import Settings
from churngate.data.release import Release
from churngate.data.splitting.keys import Keys, keys_of_rows
from churngate.data.time_column import parse_delay
from churngate.data.treatment import Treatment
from churngate.errors import SettingsError, StoredModelError
from churngate.ledger import Layout, Ledger
from churngate.ledger.entries import as_scored
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.model.reading.columns import (
    Rows,
    cells_of,
    has_columns,
    names_of,
    parse_column,
    read_rows,
    time_column_in,
)
from churngate.pipeline.treatment import Cases, Offers, treatment_of
from churngate.tracking.client import connect
from churngate.tracking.loading import load_version
from churngate.tracking.registry import Registry

_COLUMNS = ["key", "time", "version", "decision", "chance", "control"]


class RecordedOffers:
    """Looks up the offers to a table's rows. The registry is opened only where the ledger has some."""

    def __init__(self, settings: Settings) -> None:
        self._name, self._ledger = settings.model_name, Ledger.of(settings)
        self._releases: dict[int, Release | None] = {}

    def __call__(self, cases: Cases) -> Offers | None:
        if not cases.contract.id or (layout := self._ledger.layout()) is None or self._scorings.empty:
            return None
        if (keys := cases.keys) is None:
            return None
        times = cases.rows.numbers(cases.time) if cases.time and cases.time.kind == layout.kind else None
        if times is None:
            scorings, places = self._by_cells(cases, keys, layout)
        else:
            scorings, rows = self._scorings, pd.DataFrame({"key": keys, "time": times})
            places = nearest_in_time(rows, scorings, cases.delay, dated=layout.dated)
        found = scorings.iloc[places]
        is_offered = (places >= 0) & (found["chance"] > 0).to_numpy()
        earliest = np.fmin(found["time"].to_numpy(), np.nan if times is None else times)
        for number in np.unique(found["version"][is_offered]).tolist():
            at = np.flatnonzero(is_offered & (found["version"] == number).to_numpy())
            is_offered[at] = ~self._was_known(number, cases.frame.iloc[at], keys[at], earliest[at])
        if not is_offered.any():
            return None
        treated, control = (is_offered & found[name].to_numpy() for name in ("decision", "control"))
        return Offers(treated, np.where(is_offered, found["chance"], 0.0), control)

    @cached_property
    def _scorings(self) -> pd.DataFrame:
        """Every scoring of the ids that ever had a chance of an offer."""
        entries = self._ledger.read(_COLUMNS)
        return entries[entries["key"].isin(entries["key"][entries["chance"] > 0])].reset_index(drop=True)

    def _by_cells(self, cases: Cases, keys: Keys, layout: Layout) -> tuple[pd.DataFrame, Indices]:
        scorings = self._ledger.read([*_COLUMNS, "id"], cells=True, keys=self._scorings["key"].unique())
        scored = as_scored(scorings, layout)
        columns = [column for column in cases.features if has_columns(scored, [column.name])]
        ours = pd.DataFrame({"key": keys, "cells": keys_of_rows(cases.rows, columns)})
        theirs = scorings[["key"]].assign(cells=keys_of_rows(read_rows(scored, columns), columns))
        return scorings[_COLUMNS], by_cells(ours, theirs)

    def _was_known(self, number: int, frame: pd.DataFrame, keys: Keys, times: Floats) -> Flags:
        """Mark the rows whose outcomes a version had already, so that its offers cannot have changed them."""
        if number not in self._releases:
            registry = Registry(connect(create=False), self._name)
            try:
                self._releases[number] = load_version(registry.client, registry.version(number))
            except (StoredModelError, SettingsError):
                self._releases[number] = None
        release = self._releases[number]
        if not (release and has_columns(frame, names_of(release.predictor.columns))):
            return np.zeros(len(keys), dtype=bool)
        # An audit leaves out all that may be known. Here that would have a model learn from treated rows.
        return may_have_learnt(release, frame, keys, times, few=0.5)


def treatment_for(frame: pd.DataFrame, release: Release, settings: Settings) -> Treatment | None:
    """Return who was treated among some fresh rows, which a trained version can read."""
    model = release.trained_model
    assert model is not None
    contract = replace(model.contract, treated=settings.treated or model.contract.treated)
    if settings.treated:
        cells_of(frame, settings.treated, "check --treated")
    rows = model.read(frame)
    if time := time_column_in(frame, contract):
        rows = Rows({**rows.values, time: parse_column(cells_of(frame, time.name), time)[0]}, len(rows))
    delay = parse_delay(settings.label_delay, time) if time else 0.0
    cases = Cases(frame, contract, rows, model.scorer.columns, time, delay, model)
    return treatment_of(cases, RecordedOffers(settings)(cases))
