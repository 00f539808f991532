"""What a caller in Python gives as objects, where the settings can only hold names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from churngate.config import Settings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class InMemory:
    """Frames in the place of `data` and `population`, and models under the names that the settings have for them."""

    data: "pd.DataFrame | None" = None
    population: "pd.DataFrame | None" = None
    models: Mapping[str, Any] = field(default_factory=dict)

    def source(self, settings: Settings) -> "str | pd.DataFrame":
        """Return the table: the frame if there is one, and else the one that the settings name."""
        return settings.require("data") if self.data is None else self.data
