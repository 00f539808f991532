"""From the body of a request to the body of its answer."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from churngate.config.groups.scores import MOST_REASONS
from churngate.errors import DataError, shorten
from churngate.model.foreign import Foreign
from churngate.model.predictor import Predictor
from churngate.model.reading.columns import names_of
from churngate.model.requests import decode_json, read_csv, read_decoded
from churngate.model.scoring import Model
from churngate.servers.serving.caller import CallerGoneError
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.recorder import Recorder
from churngate.servers.serving.scored import Scored
from churngate.tables.values import typed_frame

CSV, JSON = "text/csv", "application/json"
_COUNTS = frozenset(map(str, range(MOST_REASONS + 1)))
# An answer may be as large as the greater of these. A row of it has a probability, a decision and `held` at the least.
_MOST_BYTES, _TIMES_THE_REQUEST, _LEAST_BYTES_A_ROW = 128_000_000, 8, 48
# Writing JSON holds Python's lock throughout, and takes many times the memory of its text.
_PART_ROWS = 2000


class AnswerTooLargeError(DataError):
    """A request is within its limit, but its answer would take too much memory."""


@dataclass(frozen=True, repr=False)
class Answer:
    """The body to send, and what to record once it has been sent."""

    content: bytearray
    scored: Scored | None


def answer(
    loaded: Loaded,
    body: bytes,
    media_type: str,
    recorder: Recorder | None = None,
    reasons: int = 0,
    max_request_bytes: int = 0,
    is_wanted: Callable[[], bool] = lambda: True,
) -> Answer:
    """Score a request's rows, and write them as MLflow's server would, with the version.

    Each row gets so many `reasons`, unless the body's `params` ask for another number. Between its steps, this raises
    `CallerGoneError` unless the answer still `is_wanted`.
    """
    most_bytes = max(_MOST_BYTES, _TIMES_THE_REQUEST * max_request_bytes)

    def check(expected_bytes: float) -> None:
        if not is_wanted():
            raise CallerGoneError
        if expected_bytes > most_bytes:
            raise AnswerTooLargeError(f"the answer would be over {most_bytes / 1e6:g} MB; send fewer rows at a time")

    content, scored, done = bytearray(b'{"predictions": ['), None, 0
    try:
        frame, params = _read(loaded.predictor, body, media_type)
        reasons = count_of_reasons(params.get("reasons", reasons))
        check(_LEAST_BYTES_A_ROW * len(frame))
        if len(frame):
            parts, scored = _results(loaded, frame, len(body), recorder, reasons)
            for part in parts:
                content += b", " if done else b""
                content += json.dumps(_records(part), allow_nan=False)[1:-1].encode()
                done += len(part)
                check(len(content) * len(frame) / done)
    except UnicodeError:
        raise DataError("the request is not valid UTF-8") from None
    content += f'], "version": {loaded.version.number}}}'.encode()
    return Answer(content, scored)


def _results(
    loaded: Loaded, frame: pd.DataFrame, body_bytes: int, recorder: Recorder | None, reasons: int
) -> tuple[Iterator[pd.DataFrame], Scored | None]:
    """Return the results in parts, whose reasons are found only as each is taken; and what to record."""
    if not (recorder or reasons):
        return _parts(loaded.predictor.predict(frame)), None
    scored, is_drawn = Scored.of(loaded, frame, body_bytes), bool(recorder and recorder.group.share)
    if recorder and is_drawn:
        scored = scored.drawn(recorder.group, recorder.stamper(loaded))
    results = scored.draw.served.to_frame(frame.index)
    if is_drawn:
        results["control"] = scored.draw.control.astype(np.int64)
    parts = _parts(results)
    if reasons:
        explained = loaded.explainer.reasons_in_parts(frame, reasons, scored.predictions, _PART_ROWS)
        parts = (pd.concat(pair, axis=1) for pair in zip(parts, explained, strict=True))
    return parts, scored if recorder else None


def _parts(results: pd.DataFrame) -> Iterator[pd.DataFrame]:
    if len(results) <= _PART_ROWS:
        return iter([results])
    return (results.iloc[start : start + _PART_ROWS] for start in range(0, len(results), _PART_ROWS))


def count_of_reasons(asked: object) -> int:
    """Return the number of reasons that a request asks for, as text or as a number."""
    if (text := str(asked)) not in _COUNTS:
        raise DataError(f'reasons must be a whole number from 0 to {MOST_REASONS}, not "{shorten(text)}"')
    return int(text)


def _read(predictor: Predictor, body: bytes, media_type: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the rows as `predict` would have them from a file of CSV, or of JSON Lines; and any `params`."""
    names = names_of(predictor.columns) if isinstance(predictor, Model) else []
    if isinstance(predictor, Foreign):
        names = list(predictor.estimator.opened.inputs)
    if media_type == CSV:
        return read_csv(body, names, predictor.contract if isinstance(predictor, Model) else None), {}
    frame = read_decoded(content := decode_json(body.decode()), names)
    if isinstance(predictor, Foreign):
        frame = typed_frame(list(frame), frame.to_numpy().T.tolist(), frame.index)
    return frame, params if isinstance(params := content.get("params"), dict) else {}


def _records(results: pd.DataFrame) -> list[dict[str, object]]:
    """Return an object for each row. JSON has no NaN and no infinity, so they become null."""
    columns = []
    for _, column in results.items():
        values = column.to_numpy(na_value=None) if isinstance(column.dtype, pd.StringDtype) else column.to_numpy()
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            values = np.where(is_finite, values.astype(object), np.array(None))
        columns.append(values.tolist())
    names = results.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
