"""`predict`: score a table with a registered version, a batch at a time, here or on a cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import pandas as pd

from churngate.config import Settings
from churngate.config.outputs import resolved
from churngate.data.profile.profile import Profile
from churngate.data.release import Release
from churngate.errors import SettingsError, pluralize
from churngate.explaining.reasons import Explainer, reason_names
from churngate.findings.detectors import detect
from churngate.findings.evidence import Batch
from churngate.findings.finding import Finding, without_repeats
from churngate.ledger.stamps import Stamper, id_name_of
from churngate.model.foreign import Foreign
from churngate.model.opening import without_spaces
from churngate.model.policies.ties import tie_keys
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Dialect, normalize_name, read_ids
from churngate.model.reading.columns import cells_of, has_columns, read_rows
from churngate.model.scoring import Model
from churngate.model.tabular.stray_rows import check_rows
from churngate.pipeline.cluster.connection import Cluster, cluster_at
from churngate.pipeline.cluster.scan import ClusterScan
from churngate.pipeline.reading import batches_of
from churngate.progress import counted, gathered_warnings, running, say, warn
from churngate.report import changes as report
from churngate.report.summary import as_paragraphs, as_sentences
from churngate.tables import write_table
from churngate.tables.parts import ParquetTable
from churngate.tracking.client import connect
from churngate.tracking.loading import load_version
from churngate.tracking.moves import held_back, moves_of
from churngate.tracking.registry import Registry
from churngate.workflows.changes import steady_settings
from churngate.workflows.list_reasons import kept_for_reasons, with_held_reasons
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.ranking import TIES, needed_again, ranked, with_working
from churngate.workflows.recording import Recorder, to_record

_WARNINGS_IN_SUMMARY = 5


def predict(settings: Settings, output: str, version: int | None, orchestrator: Orchestrator) -> tuple[int, str]:
    """Score the settings' table into a file. Return the number of rows, and where they went and what looked wrong."""
    settings = _for_version(settings, version)
    release = orchestrator.step(load)(settings, version)
    return orchestrator.step(score)(release, settings, output, orchestrator)


@running("predict")
def predict_frame(source: str | pd.DataFrame, settings: Settings, version: int | None) -> pd.DataFrame:
    """Score a table into memory."""
    settings = _for_version(settings, version)
    return pd.concat(scored_batches(load(settings, version), source, settings), ignore_index=True)


def _for_version(settings: Settings, version: int | None) -> Settings:
    """A version that is asked for by its number is being tried, not served."""
    steady = " and ".join(steady_settings(settings))
    if steady and not settings.record:
        raise SettingsError(
            f"{steady} cannot be applied without the ledger, which remembers each id's last decision",
            "add --record; or, to score with neither, --max-changes 100% --cooldown 0d",
        )
    settings.check_control()
    if version is None or not settings.record:
        return settings
    say("note: nothing is recorded when a version is named")
    if without := steady_settings(settings) + (["a control group"] if settings.control else []):
        warn(f"these are the version's own decisions, without {' and '.join(without)}")
    return settings.model_copy(update={"record": False})


def load(settings: Settings, version: int | None = None) -> Release:
    """Load a version by number, or else the champion. Say so if the gate held it back."""
    registry = Registry(connect(create=False), settings.model_name)
    served = registry.served(version)
    if caveat := held_back(served, moves_of(registry.entry())):
        say(f"note: {caveat}")
    return replace(load_version(registry.client, served), caveat=caveat)


def earlier_versions(settings: Settings) -> Callable[[int], Predictor]:
    """Return a function that loads a version by its number, once."""

    @cache
    def predictor(number: int) -> Predictor:
        registry = Registry(connect(create=False), settings.model_name)
        return load_version(registry.client, registry.version(number)).predictor

    return predictor


def score(release: Release, settings: Settings, output: str, orchestrator: Orchestrator) -> tuple[int, str]:
    """Write the scores. A Parquet folder, or a large file, is scored on the cluster, where there is one."""
    data = settings.require("data")
    scorer = BatchScorer.of(release, settings)
    with gathered_warnings() as warnings, ExitStack() as stack:
        cluster = stack.enter_context(cluster_at(settings.scheduler, orchestrator.wait))
        table = ParquetTable.at(data) if cluster else None
        if cluster and table and (table.path.is_dir() or table.is_larger_than(settings.most_rows)):
            batches = _scored_on_cluster(scorer, table, cluster)
        else:
            batches = _scored(scorer, release, data, settings)
        stack.enter_context(closing(batches))
        recorder = scorer.recorder(release, resolved(output), stack)
        rows = write_table(counted(scorer.finished(batches, recorder), "writing the scores", len), output)
    done = f"scored {rows:,} rows with version {release.number} into {resolved(output)}"
    lines = [f"{done}, with {pluralize(len(warnings), 'warning')}" if warnings else done]
    lines += recorder.remarks if recorder else []
    for line in (done, *lines[1:]):
        say(line)
    changes = recorder.changes if recorder else None
    if changes:
        say(report.as_text(changes))
        lines += [report.headline(changes), *report.remarks(changes)]
    lines += [f"note: {release.caveat}"] if release.caveat else []
    page = [as_paragraphs([*lines, *warnings]), *([report.as_markdown(changes)] if changes else [])]
    orchestrator.show("Scores", "\n\n".join(page))
    return rows, as_sentences([*lines, *warnings[:_WARNINGS_IN_SUMMARY]])


@dataclass(frozen=True, repr=False)
class BatchScorer:
    """All that scoring a batch needs, here or on a worker."""

    predictor: Predictor
    profile: Profile | None
    id: str | None
    settings: Settings
    stamper: Stamper | None = None
    explainer: Explainer | None = None

    @classmethod
    def of(cls, release: Release, settings: Settings) -> "BatchScorer":
        """Bind a version to the way in which today's table is written."""
        predictor, profile = release.predictor.with_flags(settings.select(Dialect)), None
        if isinstance(predictor, Model) and release.profile:
            profile = Profile.from_dict(release.profile, predictor.scorer.columns)
        stamper = Stamper.of(release, settings) if settings.record else None
        explainer = Explainer.of(predictor, release.profile) if settings.reasons else None
        return cls(predictor, profile, id_name_of(release, settings), settings, stamper, explainer)

    def in_use(self, names: Sequence[str]) -> list[str]:
        """Return those of a table's columns that scoring reads."""
        predictor, time = self.predictor, self.stamper.time if self.stamper else None
        has_id = self.id is not None and normalize_name(self.id) in map(normalize_name, names)
        if predictor.policy.ranks_rows and not has_id:
            # A list then breaks ties by all of a row's cells.
            return list(names)
        needed = [self.id, time, *(column.name for column in (*predictor.columns, *predictor.policy.columns))]
        if isinstance(predictor, Foreign):
            opened = predictor.estimator.opened
            needed += [*opened.inputs, *opened.signature, *(predictor.inputs or ())]
        # LightGBM has underscores for the spaces in a name.
        keys = {without_spaces(normalize_name(name)) for name in needed if name}
        return [name for name in names if without_spaces(normalize_name(name)) in keys]

    def score(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
        """Return the id, where there is one, and the results; and what looks wrong with the rows."""
        sparse = [] if self.settings.skip_footer == 0 else check_rows(frame, self.id)
        findings = [Finding("sparse", (), message) for message in sparse]
        working: dict[str, Any] = {}
        if isinstance(model := self.predictor, Model):
            rows = model.read(frame)
            findings += detect(self.settings, Batch(rows, self.profile)) if self.profile else []
            if model.policy.ranks_rows:
                predictions, needed = model.score_batch(rows)
                working = {**needed, TIES: tie_keys(frame, self.id, model.contract.target)}
                working |= kept_for_reasons(frame, model) if self.explainer and model.holds else {}
            else:
                predictions = model.score_rows(rows)
        else:
            predictions = model.score(frame)
            columns = model.for_table(frame, self.settings.select(Dialect)).columns if self.stamper else []
            rows = read_rows(frame, columns)
        if self.stamper:
            working = (working or needed_again(predictions, model, rows)) | to_record(self.stamper, frame, rows)
            if steady_settings(self.settings):
                # So that the order of a file does not decide which of two equally close rows is held.
                working.setdefault(TIES, working["key"])
        results = predictions.to_frame(frame.index)
        if self.explainer:
            results = pd.concat([results, self.explainer.reasons(frame, self.settings.reasons, predictions)], axis=1)
        if self.id and has_columns(frame, [self.id]):
            recorded = ["previous", "control"] if self.settings.control else ["previous"]
            cells, taken = cells_of(frame, self.id), [*results, *recorded] if self.stamper else results
            name = f"{self.id}_id" if normalize_name(self.id) in taken else self.id
            results.insert(0, name, cells if cells.dtype.kind in "iu" else read_ids(cells))
        elif self.id:
            message = f'the id column "{self.id}" is not in the table, so the results have none'
            findings.append(Finding("absent", (self.id,), message))
        return with_working(results, working) if working else results, findings

    def recorder(self, release: Release, output: str, held_open: ExitStack) -> Recorder | None:
        """Return what records the table, if it is to be recorded."""
        if not self.stamper:
            return None
        earlier = earlier_versions(self.settings)
        return Recorder(self.settings, earlier, self.stamper, release.number or 0, output, held_open)

    def finished(self, batches: Iterator[pd.DataFrame], recorder: Recorder | None) -> Iterator[pd.DataFrame]:
        """Return a whole table's results. Those of a list or a recording wait until every batch has been scored."""
        model, reasons = self.predictor, reason_names(self.settings.reasons)
        if isinstance(model, Model) and model.policy.ranks_rows:
            if self.explainer and model.holds:
                batches = with_held_reasons(batches, model, self.explainer, len(reasons))
            if not recorder:
                return ranked(batches, model)
        if not recorder:
            return batches
        # The reasons stay last, after the columns that recording adds.
        return (results[[*results.columns.drop(reasons), *reasons]] for results in recorder.recorded(batches, model))


class BatchWarnings:
    """Says each kind of warning about each column once, however many batches of a table show it."""

    def __init__(self) -> None:
        self.said: set[str] = set()
        self.rows = 0

    def add(self, findings: list[Finding], rows: int) -> None:
        """Take the next batch's findings."""
        where = f"among rows {self.rows + 1:,} to {self.rows + rows:,}, " if self.rows else ""
        for finding in without_repeats(findings, self.said):
            warn(where + finding.message)
        self.rows += rows


def scored_batches(release: Release, source: str | pd.DataFrame, settings: Settings) -> Iterator[pd.DataFrame]:
    """Yield the results of each batch, in order. Where they are recorded, `attrs` has `changes` and any `control`."""
    scorer = BatchScorer.of(release, settings)
    with ExitStack() as stack:
        recorder = scorer.recorder(release, "", stack)
        for results in scorer.finished(_scored(scorer, release, source, settings), recorder):
            if recorder:
                results.attrs["changes"] = recorder.changes.to_dict() if recorder.changes else None
                results.attrs |= {"control": asdict(recorder.control)} if recorder.control else {}
            yield results
    if recorder:
        say("\n".join(recorder.remarks))
        if recorder.changes:
            say(report.as_text(recorder.changes))


def _scored(
    scorer: BatchScorer, release: Release, source: str | pd.DataFrame, settings: Settings
) -> Generator[pd.DataFrame]:
    warnings, batches = BatchWarnings(), batches_of(source, settings, release, [settings.target], scorer.in_use)
    for table in counted(batches, "scoring", lambda table: len(table.frame)):
        results, findings = scorer.score(table.frame)
        for note in table.notes:
            say(f"note: {note}")
        warnings.add(findings, len(results))
        yield results


def _scored_on_cluster(scorer: BatchScorer, table: ParquetTable, cluster: Cluster) -> Generator[pd.DataFrame]:
    scan, warnings = ClusterScan(cluster, table, scorer.in_use, "score-part"), BatchWarnings()
    for note in scan.notes:
        say(f"note: {note}")
    for results, findings in scan.map(scorer.score, "scoring"):
        warnings.add(findings, len(results))
        yield results
