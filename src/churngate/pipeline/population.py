"""Find the population: the rows that the user names, or else the table's own that wait for a label."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.batch_reader import BatchReader
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.row_marks import weightless
from churngate.data.splitting.population import as_population, population_digest, population_weights, waiting_rows
from churngate.data.splitting.splits import SMALLEST_POPULATION, Part, Splits
from churngate.errors import ChurngateError, DataError
from churngate.model.reading.columns import names_of
from churngate.pipeline.large_population import LargePopulation, StoredRows
from churngate.pipeline.reading import TableSource, batches_of, read_frame
from churngate.progress import counted, say
from churngate.tables import Table, TooManyRowsError, describe_source
from churngate.tables.values import concat_batches


def named_population(
    source: TableSource, dataset: Dataset, settings: Settings, champion: Release | None
) -> tuple[Part, str]:
    """Return the rows to be scored, and their digest."""
    names = names_of(dataset.scored_columns)
    try:
        try:
            rows = as_population(read_frame(source, settings, champion, names, settings.most_rows), dataset)
        except TooManyRowsError:
            assert not isinstance(source, Table)
        else:
            return rows, population_digest(rows, dataset)
        # Outside the handler, whose traceback would keep the rows that were read.
        stored = StoredRows(_with_weight(batches_of(source, settings, champion, names), dataset))
        if not len(stored):
            raise weightless(dataset.contract.weight or "")
        return (large := LargePopulation.read(stored, dataset)), large.digest
    except ChurngateError as error:
        what = f"the rows to be scored, {describe_source(source)}, cannot be read"
        raise type(error)(f"{what}: {error.message}", error.hint) from error


def _with_weight(batches: Iterator[Table], dataset: Dataset) -> Iterator[pd.DataFrame]:
    """Yield each batch without the rows that have a weight of 0."""
    for table in counted(batches, "reading the population", lambda table: len(table.frame)):
        for note in table.notes:
            say(f"note: {note}")
        weights = population_weights(table.frame, dataset)
        yield table.frame if weights is None else table.frame[weights > 0]


def with_waiting_rows(splits: Splits, dataset: Dataset, settings: Settings, notes: list[str]) -> Splits:
    """Make the rows that have no label yet the population, if there are enough."""
    since = None if splits.gate.times is None else float(splits.gate.times.min())
    waiting: pd.DataFrame | StoredRows
    if (whole := dataset.whole) and whole.rows - whole.labelled >= SMALLEST_POPULATION:
        # No other column says whether a row waits.
        reader = replace(BatchReader.of(dataset), columns=(dataset.time,) if dataset.time else ())
        waiting = StoredRows(whole.scan.map(partial(_waiting_in, reader, since), "finding rows with no label"))
    else:
        waiting = waiting_rows(dataset, since)
    if len(waiting) < SMALLEST_POPULATION:
        return splits
    if isinstance(waiting, StoredRows) and len(waiting) <= settings.most_rows(dataset.table.shape[1]):
        waiting = waiting.take(np.arange(len(waiting)))
    try:
        rows = (
            LargePopulation.read(waiting, dataset)
            if isinstance(waiting, StoredRows)
            else as_population(waiting, dataset)
        )
    except DataError as error:
        notes.append(f"the rows with no label do not serve as the population: {error.message}")
        return splits
    what = "churn is counted" if dataset.champion else "the list is sized"
    notes.append(f"{what} on the {len(waiting):,} rows that have no label yet")
    return replace(splits, population=rows, population_is_past=dataset.label_delay > 0)


def _waiting_in(reader: BatchReader, since: float | None, batch: pd.DataFrame) -> pd.DataFrame:
    # Stacking lets go of the types that a batch keeps for its other rows.
    return concat_batches([waiting_rows(reader(batch), since)])
