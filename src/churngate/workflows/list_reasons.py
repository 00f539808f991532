"""The reasons of the rows that a list holds. Which those are is known only once the whole table has been scored."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from churngate.explaining.reasons import Explainer, deciding_links
from churngate.model.policies.policy import Actions
from churngate.model.reading.cells import Indices
from churngate.model.reading.columns import Rows, find, names_of
from churngate.model.scoring import Model
from churngate.workflows.ranking import whole_table

_SOURCE = "source"


def kept_for_reasons(frame: pd.DataFrame, model: Model) -> dict[str, Any]:
    """Return a working column whose first cell holds a batch's raw rows. Only a pickle keeps every cell's type."""
    cells = np.full(len(frame), b"", dtype=object)
    cells[:1] = [pickle.dumps(frame[find(frame, names_of(model.columns))])]
    return {_SOURCE: cells}


def with_held_reasons(
    batches: Iterable[pd.DataFrame], model: Model, explainer: Explainer, count: int
) -> Iterator[pd.DataFrame]:
    """Yield the batches again, with an ancestor's reasons for each held row."""
    with whole_table(batches) as table:

        def own_actions(place: int, at: Indices) -> Actions:
            policy, probability = model.links[place].policy, table.column(f"{place}")
            amounts = {column: table.column(f"{place} {column.name}") for column in policy.columns}
            return policy.decide(probability, Rows(amounts, len(probability)))[at]

        places = table.in_file_order(deciding_links(model.decide_whole(table.column), len(model.links), own_actions))
        for batch, source in table.taking_out(_SOURCE):
            own, places = np.split(places, [len(batch)])
            if len(held := np.flatnonzero(own)):
                reasons = explainer.reasons_by(own[held], pickle.loads(source.iloc[0]).iloc[held], count)
                batch.loc[held, list(reasons)] = reasons.set_axis(held)
            yield batch
