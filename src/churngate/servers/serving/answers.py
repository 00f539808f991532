"""From the body of a request to the body of its answer."""

import json

import numpy as np
import pandas as pd

from churngate.errors import DataError
from churngate.model.foreign import PANDAS_MARKS, Foreign
from churngate.model.requests import read_csv, read_json
from churngate.servers.serving.follower import Loaded
from churngate.tables.values import typed_frame

CSV, JSON = "text/csv", "application/json"


def answer(loaded: Loaded, body: bytes, media_type: str) -> bytes:
    """Score a request's rows, and return them as MLflow's server would, with the version."""
    try:
        frame = (read_csv if media_type == CSV else read_json)(body.decode())
        if isinstance(loaded.predictor, Foreign):
            frame = _as_from_a_file(frame, media_type)
        predictions = _records(loaded.predictor.predict(frame)) if len(frame) else []
    except UnicodeError:
        raise DataError("the request is not valid UTF-8") from None
    return json.dumps({"predictions": predictions, "version": loaded.version.number}, allow_nan=False).encode()


def _as_from_a_file(frame: pd.DataFrame, media_type: str) -> pd.DataFrame:
    """Give an adopted model the missing cells and the types that `predict` would, for CSV or for JSON Lines."""
    if media_type == CSV:
        return frame.mask(frame.isin(PANDAS_MARKS))
    return typed_frame(list(frame), frame.to_numpy().T.tolist(), frame.index)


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
