"""Some rows of each column, with no copy of them."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from .cells import Indices

K = TypeVar("K")


class Selected(Mapping[K, Any]):
    """Columns at some positions, or with None at all of them. Each is taken out when it is asked for, and not kept."""

    def __init__(self, columns: Mapping[K, Any], positions: Indices | None = None) -> None:
        if isinstance(columns, Selected) and positions is not None:
            positions = positions if columns.positions is None else columns.positions[positions]
            columns = columns.columns
        self.columns: Mapping[K, Any] = columns
        self.positions: Indices | None = positions

    def __getitem__(self, key: K) -> Any:
        return self.columns[key][slice(None) if self.positions is None else self.positions]

    def __contains__(self, key: object) -> bool:
        return key in self.columns

    def __iter__(self) -> Iterator[K]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)
