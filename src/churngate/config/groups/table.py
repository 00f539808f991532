"""The settings that say which table is meant, and what is in it."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from churngate.config.strict import Group, Share, Text, Texts, as_list, matching, setting

Name = Annotated[
    Text, matching(r"(?a)\w[\w.-]{0,99}", "must be 1 to 100 letters, digits, dots, hyphens or underscores")
]
Delay = Annotated[
    Text, matching(r"\d+(\.\d+)? ?[hdw]?", '"{}" is not a delay; write hours, days or weeks, as in 36h, 90d or 12w')
]
FindingName = Annotated[str, matching(r".+:\w+", 'should be COLUMN:SIGN, as the refusal\'s hint spells it (got "{}")')]


class ProjectSettings(Group):
    """What to learn from, and what to call the model."""

    heading, in_digest = "The project", False

    data: str | None = setting(
        None, "The table: a file or a Parquet folder, here or at s3://, or a database URL.", "FILE"
    )
    name: Name | None = setting(None, "Name in the model registry. Default: the target's name.")


class RowSettings(Group):
    """Each row's label, identity and weight. The table's fingerprint covers the choice of columns."""

    heading, in_digest = "Labels and rows", False

    target: Text | None = setting(None, "The column to predict.", "COL", essential=True)
    positive: Text | None = setting(None, "The label that counts as positive. Inferred for 0/1, true/false and yes/no.")
    id: Text | None = setting(
        None, "Column that identifies a row; it keeps the row in one split.", "COL", essential=True
    )
    weight: Text | None = setting(None, "Column that says how many rows each row counts as.", "COL")
    treated: Text | None = setting(
        None, "Column that says who was acted on, as by an offer. Default: what the ledger says.", "COL"
    )
    prior: Share | None = setting(None, "Real positive rate of a table sampled by class.", gt=0, lt=1, in_digest=True)


class ColumnSettings(Group):
    """Which columns are learnt from, and how. The table's fingerprint covers these too."""

    heading, in_digest = "Columns", False

    time: Text | None = setting(
        None, "Column that orders the rows in time: the newest ones judge.", "COL", essential=True
    )
    label_delay: Delay | None = setting(
        None, "How long an outcome takes, as in 90d, 12w or 36h; younger rows count as unlabelled.", in_digest=True
    )
    drop: Texts = setting((), "A column to leave out.", "COL")
    keep: Texts = setting((), "A column to use although it looks like an id, free text or a leak.", "COL")
    categorical: Texts = setting((), "A column to read as categories, whatever it holds.", "COL")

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
