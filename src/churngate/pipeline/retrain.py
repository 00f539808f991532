"""One retrain, from a table to a verdict. It registers nothing and moves no alias."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.profile.novelty import Novelty, novelty
from churngate.data.release import Release
from churngate.data.splitting.splits import Splits
from churngate.findings.detectors import detect_until_critical, warn_or_stop, warnings_among
from churngate.findings.evidence import TrainedModel
from churngate.findings.finding import Validation
from churngate.findings.surprises import find_surprises
from churngate.gating.assessment import Assessment
from churngate.gating.conclusion import retrain_verdict, with_advice, with_sample
from churngate.gating.verdict import Verdict
from churngate.model.scoring import Model
from churngate.pipeline import judging, steps, tuning
from churngate.pipeline.cluster.whole_fit import WholeFit
from churngate.pipeline.models import Models, load_models
from churngate.pipeline.reading import TableSource
from churngate.pipeline.remedies import Fitted, remedy
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.validation import ValidTable, validate
from churngate.progress import warn
from churngate.tables import Table
from churngate.training.learning_curve import Headroom
from churngate.training.stability.challenger import Candidate
from churngate.training.tuning.outcome import Search

_WHY_WAITING = {
    "older": "nobody started this run, and its table looks older than the champion's",
    "unknown": "nobody started this run, and nothing shows that its table is newer than the champion's",
}


@dataclass(frozen=True, repr=False)
class Retrain:
    """A verdict, the candidate that it is about, and all that led to them.

    `judged` is what the gate rows' labels judged: the candidate, or in time order its rehearsal.
    `settings` have the hyperparameters that were used, which `searches` may have chosen.
    `why_waiting` is set where only a person may promote it.
    """

    verdict: Verdict
    release: Release
    candidate: Candidate
    judged: Candidate
    assessment: Assessment
    dataset: Dataset
    splits: Splits
    validation: Validation
    settings: Settings
    searches: Sequence[Search]
    why_waiting: str | None = None

    @property
    def model(self) -> Model:
        """The candidate."""
        return self.candidate.model

    @property
    def baseline(self) -> Model:
        """The plain retrain."""
        return self.candidate.baseline

    def numbered(self, number: int) -> Release:
        """Return the candidate as the version with this number."""
        return replace(self.release, number=number)


def retrain(
    source: TableSource,
    settings: Settings,
    champion: Release | None = None,
    runtime: Runtime | None = None,
    population: TableSource | None = None,
    models: Models | None = None,
) -> Retrain | None:
    """Train a candidate and judge it. Return None where there is nothing to learn.

    That is where the data and the settings are the champion's own, or where nobody started the run and its table has
    nothing that the champion lacks.
    """
    runtime = runtime or Runtime()
    step, settings = runtime.step, tuning.inherit(settings, champion)
    models = models or step(load_models)(settings, runtime)
    scan = (
        None if isinstance(source, Table) else runtime.scan(source, settings, champion, runtime.users_suite(settings))
    )
    dataset = step(steps.read)(source, settings, champion, models.challenger, runtime.offers(settings), scan)
    models = models.monotone(dataset.contract.monotone)
    table = step(validate)(dataset, settings, champion, runtime)
    table, whole = _with_whole_fit(table, models, settings, runtime)
    if whole:
        # The same settings give another model on a cluster.
        models = replace(models, digest=f"{models.digest}-whole")
    table = replace(table, digest=table.digest + models.digest)
    table, splits = step(steps.split)(
        table, settings, champion, settings.population if population is None else population
    )
    is_search_due = tuning.is_search_due(settings, champion)
    catching_up = not is_search_due and _can_catch_up(table, settings, champion)
    is_same = champion is not None and champion.fingerprint == judging.fingerprint_of(table, settings)
    if is_same and not (catching_up or is_search_due):
        return None
    is_guarded = runtime.is_unattended and not catching_up
    found = _novelty(table, champion, models, runtime) if champion and is_guarded else "new"
    if found == "nothing":
        return None
    # Logged scores and adopted models may never have been calibrated, so only our own champions can be surprised.
    if champion and champion.profile and table.dataset.ancestors and not (settings.redraft or settings.retarget):
        splits = replace(splits, surprises=find_surprises(table.dataset, table.keys, splits.gate, champion.profile))
    if catching_up:
        splits = replace(splits, refit=None)
    fitted = _fit(table, splits, None if catching_up else models, settings, runtime, whole)
    settings = tuning.with_winners(settings, fitted.searches)
    release = step(judging.log_model)(table, splits, fitted.final, fitted.judged, settings, runtime)
    assessment = step(judging.gate)(table, splits, fitted.final, fitted.judged, settings, champion, runtime)
    verdict = _verdict(table, splits, fitted, assessment, settings, champion.number if champion else None, runtime)
    evidence = assessment, table.dataset, splits, table.validation, settings, fitted.searches
    return Retrain(verdict, release, fitted.final, fitted.judged, *evidence, _WHY_WAITING.get(found))


def _fit(
    table: ValidTable,
    splits: Splits,
    models: Models | None,
    settings: Settings,
    runtime: Runtime,
    whole: WholeFit | None,
) -> Fitted:
    """Make the baseline, meet the budget, and in time order refit. With no `models`, the champion's fit is reused."""
    step, half_life, searches = runtime.step, None, list[Search]()
    with runtime.fits() as submit:
        if models is None:
            baseline = steps.reuse_champion(table, splits.train)
        elif models.challenger:
            baseline = step(steps.calibrate_challenger)(table, splits.train, models.specs[0])
        else:
            trained = step(steps.train_baseline)(table, splits, models.specs, settings, submit, whole)
            settings, searches = tuning.with_winners(settings, trained.searches), list(trained.searches)
            baseline, half_life = step(steps.calibrate)(trained, table, splits.train), trained.half_life
        headroom = step(steps.try_fewer_rows)(baseline, submit, whole) if table.dataset.whole else Headroom()
        final = judged = step(steps.train_challenger)(table, splits, baseline, settings, submit)
        if splits.refit:
            final = step(steps.refit)(table, splits, baseline, judged, half_life, settings, submit, whole)
    return Fitted(baseline, half_life, judged, final, searches, headroom)


def _verdict(
    table: ValidTable,
    splits: Splits,
    fitted: Fitted,
    assessment: Assessment,
    settings: Settings,
    champion: int | None,
    runtime: Runtime,
) -> Verdict:
    """Return what the gate found, with the warnings about the table and the model, and a next step."""
    dataset, final = table.dataset, fitted.final
    verdict = retrain_verdict(dataset, splits, final, assessment, settings, champion, fitted.half_life)
    verdict = replace(verdict, tuning=tuple(tuning.outcomes(settings, fitted.searches, final.model.scorer)))
    if dataset.whole:
        verdict = with_sample(verdict, dataset, final.taught, fitted.headroom)
    plain = TrainedModel(dataset, final.baseline.scorer, assessment.gate, assessment.metrics["baseline"])
    warn_or_stop(in_model := detect_until_critical(settings, plain))
    verdict = replace(verdict, warnings=warnings_among([*in_model, *table.validation.findings]))
    is_tried = runtime.tries_remedies and verdict.outcome != "promoted"
    changes = runtime.step(remedy)(table, splits, fitted, assessment, settings) if is_tried else {}
    return with_advice(verdict, changes, dataset, splits, settings.max_churn)


def _with_whole_fit(
    table: ValidTable, models: Models, settings: Settings, runtime: Runtime
) -> tuple[ValidTable, WholeFit | None]:
    """Return what fits XGBoost to every row, where the table was sampled and there is a cluster; or note why not."""
    dataset = table.dataset
    if not (runtime.cluster and dataset.whole and any(spec.kind == WholeFit.kind for spec in models.specs)):
        return table, None
    if dataset.contract.id and runtime.has_offers(settings):
        note = (
            "XGBoost learns from the sample alone, since the ledger's offers can be matched only to rows that are held"
        )
        warn(note)
        return replace(table, dataset=replace(dataset, notes=(note, *dataset.notes))), None
    return table, WholeFit(runtime.cluster, dataset, table.keys)


def _novelty(table: ValidTable, champion: Release, models: Models, runtime: Runtime) -> Novelty:
    """Say what a run has that the champion lacks."""
    fingerprints = [*filter(None, [champion.fingerprint]), *runtime.earlier_fingerprints()]
    # A model from elsewhere brings what it has learnt with it, and the table only judges it.
    if models.challenger and not any(models.digest in fingerprint for fingerprint in fingerprints):
        return "new"
    rows = table.digest.removesuffix(models.digest)
    if any(fingerprint.startswith(rows) for fingerprint in fingerprints):
        return "nothing"
    return novelty(table.dataset, table.keys, champion.profile or {})


def _can_catch_up(table: ValidTable, settings: Settings, champion: Release | None) -> bool:
    """Tell whether to spend another budget on the champion's held decisions, with nothing new to learn from."""
    if not (settings.catch_up and champion and champion.predictor.holds and not settings.champion_scores):
        return False
    same_recipe = (champion.profile or {}).get("recipe") == judging.recipe_of(table, settings)
    return same_recipe or champion.fingerprint == judging.fingerprint_of(table, settings)
