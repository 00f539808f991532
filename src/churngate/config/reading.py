"""The settings for reading a table."""

import codecs
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from churngate.config.strict import Strict, Text, Texts


class Reading(Strict):
    """How to read a table, where the file cannot say."""

    query: str | None = Field(None, description="SQL to run, when the data is a database URL.")
    sheet: Text | None = Field(None, description="Name of the Excel sheet to read.")
    separator: str | None = Field(None, description="One character, `tab` or `space`. Default: detected.")
    encoding: str = Field("utf-8", description="Text encoding of the file, such as cp1252 or utf-16.")
    columns: Texts = Field((), description="Column names, separated by commas, for a file with no header.")
    skip_rows: int | None = Field(None, ge=0, description="Lines above the header. Default: detected.")
    skip_footer: int | None = Field(None, ge=0, description="Rows to leave off the end, such as a total.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark. Default: a point.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(None, description="The thousands separator.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read 01/02/2024.")
    missing: Texts = Field((), description="A further text that marks a missing value.")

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
