"""`approve`, `rollback` and `adopt`: the ways in which a person moves the alias."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from churngate.config import Reading, Settings
from churngate.config.file import build_settings
from churngate.config.temporary import temporary_folder
from churngate.data.labels import choose_positive
from churngate.errors import ChurngateError, SettingsError, listing
from churngate.gating.checks import CHECKS
from churngate.model import checksums
from churngate.model.background import Background
from churngate.model.foreign import Inputs, background_in, inputs_of, own_threshold, take_in
from churngate.model.layout import INPUTS_FILE, inputs_to_json
from churngate.model.packed import Packed, UnfitModelError
from churngate.model.policies.ties import tie_order
from churngate.model.reading.cells import Dialect
from churngate.pipeline.row_limit import read_whole
from churngate.pipeline.sources import pack_folder
from churngate.progress import say, warn
from churngate.report.blocks import Shown
from churngate.tables import describe_source
from churngate.tracking.client import connect
from churngate.tracking.loading import fetched, load_version, stored_inputs
from churngate.tracking.moves import Move, current_user, held_back, is_rolled_back, lineage, move_alias, moves_of
from churngate.tracking.packaging import STORED
from churngate.tracking.registry import Record, Registry, Version, champion_of
from churngate.tracking.runs import Run
from churngate.workflows.in_memory import InMemory
from churngate.workflows.orchestrator import Orchestrator
from churngate.workflows.pages import bring_up_to_date

_EVENTS = {"approve": "approved", "rollback": "rolled-back", "adopt": "adopted"}
_LONGEST_REASON = 1000


@dataclass(frozen=True, kw_only=True, repr=False)
class MoveResult(Shown, Move):
    """A move of a name's alias, with anything that whoever made it should know. The history does not keep that."""

    name: str
    note: str | None = None

    def blocks(self) -> list[str]:
        if self.is_repeat:
            further = "To go further back, name a version with --to, or in the form"
            return [f"{self.name}: already rolled back to version {self.version}, so nothing changed. {further}"]
        was = f" (was {self.previous})" if self.previous else ""
        text = f"{self.name}: version {self.version} is the champion{was}"
        if self.churn is not None and self.rows:
            text += f"; the move flips {round(self.churn * self.rows):,} of {self.rows:,} decisions ({self.churn:.2%})"
        return [f"{text}. Note: {self.note}" if self.note else text]


def approve(settings: Settings, version: int, reason: str, by: str | None, orchestrator: Orchestrator) -> MoveResult:
    """Promote a challenger that waits for sign-off, or that the gate held back."""
    step, registry = orchestrator.step, Registry(connect(create=False), settings.model_name)
    planned = step(plan_approval)(registry, version, _checked(reason), by or current_user())
    return step(move)(registry, planned, orchestrator)


def rollback(
    settings: Settings, given: InMemory, to: int | None, reason: str, by: str | None, orchestrator: Orchestrator
) -> MoveResult:
    """Restore an earlier champion, by default the one before today's."""
    step, registry = orchestrator.step, Registry(connect(create=False), settings.model_name)
    planned = step(plan_rollback)(registry, to, _checked(reason), by or current_user(), settings, given)
    return step(move)(registry, planned, orchestrator)


def adopt(
    settings: Settings,
    given: InMemory,
    uri: str,
    reason: str | None,
    by: str | None,
    run: Run,
    orchestrator: Orchestrator,
) -> MoveResult:
    """Make an existing MLflow model the champion. To replace one takes a reason."""
    step, registry = orchestrator.step, Registry(run.client, settings.model_name)
    reason = reason and _checked(reason)
    planned = step(plan_adoption)(registry, uri, reason, by or current_user(), settings, given, run)
    return step(move)(registry, planned, orchestrator)


def _checked(reason: str) -> str:
    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise SettingsError(f"the reason must have 1 to {_LONGEST_REASON:,} characters")
    return reason.strip()


def plan_approval(registry: Registry, number: int, reason: str, by: str) -> Move:
    """Refuse a challenger whose verdict says nothing about today's champion, or that cannot be served."""
    version, champion = registry.version(number), champion_of(registry.entry())
    record = version.record
    if number == champion:
        raise SettingsError(f"version {number} is the champion already")
    if record.gate == "adopted" or record.judged_against != champion:
        then = f"against version {record.judged_against}" if record.judged_against else "against no champion"
        raise SettingsError(
            f"version {number} was judged {then}, and the champion is now version {champion}",
            "run again, to judge a challenger against today's champion; `rollback --to` restores an earlier champion",
        )
    passed = {result["name"] for result in record.checks if result["status"] == "pass"}
    if check := next((one for one in CHECKS if one.is_essential and one.name not in passed), None):
        raise SettingsError(f"version {number} failed the {check.name} check, which nobody can overrule", "run again")
    load_version(registry.client, version)
    rows = record.gate_rows if record.churn is not None else None
    return Move("approve", champion, number, reason, by, churn=record.churn, rows=rows)


def plan_rollback(
    registry: Registry, to: int | None, reason: str, by: str, settings: Settings, given: InMemory
) -> Move:
    """Choose an earlier champion, make sure that it loads, and measure the move. A repeat stays where it is."""
    current, moves = registry.served(), moves_of(registry.entry())
    if is_rolled_back(moves, to):
        return Move("rollback", current.number, current.number, reason, by)
    earlier = sorted({move.version for move in moves if move.version} - {current.number})
    if to is None and (stack := [n for n in lineage(moves) if n != current.number]):
        to = stack[-1]
    if to is None or to not in earlier:
        found = (
            f"version {to} is not an earlier champion" if to else f"no champion came before version {current.number}"
        )
        raise SettingsError(found, f"--to takes one of {listing(earlier)}" if earlier else None)
    load_version(registry.client, registry.version(to))
    churn, rows = _measure(registry, current.number, to, settings, given)
    return Move("rollback", current.number, to, reason, by, churn=churn, rows=rows)


def plan_adoption(
    registry: Registry, uri: str, reason: str | None, by: str, settings: Settings, given: InMemory, run: Run
) -> Move:
    """Copy a model into a run of its own, so that it outlives its source, and register it."""
    champion = champion_of(registry.claim())
    if champion and not reason:
        raise SettingsError(
            f'"{registry.name}" has a champion, version {champion}', "to replace it without the gate, add --reason"
        )
    with fetched(uri) as folder:
        if (folder / STORED).exists():
            raise SettingsError(
                "that model was trained by churngate", "use `approve` or `rollback`, or --champion-scores"
            )
        inputs_of(model := pack_folder(folder))
        positive = choose_positive(model.classes, settings.positive) if model.classes else settings.positive or "1"
        inputs, background = _inputs_fixed(replace(model, positive=positive), folder, settings, given)
        with temporary_folder() as scratch:
            copy = shutil.copytree(folder, Path(scratch, "model"), copy_function=shutil.copyfile)
            copy.chmod(0o700)
            (copy / INPUTS_FILE).write_text(json.dumps(inputs_to_json(inputs, background)), encoding="utf-8")
            checksums.write(copy)
            run.log_folder(copy, "model")
    record = Record(
        reason=f"Adopted from {describe_source(uri)}.",
        positive=positive,
        threshold=settings.threshold,
        own_threshold=own_threshold(replace(model, positive=positive)),
    )
    number = registry.register(run.id, run.model_uri, record)
    churn, rows = _measure(registry, champion, number, settings, given) if champion else (None, None)
    return Move("adopt", champion, number, reason or record.reason, by, churn=churn, rows=rows)


def move(registry: Registry, planned: Move, orchestrator: Orchestrator) -> MoveResult:
    """Move the alias and emit the event, unless the move has been made already."""
    done = planned if planned.is_repeat else move_alias(registry, planned)
    if done.is_repeat:
        return MoveResult(**asdict(done), name=registry.name)
    assert done.version
    result = MoveResult(**asdict(done), name=registry.name, note=held_back(registry.version(done.version), [done]))
    orchestrator.announce(_EVENTS[done.action], registry.name, asdict(done) | {"summary": str(result)})
    say(f"moved the champion alias to version {done.version}")
    bring_up_to_date(registry)
    return result


def _inputs_fixed(model: Packed, folder: Path, settings: Settings, given: InMemory) -> tuple[Inputs, Background]:
    """Test a model, and fix its types and its background on the project's table, if the model can score that."""
    dialect = settings.select(Dialect)
    if settings.data or given.data is not None:
        source = given.source(settings)
        try:
            fixed = take_in(model, frame := read_whole(source, settings, names=inputs_of(model)), dialect)
            return fixed, background_in(frame, fixed, dialect)
        except UnfitModelError:
            raise
        except ChurngateError as error:
            warn(f"the model could not be tried on {describe_source(source)}: {error.message}")
    stored, background = stored_inputs(folder)
    inputs = stored or take_in(model, None, dialect)
    if untyped := [name for name, found in inputs.items() if found is None]:
        say(
            f"note: the model does not say the types of {listing(untyped)}, so in CSV and JSON they are those that "
            "pandas gives each table; to fix them, adopt it with --data and a table like the one that it learnt from"
        )
    return inputs, background


def _measure(
    registry: Registry, replaced: int, to: int, settings: Settings, given: InMemory
) -> tuple[float | None, int | None]:
    """Return the churn between two versions and its number of rows. Failing to must not stop a move."""
    current, target = registry.version(replaced), registry.version(to)
    has_table = bool(settings.data) or given.data is not None
    if not has_table:
        for newer, older in [(current, target), (target, current)]:
            if newer.record.judged_against == older.number and newer.record.churn is not None:
                return newer.record.churn, newer.record.gate_rows
    try:
        if not has_table:
            settings = settings_of(registry, current)
        old, new = (load_version(registry.client, version) for version in (current, target))
        frame = read_whole(given.source(settings), settings, old, [settings.target])
        contract, flags = old.contract or new.contract, settings.select(Dialect)
        frame = frame.iloc[tie_order(frame, contract.id, contract.target)] if contract else frame
        before, after = (release.predictor.with_flags(flags).score(frame) for release in (old, new))
    except Exception as error:
        warn(f"the flips could not be counted, for which --data names a table: {getattr(error, 'message', error)}")
        return None, None
    return float(after.differs_from(before).mean()), len(frame)


def settings_of(registry: Registry, version: Version) -> Settings:
    """Return the settings that name a version's table, and say how to read it."""
    with temporary_folder() as scratch, checksums.reading("settings.json"):
        file = registry.client.download_artifacts(str(version.run_id), "settings.json", str(scratch))
        stored = json.loads(Path(file).read_text(encoding="utf-8"))
    return build_settings({key: stored[key] for key in ("data", "target", *Reading.model_fields) if key in stored})
