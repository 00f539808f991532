"""Make a list from a table that is scored in batches. The batches wait on disk, so memory holds a few numbers a row."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import pandas as pd

from churngate.model.policies.lists import ListPolicy, order_by_hash, ranks
from churngate.model.reading.columns import Rows
from churngate.model.scoring import Model
from churngate.progress import warn

_TIE = "\ttie"


def with_link_scores(results: pd.DataFrame, model: Model, rows: Rows, ties: Any) -> pd.DataFrame:
    """Add to a batch's results the working columns that `ranked` needs: a key for ties, and each link's score."""
    scores = {
        _score(at): link.policy.ranking(
            link.scorer.probability(rows) if at else results["probability"].to_numpy(), rows
        )
        for at, link in enumerate(model.links)
    }
    return results.assign(**scores, **{_TIE: ties})


def ranked(batches: Iterable[pd.DataFrame], model: Model) -> Iterator[pd.DataFrame]:
    """Yield the batches again, with the `decision`, `held` and `rank` that the whole table gives each row."""
    with TemporaryDirectory() as scratch:
        files = []
        for number, batch in enumerate(batches):
            files.append(Path(scratch, str(number)))
            batch.reset_index(drop=True).to_feather(files[-1])

        def column(name: str) -> Any:
            return np.concatenate([pd.read_feather(file, columns=[name])[name].to_numpy() for file in files])

        order, listed = order_by_hash(column(_TIE)), None
        for at, link in reversed(list(enumerate(model.links))):
            policy = cast(ListPolicy, link.policy)
            scores = column(_score(at))[order]
            listed = policy.top(scores if listed is None else scores + link.band * listed)
        assert listed is not None
        if (policy.count or 0) > len(order):
            warn(f"the table has {len(order):,} rows, and the list takes {policy.count:,}, so all are on it")
        found = {"decision": listed, "held": listed != policy.top(scores), "rank": ranks(scores, listed)}
        del scores
        for values in found.values():
            values[order] = values.copy()
        done = 0
        for file in files:
            batch = pd.read_feather(file).drop(columns=[_TIE, *map(_score, range(len(model.links)))])
            own, done = slice(done, done + len(batch)), done + len(batch)
            yield batch.assign(**{name: values[own].astype(np.int64) for name, values in found.items()})


def _score(link: int) -> str:
    # No table's id has a name with a tab in it.
    return f"\tscore {link}"
