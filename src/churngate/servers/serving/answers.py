"""From the body of a request to the body of its answer."""

import json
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
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.recorder import Recorder
from churngate.servers.serving.scored import Scored
from churngate.tables.values import typed_frame

CSV, JSON = "text/csv", "application/json"
_COUNTS = frozenset(map(str, range(MOST_REASONS + 1)))


def answer(loaded: Loaded, body: bytes, media_type: str, recorder: Recorder | None = None, reasons: int = 0) -> bytes:
    """Score a request's rows, and return them as MLflow's server would, with the version.

    Each row gets so many `reasons`, unless the body's `params` ask for another number.
    """
    try:
        frame, params = _read(loaded.predictor, body, media_type)
        reasons = count_of_reasons(params.get("reasons", reasons))
        if not len(frame):
            predictions = []
        elif recorder or reasons:
            scored, is_drawn = Scored.of(loaded, frame), bool(recorder and recorder.group.share)
            if recorder and is_drawn:
                scored = scored.drawn(recorder.group, recorder.stamper(loaded))
            results = scored.draw.served.to_frame(frame.index)
            if is_drawn:
                results["control"] = scored.draw.control.astype(np.int64)
            if reasons:
                results = pd.concat([results, loaded.explainer.reasons(frame, reasons, scored.predictions)], axis=1)
            predictions = _records(results)
            if recorder:
                recorder.add(scored, len(body))
        else:
            predictions = _records(loaded.predictor.predict(frame))
    except UnicodeError:
        raise DataError("the request is not valid UTF-8") from None
    return json.dumps({"predictions": predictions, "version": loaded.version.number}, allow_nan=False).encode()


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
