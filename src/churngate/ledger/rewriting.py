"""Take entries out of a ledger, and merge its small files. Whoever calls these holds the lock.

A new file is published before the old one is removed. A kill in between leaves entries twice: readers take one,
and the next writer removes the other.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from churngate.ledger.entries import Layout, from_arrow
from churngate.ledger.files import UNFINISHED, Draft, File, Folder, layout_of
from churngate.model.reading.cells import Flags, Indices

# What makes two entries the same, and what says which of them stands.
IDENTITY, STAMPED = ["key", "time"], ["key", "time", "source", "recorded"]
_SMALL_BYTES, _MOST_SMALL_FILES = 2_000_000, 32


def standing_last(entries: pd.DataFrame) -> Indices:
    """Order entries so that the one that stands comes last: a table's after a server's, and else the later."""
    return np.lexsort((entries["recorded"].to_numpy(), (entries["source"] == "predict").to_numpy()))


def are_replaced(entries: pd.DataFrame) -> Flags:
    """Tell which entries give way to another for the same id and time."""
    order = standing_last(entries)
    replaced = np.empty(len(entries), dtype=bool)
    replaced[order] = entries[IDENTITY].iloc[order].duplicated(keep="last")
    return replaced


def remove_entries(folder: Folder, file: File, gone: Flags) -> None:
    """Put a file without some of its entries in its place."""
    if not gone.any():
        return
    if gone.all():
        folder.remove(file.name)
        return
    with folder.opened(file) as parquet, Draft(folder, layout_of(parquet), file.source) as draft:
        done = 0
        for batch in parquet.iter_batches(250_000):
            draft.add(pa.table(batch).filter(~gone[done : done + len(batch)]))
            done += len(batch)
        assert draft.file
        folder.put(mark := UNFINISHED + draft.file.name)
        draft.publish()
    folder.remove(file.name)
    folder.remove(mark)


def remove_where(folder: Folder, files: list[File], chosen: Callable[[pd.DataFrame], Flags]) -> int:
    """Remove the entries that are chosen by their `STAMPED` columns, and return how many."""
    count = 0
    for file in files:
        gone = chosen(from_arrow(folder.read(file, STAMPED)))
        remove_entries(folder, file, gone)
        count += int(gone.sum())
    return count


def remove_replaced(folder: Folder, new: File) -> None:
    """Where a new file and another have the same id and time, remove the entry that does not stand."""
    if not (others := [file for file in folder.files() if file.overlaps(new) and file.name != new.name]):
        return
    own = from_arrow(folder.read(new, STAMPED))
    own_gone = np.zeros(len(own), dtype=bool)

    def replaced(entries: pd.DataFrame) -> Flags:
        same_time = entries["time"].isin(own["time"].unique()).to_numpy()
        gone = np.zeros(len(entries), dtype=bool)
        if count := int(same_time.sum()):
            both = are_replaced(pd.concat([entries[same_time], own]))
            gone[same_time] = both[:count]
            own_gone[both[count:]] = True
        return gone

    remove_where(folder, others, replaced)
    remove_entries(folder, new, own_gone)


def files_to_merge(files: list[File]) -> list[File]:
    """Return a server's oldest small files, once there are enough of them to slow reading.

    They are merged in the server's memory, so no more are taken than make one file that is not small.
    """
    small = [file for file in reversed(files) if file.source == "serve" and file.size < _SMALL_BYTES]
    if len(small) < _MOST_SMALL_FILES:
        return []
    return small[: int(np.searchsorted(np.cumsum([file.size for file in small]), _SMALL_BYTES)) + 1]


def merge(folder: Folder, files: list[File]) -> None:
    """Put one file in the place of all that have the same columns."""
    groups: dict[tuple[Layout, str], dict[str, pa.Table]] = {}
    for file in files:
        with folder.opened(file) as parquet:
            groups.setdefault((layout_of(parquet), str(parquet.schema_arrow)), {})[file.name] = parquet.read()
    for (layout, _), tables in groups.items():
        table = pa.concat_tables(tables.values()).sort_by("recorded")
        with Draft(folder, layout, files[0].source) as draft:
            draft.add(table.filter(~are_replaced(from_arrow(table.select(STAMPED)))))
            merged = draft.publish()
        for name in tables:
            folder.remove(name)
        if merged:
            remove_replaced(folder, merged)
