"""Draw the sample of a table that has more than `max_rows` rows: one pass counts, and a second draws."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.config.groups.training import KINDS
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.roles import ColumnOptions, assign_roles
from churngate.data.sampling import Census, Sampler, largest_factor
from churngate.data.time_column import parse_delay
from churngate.data.whole import WholeTable
from churngate.errors import DataError, shorten
from churngate.model.reading.cells import Dialect, Floats, normalize_name
from churngate.model.reading.columns import Column
from churngate.progress import say
from churngate.tables.scan import Scan
from churngate.tables.values import concat_batches

# Chance alone never draws so many times the rows that were asked for.
_FAR_TOO_MANY = 2


def draw_sample(
    scan: Scan, header: list[str], settings: Settings, champion: Release | None
) -> tuple[pd.DataFrame, Sampler]:
    """Return at most `max_rows` raw rows, in the table's order, and what drew them."""
    sampler, most = _sampler(header, settings, champion), settings.most_rows(len(header))
    census = sum(scan.map(sampler.count, "counting the rows"), Census())
    for note in scan.notes:
        say(f"note: {note}")
    delay = parse_delay(settings.label_delay, sampler.time) if sampler.time else 0.0
    # Uneven chances need weights, which a user's own estimator may not take.
    evenly = not settings.challenger and not {settings.model, *settings.compare} <= set(KINDS)
    sampler = sampler.sized(census, most, delay, evenly=evenly)
    frames, priorities = list[pd.DataFrame](), list[Floats]()
    for frame, priority in scan.map(partial(_drawn, sampler), "drawing a sample"):
        frames.append(frame)
        priorities.append(priority)
        if sum(map(len, priorities)) > _FAR_TOO_MANY * most:
            raise _too_few_ids(sampler)
    factor = largest_factor(priorities, most)
    frames = [frame[priority < factor] for frame, priority in zip(frames, priorities, strict=True)]
    if sum(map(len, frames)) < most / _FAR_TOO_MANY:
        raise _too_few_ids(sampler)
    return concat_batches([frame for frame in frames if len(frame)]), sampler.scaled(factor)


def as_sample(dataset: Dataset, scan: Scan, sampler: Sampler) -> Dataset:
    """Tell a dataset which table it is a sample of, and weigh its rows by their chances."""
    chances = np.minimum(sampler.rate(dataset.frame), 1.0)
    even = sampler.draws(dataset.frame) < sampler.usual if np.ptp(chances) else np.ones(len(chances), dtype=bool)
    whole = WholeTable(scan, scan.rows or 0, round(np.sum(1 / chances)), chances, even)
    if (weights := whole.weights) is not None:
        dataset = replace(dataset, counts=weights if dataset.counts is None else weights * dataset.counts)
    notes = tuple(f"in the sample, {note}" if note[0].isdigit() else note for note in dataset.notes)
    return replace(dataset, whole=whole, notes=notes)


def _sampler(header: list[str], settings: Settings, champion: Release | None) -> Sampler:
    known, flags = champion.contract if champion else None, settings.select(Dialect)
    roles = assign_roles(pd.DataFrame(columns=header), settings.select(ColumnOptions), known)
    names = {role: name for name, role in roles.items()}
    dialect = replace(flags, missing=flags.missing + known.dialect.missing) if known else flags
    sampler = Sampler(names["target"], dialect, names.get("id"))
    cutoff = champion.links[0].provenance.until if champion and champion.links else None
    is_same_time = known and known.time and normalize_name(known.time) == normalize_name(names.get("time", ""))
    if not (known and known.time_kind and is_same_time and cutoff is not None):
        return sampler
    return replace(sampler, time=Column(names["time"], known.time_kind).read_by(known.dialect), cutoff=cutoff)


def _drawn(sampler: Sampler, frame: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
    priority = sampler.draws(frame) / sampler.rate(frame)
    # Stacking lets go of the types that a batch keeps for its other rows.
    return concat_batches([frame[priority < 1]]), priority[priority < 1]


def _too_few_ids(sampler: Sampler) -> DataError:
    return DataError(
        f'the table is sampled by id, but a few values of "{shorten(sampler.id or "")}" have most of its rows',
        "name a column that tells customers or cases apart with --id, or raise --max-rows",
    )
