"""The entry point through which MLflow loads a stored model."""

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
    return Served(load(Path(path)))
