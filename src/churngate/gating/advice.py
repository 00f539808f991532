"""Advice, as a value. It names settings, which a terminal, a form and Python each spell in their own way."""

import shlex
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from churngate.config.flags import FORM_FIELD, as_flags
from churngate.config.strict import as_percent

Action = Literal["nothing", "fix_data", "wait", "change_settings", "decide", "run_again"]


@dataclass(frozen=True)
class Advice:
    """Why the outcome is what it is, and the one thing to do next, in words that suit any reader.

    `also` is all else that speaks against the new model, so that with the `cause` it is all that approving accepts.
    `settings` are those to run again with, and `rows` those to wait for. `command` and `form` say how to take the step
    in a terminal and in Prefect.
    """

    action: Action
    cause: str
    step: str
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    command: str | None = None
    form: str | None = None
    also: tuple[str, ...] = ()

    @property
    def keywords(self) -> str:
        """The settings as Python takes them."""
        return ", ".join(f"{key}={value!r}" for key, value in self.settings.items())

    def approving(self, name: str, version: int, reason: str) -> "Advice":
        """Say how to approve a version."""
        command = shlex.join(["churngate", "approve", str(version), "--name", name, "--reason", reason])
        return replace(self, command=command, form=f"in the approve form, give version {version} and a reason")


def run_again(cause: str, step: str, **settings: Any) -> Advice:
    """Return the advice to start another run, with any other settings."""
    if not settings:
        return Advice("run_again", cause, step)
    shares = {key: as_percent(value) for key, value in settings.items() if isinstance(value, float)}
    form = f'in the retrain form, put {as_flags(settings | shares)} in "{FORM_FIELD}"'
    return Advice("change_settings", cause, step, settings, command=f"add {as_flags(settings)}", form=form)
