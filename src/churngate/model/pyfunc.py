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
from .requests import read_csv, read_decoded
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

    Its own parsers refuse CSV for such a signature, match the names of columns letter for letter, and round a long id
    beside a null. They run before the model sees the request, and MLflow gives a model no way to bring its own.
    """

    def replace(name: str, read: Callable[[Any], pd.DataFrame]) -> None:
        stock = inspect.unwrap(getattr(server, name))

        @functools.wraps(stock)
        def parse(*args: Any, **kwargs: Any) -> Any:
            body, schema = [*args, *kwargs.values(), None][:2]
            if schema is None or {type(kind).__name__ for kind in schema.input_types()} != {"AnyType"}:
                return stock(body, schema)
            try:
                rows, names = read(body), schema.input_names()
                return rows[find(rows, names)].set_axis(names, axis=1)
            except DataError as error:
                raise server.MlflowException.invalid_parameter_value(error.message) from None

        setattr(server, name, parse)

    replace("parse_csv_input", lambda body: read_csv(body.read()))
    replace("infer_and_parse_data", read_decoded)
