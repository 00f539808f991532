"""From the body of a request to the body of its answer."""

import json

import numpy as np
import pandas as pd

from churngate.errors import DataError
from churngate.model.foreign import Foreign
from churngate.model.predictor import Predictor
from churngate.model.reading.columns import names_of
from churngate.model.requests import read_csv, read_json
from churngate.model.scoring import Model
from churngate.servers.serving.follower import Loaded
from churngate.servers.serving.recorder import Recorder
from churngate.servers.serving.scored import Scored
from churngate.tables.values import typed_frame

CSV, JSON = "text/csv", "application/json"


def answer(loaded: Loaded, body: bytes, media_type: str, recorder: Recorder | None = None) -> bytes:
    """Score a request's rows, and return them as MLflow's server would, with the version."""
    try:
        frame = _read(loaded.predictor, body, media_type)
        if not len(frame):
            predictions = []
        elif recorder:
            scored = Scored.of(loaded, frame)
            if recorder.group.share:
                scored = scored.drawn(recorder.group, recorder.stamper(loaded))
            results = scored.draw.served.to_frame(frame.index)
            if recorder.group.share:
                results["control"] = scored.draw.control.astype(np.int64)
            predictions = _records(results)
            recorder.add(scored, len(body))
        else:
            predictions = _records(loaded.predictor.predict(frame))
    except UnicodeError:
        raise DataError("the request is not valid UTF-8") from None
    return json.dumps({"predictions": predictions, "version": loaded.version.number}, allow_nan=False).encode()


def _read(predictor: Predictor, body: bytes, media_type: str) -> pd.DataFrame:
    """Return the rows as `predict` would have them from a file of CSV, or of JSON Lines."""
    names = names_of(predictor.columns) if isinstance(predictor, Model) else []
    if isinstance(predictor, Foreign):
        names = list(predictor.estimator.opened.inputs)
    if media_type == CSV:
        return read_csv(body, names, predictor.contract if isinstance(predictor, Model) else None)
    frame = read_json(body.decode(), names)
    if isinstance(predictor, Foreign):
        return typed_frame(list(frame), frame.to_numpy().T.tolist(), frame.index)
    return frame


def _records(results: pd.DataFrame) -> list[dict[str, object]]:
    """Return an object for each row. JSON has no NaN and no infinity, so they become null."""
    columns = []
    for _, column in results.items():
        values = column.to_numpy()
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            values = np.where(is_finite, values.astype(object), np.array(None))
        columns.append(values.tolist())
    names = results.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
