"""The settings that say which table is meant, and what is in it."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from churngate.config.groups.group import Group, setting
from churngate.config.strict import Share, Text, Texts, as_list
from churngate.errors import shorten


def _finding_name(name: str) -> str:
    if not re.fullmatch(r".+:\w+", name):
        raise ValueError(f'should be COLUMN:SIGN, as the refusal\'s hint spells it (got "{shorten(name)}")')
    return name


FindingName = Annotated[str, AfterValidator(_finding_name)]


class ProjectSettings(Group):
    """What to learn from, and what to call the model."""

    heading, in_digest = "The project", False

    data: str | None = setting(
        None, "The table: a file or a Parquet folder, here or at s3://, or a database URL.", "FILE"
    )
    name: Text | None = setting(None, "Name in the model registry. Default: the target's name.")

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
            raise ValueError("must be 1 to 100 letters, digits, dots, hyphens or underscores")
        return name


class RowSettings(Group):
    """Each row's label, identity and weight. The table's fingerprint covers the choice of columns."""

    heading, in_digest = "Labels and rows", False

    target: Text | None = setting(None, "The column to predict.", "COL", essential=True)
    positive: Text | None = setting(None, "The label that counts as positive. Inferred for 0/1, true/false and yes/no.")
    id: Text | None = setting(
        None, "Column that identifies a row; it keeps the row in one split.", "COL", essential=True
    )
    weight: Text | None = setting(None, "Column that says how many rows each row counts as.", "COL")
    prior: Share | None = setting(None, "Real positive rate of a table sampled by class.", gt=0, lt=1, in_digest=True)


class ColumnSettings(Group):
    """Which columns are learnt from, and how. The table's fingerprint covers these too."""

    heading, in_digest = "Columns", False

    time: Text | None = setting(
        None, "Column that orders the rows in time: the newest ones judge.", "COL", essential=True
    )
    label_delay: Text | None = setting(
        None, "How long an outcome takes, as in 90d, 12w or 36h; younger rows count as unlabelled.", in_digest=True
    )
    drop: Texts = setting((), "A column to leave out.", "COL")
    keep: Texts = setting((), "A column to use although it looks like an id, free text or a leak.", "COL")
    categorical: Texts = setting((), "A column to read as categories, whatever it holds.", "COL")

    @field_validator("label_delay")
    @classmethod
    def _valid_delay(cls, delay: str | None) -> str | None:
        if delay is not None and not re.fullmatch(r"\d+(\.\d+)? ?[hdw]?", delay):
            raise ValueError(f'"{delay}" is not a delay; write hours, days or weeks, as in 36h, 90d or 12w')
        return delay

    @model_validator(mode="after")
    def _dropped_or_kept(self) -> Self:
        if both := set(self.drop) & set(self.keep):
            raise ValueError(f'"{min(both)}" is in both drop and keep')
        return self


class ValidationSettings(Group):
    """What to do about faults that are found in the table."""

    heading, in_digest = "Faults in the table", False

    accept: Annotated[tuple[FindingName, ...], BeforeValidator(as_list)] = setting(
        (), "A finding about the table that is no fault, as its refusal names it. It then only warns.", "FINDING"
    )
    redraft: bool = setting(
        False, "Accept this table as the new normal: skip the champion's suite and the search for damage."
    )
