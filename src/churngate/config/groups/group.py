"""How a group and its settings are declared."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field

from churngate.config.strict import Strict


@dataclass(frozen=True)
class Traits:
    """What is known of a setting beside its type, its default and its description."""

    metavar: str = "X"
    essential: bool = False
    in_digest: bool | None = None


def setting(
    default: Any,
    text: str,
    metavar: str = "X",
    *,
    essential: bool = False,
    in_digest: bool | None = None,
    **bounds: Any,
) -> Any:
    """Declare a setting. `--help` shows an `essential` one first, and `in_digest` overrules its group's.

    `metavar` stands for the value in `--help`. A "FILE" is also taken as relative to the settings file.
    """
    field = Field(default, description=text, **bounds)
    field.metadata.append(Traits(metavar, essential, in_digest))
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
    def keys_outside_digest(cls) -> list[str]:
        """Return the group's settings that the digest leaves out."""
        own = {key: cls.traits(key).in_digest for key in cls.model_fields}
        return [key for key, counts in own.items() if not (cls.in_digest if counts is None else counts)]
