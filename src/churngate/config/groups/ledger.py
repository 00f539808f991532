"""The settings for recording what is served."""

from datetime import date
from typing import Annotated

from pydantic import BeforeValidator, field_validator

from churngate.config.groups.table import Delay
from churngate.config.strict import Group, Share, Text, setting
from churngate.config.urls import is_database
from churngate.errors import SettingsError

# TOML and Python have dates of their own.
Time = Annotated[Text, BeforeValidator(lambda value: value.isoformat() if isinstance(value, date) else value)]


class LedgerSettings(Group):
    """Whether decisions are written down, and where."""

    heading, in_digest = "The ledger", False

    record: bool = setting(False, "Write each decision that the champion serves in the ledger. It needs an id column.")
    at: Time | None = setting(
        None, "The time to record the rows at. Default: each row's time column, else now.", "DATE", needs=("record",)
    )
    max_changes: Share | None = setting(
        None, "Limit on the share of returning ids whose decision changes, or of a list that is replaced.", ge=0, le=1
    )
    cooldown: Delay | None = setting(None, "How long after a yes an id cannot get another, as in 60d or 8w.")
    control: Share | None = setting(
        None, "The share of those who would be acted on to leave alone, at random, as a control group.", ge=0, lt=1
    )
    ledger: str | None = setting(None, "The ledger's folder, here or at s3://. Default: in the home.", "FILE")

    def check_control(self) -> None:
        """Refuse to score with a control group if nobody would know afterwards who was in it."""
        if self.control and not self.record:
            raise SettingsError(
                "a control group needs the ledger, which remembers who was left alone and with what chance",
                "add --record; or, to score with no control group, --control 0",
            )

    @field_validator("ledger")
    @classmethod
    def _ledger_is_a_folder(cls, place: str | None) -> str | None:
        if place and is_database(place):
            raise ValueError("must be a folder or an s3:// address")
        return place
