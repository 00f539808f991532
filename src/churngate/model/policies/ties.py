"""The order in which rows with equal scores join a list: as good as random, and the same for any order of a file."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..reading.cells import Indices, id_keys, normalize_name, read_ids
from ..reading.columns import cells_of, has_columns


def tie_keys(frame: pd.DataFrame, id_name: str | None, *targets: str | None) -> NDArray[np.uint64]:
    """Hash each row's id, or with none its cells. No label counts, since the rows that are served have none."""
    if id_name and has_columns(frame, [id_name]):
        cells = id_keys(read_ids(cells_of(frame, id_name))).to_frame()
    else:
        labels = {normalize_name(target) for target in targets if target}
        cells = frame[sorted((name for name in frame if normalize_name(name) not in labels), key=normalize_name)]
    return pd.util.hash_pandas_object(cells, index=False).to_numpy()


def order_by_hash(keys: NDArray[np.uint64]) -> Indices:
    """Return the order of the rows by their hashes, with the rows that share a hash scattered among the others.

    Left together, such rows would join a list in the order of their file, which may be sorted by the label.
    """
    order = np.argsort(keys, kind="stable")
    # Only the rows that repeat a hash are grouped, since grouping takes several times the memory of sorting.
    later = order[1:][np.diff(keys[order]) == 0]
    if not len(later):
        return order
    repeat = pd.Series(later).groupby(keys[later], sort=False).cumcount().to_numpy(np.uint64) + np.uint64(1)
    scattered = keys.copy()
    scattered[later] = pd.util.hash_array(keys[later] + repeat)
    return np.argsort(scattered, kind="stable")


def tie_order(frame: pd.DataFrame, id_name: str | None, *targets: str | None) -> Indices:
    """Return that order for a table that is at hand whole."""
    return order_by_hash(tie_keys(frame, id_name, *targets))
