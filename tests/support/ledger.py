"""Fill a ledger with no model."""

import numpy as np
import pandas as pd

from churngate.data.splitting.keys import keys_of_ids
from churngate.ledger import Layout, entries_of
from churngate.model.policies.kinds import DEFAULT_POLICY
from churngate.model.predictor import Predictions


def entries(ids, times, probabilities, version=1, **cells):
    """Entries that are decided at 0.5."""
    predictions = Predictions.of(DEFAULT_POLICY, np.broadcast_to(np.asarray(probabilities, float), len(ids)))
    made = entries_of(pd.Series(ids), np.asarray(times, float) + np.zeros(len(ids)), version, predictions)
    return made.assign(**{f"cell_{name}": values for name, values in cells.items()})


def record(ledger, *arguments, layout=None, **options):
    with ledger.recording(layout or Layout()) as recording:
        recording.add(entries(*arguments, **options))


def keys(*ids):
    return keys_of_ids(pd.Series(ids, dtype="str"))
