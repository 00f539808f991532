"""The columns that a table's reader has no use for. They keep their names and places, but not their cells."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from churngate.model.reading.typed import with_originals_of
from churngate.model.tabular.names import is_blank
from churngate.model.tabular.stray_rows import watched_places

# Given a table's column names, returns those that are needed.
InUse: TypeAlias = Callable[[Sequence[str]], Collection[str]]


def to_read(names: Sequence[str], in_use: InUse | None) -> set[str]:
    """Return the columns in use, and the few whose blank cells show a row to be a note or a total."""
    # An empty column with no name is dropped later, which moves the others.
    if in_use is None or any(map(_is_unnamed, names)):
        return set(names)
    return {*in_use(names), *(names[at] for at in watched_places(len(names)))}


def without_unused(frame: pd.DataFrame, in_use: InUse | None) -> pd.DataFrame:
    """Return the rows with 1 for each unused cell, or NaN where it is blank. The first column, a label, stays."""
    if in_use is None:
        return frame
    names = list(frame)
    first = next((at for at, name in enumerate(names) if not _is_unnamed(name)), len(names))
    if len(kept := {*in_use(names), *names[: first + 1]}) == len(names):
        return frame
    columns = {
        name: cells if name in kept else np.where(is_blank(cells), np.float32("nan"), np.float32(1))
        for name, cells in frame.items()
    }
    return with_originals_of(pd.DataFrame(columns, frame.index, copy=False), frame, kept)


def _is_unnamed(name: str) -> bool:
    return name.startswith("unnamed_")
