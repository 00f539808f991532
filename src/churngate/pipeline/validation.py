"""The step that decides whether a table may be trained on."""

from dataclasses import dataclass, replace

from churngate.config import Settings
from churngate.core.data.dataset import Dataset, refuse_leaks
from churngate.core.data.release import Release
from churngate.core.data.validation import Finding, Validation
from churngate.core.monitoring.drift import Profile
from churngate.core.monitoring.memory import Memory
from churngate.core.monitoring.new_rows import find_damage, rows_to_examine
from churngate.core.splitting.keys import RowKeys, fingerprint, row_keys
from churngate.errors import DataError, shorten
from churngate.expectations.draft import draft
from churngate.expectations.suite import Suite, positive_column, share_expectations
from churngate.model.reading.cells import normalize_name
from churngate.pipeline.runtime import Runtime
from churngate.progress import say, warn

# On fewer rows, a rule such as "99% are present" is broken by luck too often.
_ROWS_FOR_A_SHARE = 300


@dataclass(frozen=True, repr=False)
class ValidTable:
    """A table that has passed validation. `suite` is the one to store with the candidate.

    `population_digest` is empty unless the user has named a population.
    """

    dataset: Dataset
    keys: RowKeys
    digest: str
    suite: Suite
    validation: Validation
    population_digest: str = ""


def validate(dataset: Dataset, settings: Settings, champion: Release | None, runtime: Runtime) -> ValidTable:
    """Hold the table to the user's suite, or else to the champion's or its own draft. Then examine its new rows."""
    # Importing Great Expectations takes seconds, which `init` need not wait for.
    from churngate.expectations.validate import validate as run_suite

    own, drafted = runtime.users_suite(settings), draft(dataset)
    inherited = champion.suite if champion and not settings.redraft else None
    # What the champion's suite says of a column that is no longer used must not hold the project back.
    used = {normalize_name(column.name) for column in dataset.features} | {normalize_name(positive_column(dataset))}
    validation = run_suite(dataset, own or inherited or drafted, None if own else used)
    runtime.record_validation(validation)
    for message in validation.messages("warning"):
        warn(message)
    _refuse("the table breaks its expectations", validation, "edit the suite" if own else "add --redraft")
    refuse_partly_labelled(dataset, settings)
    refuse_leaks(dataset)
    keys = row_keys(dataset)
    if dataset.champion and not (settings.redraft or settings.retarget):
        if findings := _new_rows_findings(dataset, keys, champion.profile if champion else None, own):
            validation = replace(validation, findings=(*findings, *validation.findings))
            runtime.record_validation(validation)
        _refuse("the table looks damaged", validation, "add --redraft")
    digest = fingerprint(dataset, keys)
    runtime.record_table(digest, len(dataset.labels))
    origin = "your suite" if own else "the champion's suite" if inherited else "a suite drafted from it"
    say(
        f"validated it against {origin} ({validation.expectations} expectations); "
        f'"{shorten(dataset.contract.positive)}" is positive'
    )
    return ValidTable(dataset, keys, digest, own or drafted, validation)


def refuse_partly_labelled(dataset: Dataset, settings: Settings) -> None:
    """Stop where, in some period, only the rows of one class have their labels yet."""
    if dataset.partly_labelled and not settings.redraft:
        raise DataError(f"the labels look incomplete: {dataset.partly_labelled[0]}", dataset.partly_labelled[1])


def _new_rows_findings(dataset: Dataset, keys: RowKeys, stored: Suite | None, own: Suite | None) -> list[Finding]:
    from churngate.expectations.validate import validate as run_suite

    links = dataset.champion_links
    profile = Profile.from_dict(stored, links[0].scorer.columns) if stored and links else None
    memory = Memory.from_dict(stored["memory"]) if stored and "memory" in stored else None
    sets = rows_to_examine(dataset, keys, memory)
    findings = find_damage(dataset, keys, sets, profile, memory)
    name, at = next(iter(sets.items()))
    if own and name != "rows" and len(at) >= _ROWS_FOR_A_SHARE:
        found = run_suite(dataset.take(at), share_expectations(own)).findings
        broken = [finding for finding in found if finding.severity == "critical"]
        findings += [replace(finding, message=f"in {len(at):,} {name}, {finding.message}") for finding in broken]
    return findings


def _refuse(problem: str, validation: Validation, way_out: str) -> None:
    if failures := validation.messages("critical"):
        more = [f"and {len(failures) - 5} more"] if len(failures) > 5 else []
        raise DataError(
            "\n  ".join([f"{problem}:", *failures[:5], *more]), f"correct the export; if the change is real, {way_out}"
        )
