"""Gather the frames that a reader yields into batches."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from . import limits

# Readers yield frames of a bounded size in bytes, so this bounds a batch's memory when rows are very long.
MAX_FRAMES_PER_BATCH = 32


def rebatch(
    frames: Iterable[pd.DataFrame], concat: Callable[[list[pd.DataFrame]], pd.DataFrame] = pd.concat
) -> Iterator[pd.DataFrame]:
    """Join frames until they make about a batch, whatever the source reads at a time. No batch is empty."""
    waiting: list[pd.DataFrame] = []
    rows = 0
    for frame in (frame for frame in frames if not frame.empty):
        waiting.append(frame)
        rows += len(frame)
        if 4 * rows >= 3 * limits.batch_rows(frame.shape[1]) or len(waiting) == MAX_FRAMES_PER_BATCH:
            yield concat(waiting)
            waiting, rows = [], 0
    if waiting:
        yield concat(waiting)
