"""Release the rest of the champion's budget, once the ledger shows how much is left. It needs no table and no fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from churngate.config import Settings
from churngate.data.release import Release
from churngate.data.rescoring import check_rescorable
from churngate.errors import DataError, StoredModelError
from churngate.gating.conclusion import not_promoted
from churngate.gating.verdict import Verdict
from churngate.ledger import Ledger
from churngate.pipeline.spending import METHOD, Spent, can_spend, spend_rest, spent_verdict
from churngate.progress import say
from churngate.tracking.loading import load_version
from churngate.tracking.moves import moves_of
from churngate.tracking.registry import Registry, Version
from churngate.tracking.reports import report_path
from churngate.tracking.runs import Run
from churngate.workflows import release
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.tracked_runtime import TrackedRuntime

_MOST_ROWS, _SECONDS_A_DAY = 100_000, 86_400


@dataclass(frozen=True, repr=False)
class Rest:
    """What can be released. `fitted` is the version that the retrain made, and `settings` have its budgets."""

    spent: Spent
    champion: Release
    fitted: Version
    settings: Settings


def find_rest(settings: Settings, registry: Registry, *, is_unattended: bool) -> Rest | None:
    """Return the champion with a narrower band, if enough of its retrain's budget is unspent."""
    if not (settings.record and (version := registry.champion())):
        return None
    # Such a version would only wait for a person, and each later look would add another.
    if moves_of(registry.entry())[-1].action == "rollback" or (is_unattended and settings.sign_off):
        return None
    known = {one.number: one for one in registry.versions()}
    fitted = fitted_version(version, known)
    if fitted.record.method != "hold" or not (before := known.get(fitted.record.judged_against or 0)):
        return None
    settings, champion = _with_budgets_of(fitted, settings), load_version(registry.client, version)
    if not ((model := champion.trained_model) and can_spend(model, settings)):
        return None
    ledger, since = Ledger.of(settings), datetime.fromisoformat(fitted.created).timestamp() / _SECONDS_A_DAY
    scored, whole = ledger.newest(_MOST_ROWS, recorded_after=since), ledger.last_table_size()
    if model.policy.ranks_rows and whole is None:
        # A list's budget protects the list of a whole table, and only a server has scored.
        return None
    if (id_name := model.contract.id) in scored:
        scored = scored[scored[id_name].isna() | ~scored[id_name].duplicated(keep="last")]
    try:
        earlier = load_version(registry.client, before).predictor
        if len(scored):
            check_rescorable(earlier, scored)
        spent = spend_rest(model, earlier, scored, settings, whole)
    except (DataError, StoredModelError) as error:
        say(f"note: the rest of the budget is not spent, since its flips cannot be counted: {error.message}")
        return None
    return Rest(spent, champion, fitted, settings) if spent else None


def fitted_version(version: Version, known: Mapping[int, Version]) -> Version:
    """Return the version whose probabilities it has: itself, unless it spent the rest of a `known` one's budget."""
    while version.record.method == METHOD and (earlier := known.get(version.record.judged_against or 0)):
        version = earlier
    return version


def _with_budgets_of(fitted: Version, settings: Settings) -> Settings:
    """Return the settings with each limit that the retrain was held to, unless today's is stricter."""
    limits = {f"max_{check['name']}": check["limit"] for check in fitted.record.checks}
    keys = limits.keys() & {"max_churn", "max_turnover", "max_negative_flips", "max_error"}
    own = {key: value for key in keys if (value := getattr(settings, key)) is not None}
    strictest = {key: min(limits[key], own.get(key, limits[key])) for key in keys}
    ratios = (check["limit"] for check in fitted.record.checks if check["name"] == "segment_ratio")
    floor = settings.min_segment_ratio or next(ratios, None)
    return settings.model_copy(update=strictest | {"min_segment_ratio": floor})


def release_rest(rest: Rest, registry: Registry, run: Run, orchestrator: Orchestrator) -> Verdict:
    """Store it, check it, and promote it. It keeps the champion's suite and profile, and the retrain's report."""
    settings, champion, step = rest.settings, rest.champion, orchestrator.step
    runtime = TrackedRuntime(registry, run, champion, orchestrator, None, {})
    runtime.store(replace(champion, predictor=rest.spent.model))
    verdict = spent_verdict(rest.spent, settings, runtime, champion.number, rest.fitted.record.judged_against)
    run.log_metrics(verdict, ())
    if (report := report_path(registry.name, rest.fitted.number)).exists():
        verdict = replace(verdict, report=str(report))
    if settings.dry_run:
        return not_promoted(verdict, "this was a dry run, so nothing was registered")
    verdict = step(release.register)(verdict, champion.fingerprint, registry, run, sign_off=settings.sign_off)
    return step(release.promote)(verdict, registry) if verdict.outcome == "promoted" else verdict
