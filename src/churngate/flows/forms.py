"""What each deployment's form shows: a few plain fields, filled in from the project, and one for any other setting."""

from dataclasses import dataclass
from typing import Any, Literal

from churngate.config import Settings
from churngate.config.flags import FORM_FIELD
from churngate.config.strict import as_percent
from churngate.config.urls import public_url


@dataclass(frozen=True)
class _Field:
    """A field has one type and is never null, since Prefect's UI asks which type is meant where there are two."""

    title: str
    help: str
    type: Literal["string", "integer", "boolean"] = "string"
    value: str | bool | None = None
    is_required: bool = False


def _fields(flow: str, project: Settings) -> dict[str, _Field]:
    def more(example: str) -> _Field:
        return _Field(FORM_FIELD, f"Any other setting, as its flag: {example}")

    reason = _Field("Reason", "Why, for the history.", is_required=True)
    by = _Field("By", "Your name, for the history.")

    def switch(title: str, text: str, value: bool) -> _Field:
        # The dialog for a schedule draws every switch as off until it is touched.
        return _Field(title, f"{text} Left alone, it is {'on' if value else 'off'}.", "boolean", value)

    table = project.data and public_url(project.data)
    return {
        "retrain": {
            "data": _Field("Table", "A file in the project's folder.", value=table),
            # Text, because a field for numbers drops a typed percent sign.
            "max_churn": _Field(
                "Budget for flips",
                "The share of decisions that may change, such as 2%. It is not about lost customers.",
                value=as_percent(project.max_churn),
            ),
            "sign_off": switch("Wait for sign-off", "A model that passes waits for approval.", project.sign_off),
            "dry_run": switch("Dry run", "Give the verdict, and register nothing.", project.dry_run),
            "overrides": more("--model linear --drop age"),
        },
        "score": {
            "data": _Field(
                "Table", "The rows to score: a file in the project's folder.", "string", project.score_data, True
            ),
            "output": _Field(
                "Output", "A .csv, .parquet or .xlsx file to write there.", "string", project.score_output, True
            ),
            "version": _Field("Version", "Leave it empty for the champion, the model in use.", "integer"),
            "record": switch("Record", "Write the champion's decisions in the ledger.", project.record),
            "overrides": more("--reasons 3 --at 2025-03-31 --sheet May"),
        },
        "monitor": {
            "data": _Field(
                "Table",
                "Fresh rows: a file in the project's folder. Without one, the newest rows that were recorded.",
                value=project.monitor_data,
            ),
            "overrides": more("--max-drift 0.1 --decimal ,"),
        },
        "audit": {
            "data": _Field("Outcomes", "A file in the project's folder, with ids and what happened.", value=table),
            "overrides": more("--label-delay 30d --time date"),
        },
        "spend-budget": {},
        "approve": {
            "version": _Field("Version", "The version to put in use.", "integer", is_required=True),
            "reason": reason,
            "by": by,
        },
        "rollback": {
            "reason": reason,
            "to": _Field("To version", "Leave it empty for the champion before today's.", "integer"),
            "by": by,
        },
    }[flow]


def defaults(flow: str, project: Settings) -> dict[str, Any]:
    """Return what a flow's form is filled with, which is also what its scheduled runs are given."""
    return {name: field.value for name, field in _fields(flow, project).items() if field.value is not None}


def schema(flow: str, project: Settings) -> dict[str, Any]:
    """Return a form as the JSON schema that Prefect draws. A program may still pass `settings`, which it leaves out."""
    fields = _fields(flow, project)
    # The dialog for a schedule starts empty, and would insist on a required field although the project fills it.
    required = [name for name, field in fields.items() if field.is_required and field.value is None]
    # With a default of null, Prefect also takes null from a program.
    properties = {
        name: {"title": field.title, "description": field.help, "type": field.type, "position": at}
        | ({} if name in required else {"default": field.value})
        for at, (name, field) in enumerate(fields.items())
    }
    return {"title": "Parameters", "type": "object", "properties": properties, "required": required}


def with_form_directions(message: str) -> str:
    """Say where a flag goes, in a message for someone who has a form and no terminal."""
    return f'{message}\nA flag with no field of its own goes in "{FORM_FIELD}".' if " --" in message else message
