"""Keep a run's report and verdict, in the home and in MLflow, even if the run dies just after its promotion.

Neither may say "promoted" until the alias has moved. So both wait in a draft, and if the run never gets to them, a
later one looks in the history and either publishes the draft or deletes it.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from churngate.config.environment import home
from churngate.gating.verdict import Verdict
from churngate.progress import say
from churngate.tracking.descriptions import describe, merged
from churngate.tracking.lineage import lineage_tags
from churngate.tracking.moves import moves_of
from churngate.tracking.registry import HiddenModelError, Registry
from churngate.tracking.runs import Run

REPORT = "report.html"
_NOTE = "mlflow.note.content"


def report_path(name: str, version: int | None) -> Path:
    """Return where a version's report is kept, or that of the last dry run."""
    return home() / "reports" / (f"{name}-v{version}.html" if version else f"{name}-dry-run.html")


def store_report(run: Run, path: Path, html: str) -> str:
    """Write the page in the home and to MLflow, and return its address there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(html.encode())
    run.log_files({REPORT: html.encode()})
    url = run.url.replace(run.id, f"{run.id}/artifacts/{REPORT}")
    run.log_tags({_NOTE: merged(f"[The report]({url})", run.client.get_run(run.id).data.tags.get(_NOTE))})
    return url


def store_verdict(run: Run, verdict: Verdict) -> None:
    """Log the final verdict, after which the run needs no draft."""
    run.log_json("verdict.json", verdict.to_dict())
    run.log_tags(_tags(verdict))
    _draft_path(run.id).unlink(missing_ok=True)


def save_draft(run: Run, verdict: Verdict, html: str) -> None:
    """Set aside what the run will publish if its version is promoted."""
    draft = {"verdict": verdict.to_dict(), "tags": _tags(verdict), "html": html, "ui": run.ui}
    partial = _draft_path(run.id).with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.write_text(json.dumps(draft))
    partial.replace(_draft_path(run.id))


def settle_drafts(client: MlflowClient) -> None:
    """Publish or delete the draft of each run that has ended."""
    for file in _draft_path("*").parent.glob("*.json"):
        # A draft must not stop a run: another process may have settled it, a power cut may have emptied it, or it may
        # belong to another server or login.
        with suppress(FileNotFoundError, json.JSONDecodeError, MlflowException, HiddenModelError):
            info = client.get_run(file.stem).info
            if info.status != "RUNNING":
                draft = json.loads(file.read_text())
                _publish_if_promoted(
                    Run(client, info.run_id, info.experiment_id, info.artifact_uri, draft["ui"]), draft
                )
                file.unlink()


def _publish_if_promoted(run: Run, draft: dict[str, Any]) -> None:
    name, version = draft["verdict"]["name"], draft["verdict"]["version"]
    registry, path = Registry(run.client, name), report_path(name, version)
    entry = registry.entry()
    if entry and any((move.action, move.version) == ("promote", version) for move in moves_of(entry)):
        store_report(run, path, draft["html"])
        run.log_json("verdict.json", draft["verdict"] | {"report": str(path)})
        run.log_tags(draft["tags"])
        describe(registry)
        say(f'note: the run that promoted version {version} of "{name}" was cut short; its report is now in {path}')


def _tags(verdict: Verdict) -> dict[str, str]:
    title = f"version {verdict.version}" if verdict.version else verdict.outcome
    tags = {"outcome": verdict.outcome, "mlflow.runName": title}
    if verdict.effect and verdict.effect.profit_assumes:
        tags["profit_assumes"] = verdict.effect.profit_assumes
    return tags | lineage_tags(advice=verdict.advice, warnings=verdict.warnings)


def _draft_path(run_id: str) -> Path:
    return home() / "drafts" / f"{run_id}.json"
