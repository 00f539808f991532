"""What a version's MLflow run says of it: the data and the code that made it, its figures and its advice."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import RunData

from churngate.findings.finding import Finding
from churngate.gating.advice import Advice
from churngate.report.origin import Origin
from churngate.report.overview import warning_in_brief
from churngate.tables import describe_source
from churngate.tracking.client import unless_absent
from churngate.tracking.registry import Version

_ORIGIN_TAGS = {
    "table": "data.table",
    "rows": "data.rows",
    "first": "data.first",
    "last": "data.last",
    "fingerprint": "data.fingerprint",
    "churngate": "code.churngate",
    "commit": "code.commit",
}
_ADVICE = ("cause", "step", "command")
_WARNING = "data.warning"
_LONGEST_TAG = 5000


@dataclass(frozen=True)
class VersionRun:
    """`metrics` has `brier` and `k` for the `challenger` and any `champion`. `page` is relative to MLflow's UI."""

    origin: Origin = field(default_factory=Origin)
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    page: str | None = None
    cause: str | None = None
    step: str | None = None
    command: str | None = None
    warning: str | None = None


def lineage_tags(
    origin: Origin | None = None, advice: Advice | None = None, warnings: Sequence[Finding] = ()
) -> dict[str, str]:
    """Return the tags in which a run keeps these."""
    tags = {_ORIGIN_TAGS[key]: value for key, value in asdict(origin or Origin()).items()}
    tags |= {f"advice.{key}": advice and getattr(advice, key) for key in _ADVICE}
    if advice:
        # Wherever the step to approve is shown, so is all that it accepts.
        tags["advice.cause"] = " ".join([advice.cause, *advice.also])
    tags[_WARNING] = warning_in_brief(warnings)
    return {key: str(value)[:_LONGEST_TAG] for key, value in tags.items() if value is not None}


def origin_of(logged: RunData) -> Origin:
    """Read back what made a run's model. Format 1 logged no period and no code, and the table only as a setting."""
    known: dict[str, Any] = {key: logged.tags.get(tag) for key, tag in _ORIGIN_TAGS.items()}
    if not known["table"] and "data" in logged.params:
        known["table"] = describe_source(logged.params["data"])
    known["rows"] = known["rows"] and int(known["rows"])
    return Origin(**known)


def run_of(client: MlflowClient, version: Version) -> VersionRun:
    """Return what is known. A version may have no run, or have outlived it."""
    run = None
    with unless_absent():
        run = client.get_run(version.run_id) if version.run_id else None
    if run is None:
        return VersionRun()
    page = f"#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    # The table in the settings of an adoption is not the one that its model learnt from.
    if version.record.gate == "adopted":
        return VersionRun(page=page)
    tags, logged = run.data.tags, run.data.metrics
    # With no champion, the baseline is the challenger.
    models = (
        {"challenger": "challenger", "champion": "champion"} if "champion/k" in logged else {"challenger": "baseline"}
    )
    metrics = {
        name: {key: logged[f"{model}/{key}"] for key in ("brier", "k") if f"{model}/{key}" in logged}
        for name, model in models.items()
    }
    advice = {key: tags.get(f"advice.{key}") for key in _ADVICE}
    return VersionRun(origin_of(run.data), metrics, page, warning=tags.get(_WARNING), **advice)
