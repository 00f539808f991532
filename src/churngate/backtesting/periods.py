"""Cut a dated table into the rows of a first model, and the periods that follow."""

import numpy as np

from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import row_keys
from churngate.data.splitting.splits import divide
from churngate.data.splitting.timeline import period_starts
from churngate.errors import DataError, SettingsError, shorten
from churngate.model.reading.cells import Floats

# The share of the rows that a first model learns from. The later ones are for a label delay that is long for the table.
_FIRST_SHARES = (0.3, 0.4, 0.5, 0.6)
# The least share of those rows that a label delay must leave to the first model's rehearsal.
_REHEARSAL_SHARE = 0.2
_FEWEST_ROWS = 20


def starts_of(table: Dataset, periods: int) -> Floats:
    """Return the time at which each period begins. Equal times stay together, so there may be fewer than asked for."""
    assert table.time is not None
    if periods < 2:
        raise SettingsError("a backtest needs at least two periods, since the first model serves the first")
    times = table.rows.numbers(table.time)
    share = _share_before_labels_arrive(table, times) if table.label_delay else _FIRST_SHARES[0]
    starts = period_starts(times, periods, share)
    if table.label_delay and (share == 1 or len(starts) < 2):
        raise DataError(
            "the table is too short for its --label-delay: no two periods are left once a first model has its labels",
            "a backtest needs labelled rows that span about three times the delay: add older ones",
        )
    if (most := int(len(times) * (1 - share)) // _FEWEST_ROWS) < periods:
        hint = f"--periods can be at most {most:,}" if most > 1 else "add rows"
        raise DataError(f"too few rows: {len(times):,} cannot fill {periods:,} periods", hint)
    if len(starts) < 2:
        raise DataError(
            f'the time column "{shorten(table.time.name)}" has too few different times to make two periods of',
            "a backtest needs at least four, spread over the rows",
        )
    return starts


def _share_before_labels_arrive(table: Dataset, times: Floats) -> float:
    """Return the share of the rows that have gone by when the first model's labels are all known."""
    for share in _FIRST_SHARES:
        last = np.quantile(times, share, method="lower")
        if _can_be_rehearsed(table.take(np.flatnonzero(times <= last))):
            # A retrain takes its table's newest time for today, so it waits for a row that is late enough.
            today = times[times - table.label_delay >= last].min(initial=np.inf)
            return float(np.mean(times <= today))
    return 1.0


def _can_be_rehearsed(rows: Dataset) -> bool:
    try:
        return len(divide(rows, row_keys(rows), None, refit=False).train) >= _REHEARSAL_SHARE * len(rows.labels)
    except DataError:
        return False
