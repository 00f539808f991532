"""The step that decides whether a table may be trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from churngate.config import Settings
from churngate.data.dataset import Dataset, refuse_leaks
from churngate.data.profile.memory import Memory
from churngate.data.profile.profile import Profile
from churngate.data.release import Release
from churngate.data.splitting.keys import RowKeys, fingerprint, row_keys
from churngate.data.validation import Finding, Validation
from churngate.errors import DataError, shorten
from churngate.expectations.draft import draft
from churngate.expectations.suite import Suite, positive_column, share_expectations
from churngate.findings.new_rows import find_damage, rows_to_examine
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
    if not own:
        validation = replace(validation, findings=tuple(one.given(settings.accept) for one in validation.findings))
    runtime.record_validation(validation)
    for message in validation.messages("warning"):
        warn(message)
    _refuse("the table breaks its expectations", validation.findings, is_own_suite=bool(own))
    accepted = refuse_partly_labelled(dataset, settings)
    refuse_leaks(dataset)
    keys = row_keys(dataset)
    findings = list(accepted)
    if dataset.champion and not (settings.redraft or settings.retarget):
        findings += _new_rows_findings(dataset, keys, champion.profile if champion else None, own, settings.accept)
    if findings:
        validation = replace(validation, findings=(*findings, *validation.findings))
        runtime.record_validation(validation)
        _refuse("the table looks damaged", findings)
    for finding in findings:
        warn(finding.message)
    digest = fingerprint(dataset, keys)
    runtime.record_table(digest, len(dataset.labels))
    origin = "your suite" if own else "the champion's suite" if inherited else "a suite drafted from it"
    say(
        f"validated it against {origin} ({validation.expectations} expectations); "
        f'"{shorten(dataset.contract.positive)}" is positive'
    )
    return ValidTable(dataset, keys, digest, own or drafted, validation)


def refuse_partly_labelled(dataset: Dataset, settings: Settings) -> list[Finding]:
    """Stop where, in some rows, only those of one class have their labels yet. Return the accepted findings."""
    findings = [] if settings.redraft else [finding.given(settings.accept) for finding in dataset.partly_labelled]
    if failures := [finding for finding in findings if finding.severity == "critical"]:
        raise DataError(
            f"the labels look incomplete: {failures[0].message}",
            f"{failures[0].remedy}; if they are right as they are, {_accepting(failures[:1])}",
        )
    return findings


def _new_rows_findings(
    dataset: Dataset, keys: RowKeys, stored: Suite | None, own: Suite | None, accept: Sequence[str]
) -> list[Finding]:
    from churngate.expectations.validate import validate as run_suite

    links = dataset.champion_links
    profile = Profile.from_dict(stored, links[0].scorer.columns) if stored and links else None
    memory = Memory.from_dict(stored["memory"]) if stored and "memory" in stored else None
    sets = rows_to_examine(dataset, keys, memory)
    findings = find_damage(dataset, keys, sets, profile, memory, accept)
    name, at = next(iter(sets.items()))
    if own and name != "rows" and len(at) >= _ROWS_FOR_A_SHARE:
        found = run_suite(dataset.take(at), share_expectations(own)).findings
        broken = [finding for finding in found if finding.severity == "critical"]
        findings += [replace(one, message=f"in {len(at):,} {name}, {one.message}").given(accept) for one in broken]
    return findings


def _refuse(problem: str, findings: Sequence[Finding], *, is_own_suite: bool = False) -> None:
    if failures := [finding for finding in findings if finding.severity == "critical"]:
        lines = [finding.message for finding in failures[:5]]
        if len(failures) > 1:
            # A page, a Prefect state and an event show these lines with no break between them.
            lines = [f"({number}) {line.removesuffix('.')}." for number, line in enumerate(lines, 1)]
        more = [f"And {len(failures) - 5} more."] if len(failures) > 5 else []
        way_out = (
            "edit the suite" if is_own_suite else f"{_accepting(failures[:5])}, or add --redraft to accept any change"
        )
        raise DataError(
            "\n  ".join([f"{problem}:", *lines, *more]),
            f"correct the export; if the change is real, {way_out}",
        )


def _accepting(findings: Sequence[Finding]) -> str:
    return "add " + " ".join(dict.fromkeys(f'--accept "{finding.name}"' for finding in findings))
