"""The entry point through which MLflow loads a stored model."""

import functools
import inspect
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import DataError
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
        _accept_csv(server)
    return Served(load(Path(path)).for_server())


def _accept_csv(server: Any) -> None:
    """Have MLflow's server pass a CSV request on as text. It refuses CSV for a signature with `AnyType` in it."""
    stock = inspect.unwrap(server.parse_csv_input)

    @functools.wraps(stock)
    def parse(csv_input: Any, schema: Any = None) -> pd.DataFrame:
        if schema is None or {type(kind).__name__ for kind in schema.input_types()} != {"AnyType"}:
            return stock(csv_input, schema)
        try:
            return pd.read_csv(csv_input, dtype=str, keep_default_na=False, index_col=False)
        except ValueError as error:
            raise server.MlflowException.invalid_parameter_value(f"the request is not CSV: {error}") from None

    server.parse_csv_input = parse
