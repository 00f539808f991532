"""Score a table with a registered version, a batch at a time. This needs no flow, and so no Prefect."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from churngate.config import Reading, Settings
from churngate.core.data.dataset import dialect_of
from churngate.core.monitoring.drift import Profile
from churngate.core.splitting.population import Adopted
from churngate.model.cells import Dialect, normalize_name, read_ids
from churngate.model.columns import Column, find
from churngate.model.scoring import Model
from churngate.tables import NoHeaderError, Table, read_batches, read_table, write_table
from churngate.tracking.client import connect
from churngate.tracking.loading import Loaded, load_version
from churngate.tracking.registry import Registry

T = TypeVar("T")

log = logging.getLogger("churngate")


@dataclass(frozen=True, repr=False)
class Predictor:
    """All that scoring a batch needs, here or on a worker."""

    model: Model | Adopted
    profile: Profile | None
    dialect: Dialect
    id: str | None

    @classmethod
    def of(cls, loaded: Loaded, settings: Settings) -> "Predictor":
        """Bind a version to the way in which today's table is written."""
        id_name = settings.id or (loaded.own.contract.id if loaded.own else None)
        return cls(loaded.model, loaded.profile, dialect_of(settings), id_name)

    def score(self, frame: pd.DataFrame, *, inspect: bool = False) -> tuple[pd.DataFrame, list[str]]:
        """Return the id, where there is one, and the results; and, on request, what looks wrong with the rows."""
        notes: list[str] = []
        if isinstance(self.model, Model):
            rows = self.model.read(frame, self.dialect)
            results = pd.DataFrame(self.model.score(rows), index=frame.index)
            notes += self.profile.oddities(rows) if inspect and self.profile else ()
        else:
            scores = self.model.scores(frame, self.dialect)
            decision = (scores >= (self.model.threshold or 0.5)).astype(np.int64)
            results = pd.DataFrame({"probability": scores, "decision": decision}, index=frame.index)
        if self.id and normalize_name(self.id) in map(normalize_name, frame):
            cells = frame[find(frame, [self.id])[0]]
            name = f"{self.id}_id" if normalize_name(self.id) in results else self.id
            results.insert(0, name, cells if cells.dtype.kind in "iu" else read_ids(cells))
        elif self.id and inspect:
            notes.append(f'the id column "{self.id}" is not in the table, so the results have none')
        return results, notes


def load_served(settings: Settings, version: int | None = None) -> Loaded:
    """Load a version by number, or else the champion."""
    registry = Registry(connect(create=False), settings.model_name)
    return load_version(registry.client, registry.served(version))


def read_for(
    model: Model | None, source: str | pd.DataFrame, settings: Settings, columns: Sequence[Column] = ()
) -> pd.DataFrame:
    """Read a whole table for a model, or for the settings' target and these columns."""
    table = _with_header(model, settings, columns, partial(read_table, source))
    for note in table.notes:
        log.info("note: %s", note)
    return table.frame


def _with_header(
    model: Model | None,
    settings: Settings,
    columns: Sequence[Column],
    read: Callable[[Reading, list[str]], T],
) -> T:
    """Read a table. One with no header is given the names that the model's own table was given."""
    expected = [
        *filter(None, [settings.target]),
        *(column.name for column in (model.columns if model else columns)),
    ]
    try:
        return read(settings, expected)
    except NoHeaderError:
        if not (model and model.contract.header):
            raise
    log.info("note: the file has no header, so it gets the column names that the model was trained with")
    return read(settings.model_copy(update={"columns": model.contract.header}), expected)


def scored_batches(loaded: Loaded, source: str | pd.DataFrame, settings: Settings) -> Iterator[pd.DataFrame]:
    """Yield the results of each batch, in order."""
    predictor, done, spoke = Predictor.of(loaded, settings), 0, time.monotonic()

    def opened(reading: Reading, expected: list[str]) -> Iterator[Table]:
        batches = read_batches(source, reading, expected)
        return chain([next(batches)], batches)

    for table in _with_header(loaded.own, settings, (), opened):
        results, notes = predictor.score(table.frame, inspect=not done)
        for note in table.notes:
            log.info("note: %s", note)
        for note in notes:
            log.warning("warning: %s", note)
        done += len(results)
        if time.monotonic() - spoke > 5:
            log.info("scored %s rows so far", f"{done:,}")
            spoke = time.monotonic()
        yield results


def predict_to_file(loaded: Loaded, settings: Settings, output: Path) -> int:
    """Score the settings' table into a file, and return the number of rows."""
    data = settings.require("data")
    return write_table(scored_batches(loaded, data, settings), output, inputs=[data])
