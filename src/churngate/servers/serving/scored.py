"""From scored requests to the ledger's entries. Many requests are joined first, since each step has a fixed cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from churngate.data.inference import infer_column
from churngate.ledger import Layout, entries_of
from churngate.ledger.stamps import MISSING_IDS, Stamper
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Categories, Dialect, Floats, canonical_text, normalize_name, read_ids
from churngate.model.reading.columns import Column, Given, Rows, parse_column, read_rows
from churngate.model.reading.dates import today
from churngate.model.scoring import Model
from churngate.servers.serving.follower import Loaded

# A caller's date from so far ahead is a placeholder, and would stay the ledger's newest for good.
_MOST_DAYS_AHEAD = 3650
_LARGEST_TIME = 2.0**63


@dataclass(frozen=True, repr=False)
class Scored:
    """One request: its raw rows, what the version read of them and answered, and when."""

    loaded: Loaded
    frame: pd.DataFrame
    rows: Rows
    predictions: Predictions
    at: float

    @classmethod
    def of(cls, loaded: Loaded, frame: pd.DataFrame) -> Self:
        """Score a request, and keep its cells as they were read."""
        if isinstance(predictor := loaded.predictor, Model):
            rows = predictor.read(frame)
            return cls(loaded, frame, rows, predictor.score_rows(rows), today())
        predictions = predictor.score(frame)
        return cls(loaded, frame, read_rows(frame, predictor.for_table(frame, Dialect()).columns), predictions, today())


def entries_for(requests: Sequence[Scored], stamper: Stamper) -> tuple[pd.DataFrame, Layout]:
    """Return the entries of requests that one version read by the same columns. Some times may be NaN."""
    loaded, sizes = requests[0].loaded, [len(one.rows) for one in requests]
    rows = Rows(
        {name: _joined([one.rows.values[name] for one in requests]) for name in requests[0].rows.values}, sum(sizes)
    )
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(one.predictions, name) for one in requests])
        for name in ("probability", "decision", "held", "calibrated", "raw", "action")
    }
    predictions = Predictions(**arrays, levels=requests[0].predictions.levels)
    unheld = loaded.predictor.policy.decide(predictions.calibrated, rows) if predictions.held.any() else None
    ids = read_ids(_texts(requests, stamper.id))
    times, dated = _times(requests, stamper, np.repeat([one.at for one in requests], sizes))
    entries = entries_of(
        ids.mask(ids.isin(MISSING_IDS)), times, loaded.version.number, predictions, rows, unheld=unheld
    )
    return entries, Layout(stamper.id, stamper.time, dated)


def _times(requests: Sequence[Scored], stamper: Stamper, now: Floats) -> tuple[Floats, bool]:
    """Return each row's time, and whether they are dates. The present stands in for a date, but not for a number."""
    if not stamper.time or ((cells := _texts(requests, stamper.time)) == "").all():
        return now, True
    column = infer_column(stamper.time, cells, stamper.dialect)
    if column.kind == "number":
        times = parse_column(cells, column)[0]
        return np.where(np.abs(times) < _LARGEST_TIME, times, np.nan), False
    times = parse_column(cells, Column(stamper.time, "date").read_by(stamper.dialect))[0]
    return np.where(times <= now + _MOST_DAYS_AHEAD, times, now), True


def _texts(requests: Sequence[Scored], name: str) -> pd.Series:
    """Return a raw column of all the requests as text, which is empty where a request does not have it."""
    wanted, texts = normalize_name(name), []
    for frame in (one.frame for one in requests):
        labels = frame.columns.tolist()
        found = [name] if name in labels else [label for label in labels if normalize_name(label) == wanted]
        cells = frame[found[0]].tolist() if found else [""] * len(frame)
        texts += [_storable(cell if isinstance(cell, str) else canonical_text(cell)) for cell in cells]
    return pd.Series(texts, dtype="str")


def _joined(parts: list[Any]) -> Any:
    """Return one column of `Rows` from that of each request."""
    if isinstance(parts[0], Given):
        cells = pd.concat([part.cells for part in parts], ignore_index=True)
        return Given(cells, _joined([part.read for part in parts]))
    if not isinstance(parts[0], Categories):
        return np.concatenate(parts)
    names: dict[str, int] = {}
    codes = []
    for part in parts:
        own = [names.setdefault(_storable(name), len(names)) for name in part.names]
        codes += [own[code] if code >= 0 else -1 for code in part.codes.tolist()]
    return Categories(np.array(codes, dtype=np.int32), list(names))


def _storable(text: str) -> str:
    """JSON can hold half of a character, which Parquet cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
