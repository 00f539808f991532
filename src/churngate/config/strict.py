"""What all settings have in common."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from churngate.errors import nearest


def _as_text(value: object) -> object:
    # `positive = 1` and `positive = true` are how people write labels in TOML.
    return str(value) if isinstance(value, int | float) else value


def as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def by_commas(value: object) -> object:
    """Take "a,b" as the list of both."""
    values = as_list(value)
    if not isinstance(values, list | tuple):
        return values
    return [part for one in values for part in (map(str.strip, one.split(",")) if isinstance(one, str) else [one])]


def from_percent(value: object) -> object:
    """Take "2.5%" as 0.025."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", value, re.ASCII) if isinstance(value, str) else None
    return float(Decimal(found[1]) / 100) if found else value


def as_percent(share: float) -> str:
    """Write 0.025 as "2.5%", which `from_percent` reads back exactly."""
    return f"{(Decimal(str(share)) * 100).normalize():f}%"


Share = Annotated[float, BeforeValidator(from_percent)]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


class Strict(BaseModel):
    """A frozen model that refuses an unknown key and names the nearest right one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                match = nearest(str(key), cls.model_fields)
                raise ValueError(f'unknown key "{key}"' + (f'; did you mean "{match}"?' if match else ""))
        return values
