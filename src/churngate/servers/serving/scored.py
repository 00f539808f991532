"""From scored requests to the ledger's entries. Many requests are joined first, since each step has a fixed cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd

from churngate.data.inference import infer_column
from churngate.data.splitting.keys import keys_of_ids
from churngate.ledger import Layout, entries_of
from churngate.ledger.control import ControlGroup, Draw
from churngate.ledger.entries import as_stored, as_written, cleaned_columns
from churngate.ledger.stamps import MISSING_IDS, Stamper
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Categories, Dialect, Floats, canonical_text, normalize_name, read_ids
from churngate.model.reading.columns import Column, Given, Rows, cells_of, names_of, parse_column, read_rows
from churngate.model.reading.dates import today
from churngate.model.scoring import Model
from churngate.servers.serving.follower import Loaded

# A caller's date from so far ahead is a placeholder, and would stay the ledger's newest for good.
_MOST_DAYS_AHEAD = 3650
_LARGEST_TIME = 2.0**63
# Roughly what a request keeps in memory, besides its text.
_BYTES_A_COLUMN, _BYTES_A_CELL = 500, 80


@dataclass(frozen=True, repr=False)
class Scored:
    """One request: its raw rows, what the version read of them and decided, the `draw` that is served, and when.

    `size` is about how many bytes it takes.
    """

    loaded: Loaded
    frame: pd.DataFrame
    rows: Rows
    predictions: Predictions
    draw: Draw
    at: float
    size: int

    @classmethod
    def of(cls, loaded: Loaded, frame: pd.DataFrame, body_bytes: int) -> Self:
        """Score a request, and keep its cells as they were read."""
        if isinstance(predictor := loaded.predictor, Model):
            rows = predictor.read(frame)
            predictions = predictor.score_rows(rows)
        else:
            predictions = predictor.score(frame)
            rows = read_rows(frame, predictor.for_table(frame, Dialect()).columns)
        draw = Draw.of_nobody(predictions, is_offer=predictor.policy.cost is not None)
        size = body_bytes + frame.shape[1] * (_BYTES_A_COLUMN + _BYTES_A_CELL * len(frame))
        return cls(loaded, frame, rows, predictions, draw, today(), size)

    def drawn(self, group: ControlGroup, stamper: Stamper) -> Self:
        """Return it with a control group drawn from its yeses. A row with no id cannot be followed up, so is not."""
        if not self.predictions.decision.any():
            return replace(self, draw=Draw.of_nobody(self.predictions, is_offer=True))
        texts = _texts([self], [stamper.id, *filter(None, [stamper.time])])
        ids = read_ids(cells_of(texts, stamper.id))
        # By the day and not the moment, or whoever is left alone would get the offer at their next request.
        times, dated = _times(texts, stamper, np.full(len(ids), np.floor(self.at)))
        times = np.where(ids.isin(MISSING_IDS), np.nan, as_stored(times) if dated else times)
        draw = group.draw(self.loaded.predictor.policy, self.predictions, self.rows, keys_of_ids(ids), times)
        return replace(self, draw=draw)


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
    texts = _texts(requests, [stamper.id, *filter(None, [stamper.time]), *names_of(cleaned_columns(rows))])
    ids, rows = read_ids(cells_of(texts, stamper.id)), as_written(rows, texts)
    answered = np.repeat([one.at for one in requests], sizes)
    times, dated = _times(texts, stamper, answered)
    entries = entries_of(
        ids.mask(ids.isin(MISSING_IDS)), times, loaded.version.number, predictions, rows, unheld=unheld
    )
    draws = [one.draw.columns() for one in requests]
    entries = entries.assign(**{name: np.concatenate([draw[name] for draw in draws]) for name in draws[0]})
    # Workers write at different moments, and of two answers for one id and time the later must stand.
    return entries.assign(recorded=answered), Layout(stamper.id, stamper.time, dated)


def _times(texts: pd.DataFrame, stamper: Stamper, now: Floats) -> tuple[Floats, bool]:
    """Return each row's time, and whether they are dates. The present stands in for a date, but not for a number."""
    if not stamper.time or ((cells := cells_of(texts, stamper.time)) == "").all():
        return (np.full(len(now), np.nan), False) if stamper.time_kind == "number" else (now, True)
    column = Column(stamper.time, stamper.time_kind or "date").read_by(stamper.dialect)
    if stamper.time_kind != "date" and (found := infer_column(stamper.time, cells, stamper.dialect)).kind == "number":
        column = found
    times = parse_column(cells, column)[0]
    if column.kind == "number":
        return np.where(np.abs(times) < _LARGEST_TIME, times, np.nan), False
    return np.where(times <= now + _MOST_DAYS_AHEAD, times, now), True


def _texts(requests: Sequence[Scored], names: list[str]) -> pd.DataFrame:
    """Return some raw columns of all the requests as text, which is empty where a request does not have one."""
    texts: dict[str, list[str]] = {normalize_name(name): [] for name in names}
    normalized = cache(normalize_name)
    for frame in (one.frame for one in requests):
        columns = dict(zip(map(normalized, frame.columns.tolist()), frame.to_numpy(object).T, strict=True))
        for name, own in texts.items():
            cells = columns[name].tolist() if name in columns else [""] * len(frame)
            own += [_storable(cell if isinstance(cell, str) else canonical_text(cell)) for cell in cells]
    return pd.DataFrame(texts, dtype="str")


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
