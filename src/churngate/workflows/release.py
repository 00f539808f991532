"""The steps of a retrain that follow the gate: register, promote, report and publish."""

import json
from dataclasses import asdict, replace

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import DataError
from churngate.gating.advice import Advice, run_again
from churngate.gating.conclusion import not_promoted, numbered
from churngate.gating.verdict import Verdict, to_json_value
from churngate.pipeline.retrain import Retrain
from churngate.progress import say
from churngate.report.origin import Origin
from churngate.report.summary import as_markdown
from churngate.tracking.lineage import lineage_tags, origin_of
from churngate.tracking.moves import ChampionChangedError, Move, current_user, move_alias, moves_of
from churngate.tracking.registry import Record, Registry, champion_of
from churngate.tracking.reports import report_path, save_draft, store_report, store_verdict
from churngate.tracking.runs import Run
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.pages import bring_up_to_date

_UNCONFIRMED = (
    "The challenger passes every check, but the run ended before it could "
    "confirm a move of the alias: see `churngate history`."
)


def log_evidence(result: Retrain, table: str, budget: float, run: Run) -> dict[str, bytes]:
    """Log the metrics, the figures and their tables, and which table and code they come from."""
    # The figures need Matplotlib, whose memory would otherwise add to that of the fits.
    from churngate.report.exhibits import exhibits, explanation

    run.log_tags(lineage_tags(origin=Origin.of(table, result.dataset)))
    files = exhibits(result.assessment, result.judged, budget)
    explained = explanation(result.dataset, result.splits, result.candidate, result.assessment)
    files["explanation.json"] = json.dumps(to_json_value(explained), indent=2).encode()
    run.log_metrics(result.verdict, result.candidate.trials)
    run.log_hyperparameters(result.settings, result.verdict.tuning, result.searches)
    run.log_files(files)
    return files


def register(
    verdict: Verdict, fingerprint: str | None, registry: Registry, run: Run, *, sign_off: bool, waits: str | None = None
) -> Verdict:
    """Register the challenger, whatever the verdict. All is logged before the alias moves, so it moves last."""
    passed = verdict.outcome == "promoted"
    why_waiting = (waits or _why_waiting(registry, sign_off=sign_off)) if passed else None
    record = Record(
        gate="passed" if passed else verdict.outcome,
        reason=verdict.reason,
        method=verdict.method,
        judged_against=verdict.judged_against,
        checks=[to_json_value(asdict(check)) for check in verdict.checks if not check.segment],
        churn=_served_churn(verdict),
        gate_rows=verdict.churn_rows or verdict.rows["gate"],
        fingerprint=fingerprint,
        waits=bool(why_waiting),
    )
    verdict = replace(numbered(verdict, registry.register(run.id, run.model_uri, record)), run_id=run.id)
    verdict = not_promoted(verdict, why_waiting) if why_waiting else verdict
    unconfirmed = replace(
        verdict, outcome="inconclusive", reason=_UNCONFIRMED, advice=run_again(_UNCONFIRMED, "Run again.")
    )
    run.log_json("verdict.json", (unconfirmed if verdict.outcome == "promoted" else verdict).to_dict())
    say(f"registered version {verdict.version}")
    return verdict


def _served_churn(verdict: Verdict) -> float | None:
    """Return the share of served decisions that a move flips, a change of policy included."""
    return verdict.policy_change.get("total", verdict.churn.get("churn"))


def _why_waiting(registry: Registry, *, sign_off: bool) -> str | None:
    """Say why a challenger that has passed is left for a person, if it is."""
    moves = moves_of(entry) if (entry := registry.entry()) else []
    if moves and moves[-1].action == "rollback":
        return f"version {moves[-1].previous} was rolled back, so none is promoted until one is approved"
    return "it waits for sign-off" if sign_off else None


def draft_report(verdict: Verdict, files: dict[str, bytes], result: Retrain, settings: Settings, run: Run) -> None:
    """Write the report of a promotion before it is made, in case this run does not live to do it afterwards."""
    promoted = replace(verdict, champion=verdict.version)
    save_draft(run, promoted, _page(promoted, files, result, settings, run))


def promote(verdict: Verdict, registry: Registry) -> Verdict:
    """Move the alias, unless another run has moved it since this one began."""
    move = Move(
        "promote",
        verdict.judged_against,
        verdict.version,
        "It passed the gate.",
        current_user(),
        churn=_served_churn(verdict),
        rows=verdict.churn_rows or verdict.rows["gate"],
    )
    try:
        move_alias(registry, move)
    except ChampionChangedError as error:
        reason = f"The challenger passes every check, but {error.message}."
        return replace(
            verdict,
            outcome="inconclusive",
            reason=reason,
            champion=champion_of(registry.entry()),
            advice=run_again(reason, "Run again, to judge a challenger against the new champion."),
        )
    say(f"moved the champion alias to version {verdict.version}")
    return replace(verdict, champion=verdict.version)


def report(
    verdict: Verdict,
    files: dict[str, bytes],
    result: Retrain,
    settings: Settings,
    registry: Registry,
    run: Run,
    orchestrator: Orchestrator,
) -> Verdict:
    """Write the HTML report, in the home and to MLflow."""
    path = report_path(verdict.name, verdict.version)
    if verdict.outcome != "promoted":
        verdict = replace(verdict, champion=champion_of(registry.entry()))
    url = store_report(run, path, _page(verdict, files, result, settings, run))
    orchestrator.link("Report", "The report", url)
    return replace(verdict, report=str(path))


def _page(verdict: Verdict, files: dict[str, bytes], result: Retrain, settings: Settings, run: Run) -> str:
    from churngate.report.page import page

    logged = run.client.get_run(run.id).data
    links = {"MLflow": run.url, "Prefect": logged.tags["prefect.url"]}
    return page(verdict, files, result.validation, result.dataset, settings, origin_of(logged), links)


def publish(verdict: Verdict, run: Run, orchestrator: Orchestrator, *, dry_run: bool) -> Verdict:
    """Log the verdict, show it, and emit its event. A dry run has none, so that nothing acts on it."""
    verdict = replace(verdict, run_id=run.id)
    store_verdict(run, verdict)
    orchestrator.show("Verdict", f"{as_markdown(verdict, for_forms=True)}\n\n[The run in MLflow]({run.url})")
    details = {
        "version": verdict.version,
        "champion": verdict.champion,
        "reason": verdict.reason,
        "summary": verdict.headline,
        "warnings": [warning.message for warning in verdict.warnings],
        "advice": verdict.to_dict()["advice"],
    }
    if not dry_run:
        orchestrator.announce(verdict.outcome.replace("_", "-"), verdict.name, details)
        bring_up_to_date(Registry(run.client, verdict.name))
    return verdict


def unchanged(name: str, champion: Release | None, *, is_unattended: bool) -> Verdict:
    """Return the verdict of a run that has nothing to learn."""
    number = champion.number if champion else None
    path = report_path(name, number)
    reason = "The data and the settings are the champion's own, so nothing was trained."
    next_step = "Nothing to do."
    if is_unattended:
        reason = (
            "Nobody started this run, and the champion or one before it has learnt from all that the table holds, so "
            "nothing was trained."
        )
        next_step = "Bring the project's table up to date. To retrain on it as it is, start a run yourself."
    return Verdict(
        outcome="unchanged",
        name=name,
        reason=reason,
        champion=number,
        report=str(path) if path.exists() else None,
        advice=Advice("nothing", reason, next_step),
    )


def invalid(error: DataError, name: str, champion: Release | None) -> Verdict:
    """Return the verdict on a table that cannot be used. Its one note is the error's hint."""
    number = champion.number if champion else None
    notes, how = ((error.hint,), f": {error.hint}") if error.hint else ((), "")
    advice = Advice("fix_data", error.message, f"Fix the data and run again{how}.")
    return Verdict(outcome="invalid_data", name=name, reason=error.message, champion=number, notes=notes, advice=advice)
