"""The settings for reading a table."""

import codecs
from typing import Literal, Self

from pydantic import field_validator, model_validator

from churngate.config.strict import Group, Text, Texts, setting


class Reading(Group):
    """How to read a table, where the file cannot say."""

    heading, in_digest = "Reading the table", False

    query: str | None = setting(None, "SQL to run, when the data is a database URL.")
    sheet: Text | None = setting(None, "Name of the Excel sheet to read.")
    separator: str | None = setting(None, "One character, `tab` or `space`. Default: detected.")
    encoding: str = setting("utf-8", "Text encoding of the file, such as cp1252 or utf-16.")
    columns: Texts = setting((), "Column names, separated by commas, for a file with no header.")
    skip_rows: int | None = setting(None, "Lines above the header. Default: detected.", ge=0)
    skip_footer: int | None = setting(None, "Rows to leave off the end, such as a total.", ge=0)
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark. Default: a point.")
    thousands: Literal[",", ".", " ", "'"] | None = setting(None, "The thousands separator.")
    date_order: Literal["dmy", "mdy"] | None = setting(None, "How to read 01/02/2024.")
    missing: Texts = setting((), "A further text that marks a missing value.")

    @field_validator("columns")
    @classmethod
    def _split_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.strip() for name in names[0].split(",")) if len(names) == 1 else names

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError("must be one ASCII character, `tab` or `space`")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f'"{encoding}" is not a text encoding; try cp1252 or utf-16') from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must be different marks")
        return self
