"""What a user has said about where a table lies in its text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    """The settings of these names. Whatever is not given is detected."""

    separator: str | None = None
    columns: tuple[str, ...] = ()
    skip_rows: int | None = None
    skip_footer: int | None = None
