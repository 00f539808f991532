"""The entry point through which MLflow loads a stored model."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import DataError
from .reading.columns import find
from .requests import read_csv
from .scoring import Model
from .store import load


class Served:
    """A model with the method that MLflow calls."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Score raw rows."""
        try:
            return self.model.predict(pd.DataFrame(model_input))
        except DataError as error:
            # MLflow's server answers a ValueError's message to the caller.
            raise ValueError(error.message) from None


def _load_pyfunc(path: str) -> Served:
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        _replace_parsers(server)
    return Served(load(Path(path)).for_server())


def _replace_parsers(server: Any) -> None:
    """Have MLflow's server read a request as churngate reads a table, where the signature is all `AnyType`.

    Its own parser refuses CSV for such a signature, and it matches the names of columns letter for letter.
    """

    def replace(name: str, read: Callable[[Any, Callable[[], Any]], Any]) -> None:
        stock = inspect.unwrap(getattr(server, name))

        @functools.wraps(stock)
        def parse(*args: Any, **kwargs: Any) -> Any:
            body, schema = [*args, *kwargs.values(), None][:2]
            if schema is None or {type(kind).__name__ for kind in schema.input_types()} != {"AnyType"}:
                return stock(body, schema)
            try:
                return _respelt(read(body, lambda: stock(body, schema)), schema.input_names())
            except DataError as error:
                raise server.MlflowException.invalid_parameter_value(error.message) from None

        setattr(server, name, parse)

    replace("parse_csv_input", lambda body, _: read_csv(body.read()))
    replace("infer_and_parse_data", lambda _, stock: stock())


def _respelt(rows: Any, names: list[str]) -> Any:
    """Give a request's columns the signature's spelling."""
    if isinstance(rows, dict):
        return dict(zip(names, map(rows.get, find(pd.DataFrame(columns=list(rows)), names)), strict=True))
    if not isinstance(rows, pd.DataFrame) or all(isinstance(label, int) for label in rows.columns):
        return rows
    return rows[find(rows, names)].set_axis(names, axis=1)
