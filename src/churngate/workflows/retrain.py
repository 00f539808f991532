"""`run`: from a table to a verdict, and to a new champion where the gate agrees."""

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import DataError
from churngate.gating.conclusion import not_promoted
from churngate.gating.verdict import Verdict
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.cluster.connection import cluster_at
from churngate.tables import describe_source
from churngate.tracking.loading import load_for_retrain
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run
from churngate.workflows import release
from churngate.workflows.in_memory import InMemory
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.spend import find_rest, release_rest
from churngate.workflows.tracked_runtime import TrackedRuntime


def retrain(settings: Settings, given: InMemory, run: Run, orchestrator: Orchestrator) -> Verdict:
    """Train a challenger, judge it, register it, and promote it if it passes. Invalid data is a verdict too."""
    settings = settings.model_copy(update={"population": settings.population or settings.score_data})
    step, registry = orchestrator.step, Registry(run.client, settings.model_name)
    champion = step(find_champion)(registry, settings.champion_scores)
    source = given.source(settings)
    try:
        with cluster_at(settings.scheduler, orchestrator.wait) as cluster:
            runtime = TrackedRuntime(registry, run, champion, orchestrator, cluster, given.models)
            result = pipeline.retrain(source, settings, champion, runtime, given.population)
        if result:
            verdict = _register_and_promote(result, describe_source(source), settings, runtime)
        elif rest := find_rest(settings, registry, is_unattended=runtime.is_unattended):
            verdict = release_rest(rest, registry, run, orchestrator)
        else:
            verdict = release.unchanged(registry.name, champion, is_unattended=runtime.is_unattended)
    except DataError as error:
        verdict = release.invalid(error, registry.name, champion)
    return step(release.publish)(verdict, run, orchestrator, dry_run=settings.dry_run)


def find_champion(registry: Registry, champion_scores: str | None) -> Release | None:
    """Load the champion, if there is one."""
    version = registry.champion()
    return load_for_retrain(registry.client, version, champion_scores) if version else None


def _register_and_promote(result: pipeline.Retrain, table: str, settings: Settings, runtime: TrackedRuntime) -> Verdict:
    step, registry, run = runtime.step, runtime.registry, runtime.run
    files = step(release.log_evidence)(result, table, settings.max_churn, run)
    if settings.dry_run:
        verdict = not_promoted(result.verdict, "this was a dry run, so nothing was registered")
    else:
        verdict = step(release.register)(
            result.verdict,
            result.release.fingerprint,
            registry,
            run,
            sign_off=settings.sign_off,
            waits=result.why_waiting,
        )
    if verdict.outcome == "promoted":
        step(release.draft_report)(verdict, files, result, settings, run)
        verdict = step(release.promote)(verdict, registry)
    return step(release.report)(verdict, files, result, settings, registry, run, runtime.orchestrator)
