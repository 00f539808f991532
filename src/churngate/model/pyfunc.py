"""The entry point through which MLflow loads a stored model."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from ..errors import DataError
from .reading.columns import find, names_of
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
    model = load(Path(path)).for_server()
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        _replace_parsers(server, model)
    return Served(model)


def _replace_parsers(server: Any, model: Model) -> None:
    """Have MLflow's server read a request as churngate reads a table, where the signature is all `AnyType`.

    Its own parsers refuse CSV for such a signature, match the names of columns letter for letter, and round a long id
    beside a null. They run before the model sees the request, and MLflow gives a model no way to bring its own.
    """

    def replace(name: str, read: Callable[[Any, list[str]], pd.DataFrame]) -> None:
        stock = inspect.unwrap(getattr(server, name))

        @functools.wraps(stock)
        def parse(*args: Any, **kwargs: Any) -> Any:
            body, schema = [*args, *kwargs.values(), None][:2]
            # `mlflow models predict` keeps the signature from its CSV parser, which would then read 007 as 7.
            if called_for := sys._getframe(1).f_locals.get("pyfunc_model"):
                schema = called_for.metadata.get_input_schema()
            if schema is None or {type(kind).__name__ for kind in schema.input_types()} != {"AnyType"}:
                return stock(*args, **kwargs)
            try:
                names = schema.input_names()
                rows = read(body, names)
                return rows[find(rows, names)].set_axis(names, axis=1)
            except DataError as error:
                raise server.MlflowException.invalid_parameter_value(error.message) from None

        setattr(server, name, parse)

    def from_csv(source: str | TextIO, names: list[str]) -> pd.DataFrame:
        body = Path(source).read_bytes() if isinstance(source, str) else source.read().encode(errors="surrogateescape")
        return read_csv(body, names, model.contract if names == names_of(model.columns) else None)

    replace("parse_csv_input", from_csv)
    replace("infer_and_parse_data", read_decoded)
