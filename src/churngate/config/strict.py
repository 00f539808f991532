"""How settings are declared: their types, their traits and their groups."""

import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from churngate.errors import nearest, shorten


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


def matching(pattern: str, refusal: str) -> AfterValidator:
    """Return a validator of text. `refusal` has {} where the text goes."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(refusal.format(shorten(text)))
        return text

    return AfterValidator(check)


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


class Traits(NamedTuple):
    """What is known of a setting beside its type, its default and its description."""

    # It stands for the value in `--help`. A "FILE" is also relative to the settings file, and never written over.
    metavar: str = "X"
    # Whether `--help` shows it first, for a newcomer.
    essential: bool = False
    # It overrules the group's.
    in_digest: bool | None = None
    # The settings without which it is refused.
    needs: tuple[str, ...] = ()


def setting(default: Any, text: str, metavar: str = "X", **options: Any) -> Any:
    """Declare a setting. `options` are its `Traits`, and bounds such as `gt=0`."""
    traits = Traits(metavar, **{key: options.pop(key) for key in Traits._fields if key in options})
    field = Field(default, description=text, **options)
    field.metadata.append(traits)
    return field


class Group(Strict):
    """Settings that belong together. All groups share one namespace, for their keys and their validators' names."""

    heading: ClassVar[str]
    # Whether the settings shape the model or its gate, so that a run with other values is not `unchanged`.
    in_digest: ClassVar[bool]

    @classmethod
    def traits(cls, key: str) -> Traits:
        """Return how a setting was declared."""
        return next((one for one in cls.model_fields[key].metadata if isinstance(one, Traits)), Traits())

    @classmethod
    def digests(cls, key: str) -> bool:
        """Tell whether one of the group's settings is in the digest."""
        return cls.in_digest if (own := cls.traits(key).in_digest) is None else own
