"""The list of detectors, and what becomes of their findings: a warning, a refusal, or a refusal that is accepted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pkgutil import resolve_name

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.profile.distance import Distance
from churngate.errors import DataError
from churngate.findings.evidence import Batch, TableWithSuite, TrainedModel
from churngate.findings.finding import Finding, shell_safe
from churngate.findings.new_rows import NewRows
from churngate.model.reading.cells import normalize_name
from churngate.progress import warn

# Each detector is a function in this folder, listed with the type of what it looks at. It takes that and the settings,
# and yields findings. It is imported only when needed: `predict` and `init` must not wait for Great Expectations.
# They run in this order. Labels come after columns, since a broken column makes sound labels look wrong.
DETECTORS: dict[str, type] = {
    "misreads:find_misreads": Dataset,
    "broken_expectations:find_broken_expectations": TableWithSuite,
    "incomplete_labels:find_incomplete_labels": Dataset,
    "leaky_columns:find_leaky_columns": Dataset,
    "damaged_columns:find_damaged_columns": NewRows,
    "damaged_labels:find_damaged_labels": NewRows,
    "broken_expectations:find_broken_shares": NewRows,
    "leaky_models:find_leaks_in_model": TrainedModel,
    "unfamiliar_columns:find_unfamiliar_columns": Batch,
    "drift:find_drift": Distance,
}
_MOST_LISTED = 5


def detect(settings: Settings, *evidence: object) -> list[Finding]:
    """Return all that the detectors of this evidence find. None is accepted, and none ends the search."""
    return [finding for findings in _by_detector(settings, evidence) for finding in findings]


def detect_until_critical(settings: Settings, *evidence: object) -> list[Finding]:
    """Return the findings, up to those of the first detector that has a critical one which is not accepted.

    One that `accept` names becomes a warning. `redraft` passes over all that can be accepted.
    """
    accepted = {normalize_name(shell_safe(name)) for name in settings.accept}
    findings: list[Finding] = []
    for found in _by_detector(settings, evidence):
        for one in found:
            if one.severity != "critical" or not one.can_accept:
                findings.append(one)
            elif normalize_name(one.name) in accepted:
                findings.append(replace(one, severity="warning", message=f'{one.message} (accepted as "{one.name}")'))
            elif not settings.redraft:
                findings.append(one)
        if any(one.severity == "critical" for one in findings):
            break
    return findings


def warn_or_stop(findings: Sequence[Finding]) -> None:
    """Say each warning, and then refuse the table if any finding is critical."""
    for warning in warnings_among(findings):
        warn(warning.message)
    if critical := [one for one in findings if one.severity == "critical"]:
        raise _refusal(critical)


def warnings_among(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Return the findings that a verdict shows."""
    return tuple(one for one in findings if one.severity == "warning")


def _by_detector(settings: Settings, evidence: Sequence[object]) -> Iterator[list[Finding]]:
    for detector, looks_at in DETECTORS.items():
        for one in evidence:
            if isinstance(one, looks_at):
                yield list(resolve_name(f"{__package__}.{detector}")(one, settings))


def _refusal(critical: Sequence[Finding]) -> DataError:
    first, listed = critical[0], critical[:_MOST_LISTED]
    message, hint = f"{first.problem}: {first.message}", first.remedy
    if len(critical) > 1:
        # A page, a Prefect state and an event show these lines with no break between them.
        lines = [f"({number}) {one.message.removesuffix('.')}." for number, one in enumerate(listed, 1)]
        if more := len(critical) - len(listed):
            lines.append(f"And {more} more.")
        message = "\n  ".join([f"{first.problem}:", *lines])
    if flags := " ".join(dict.fromkeys(f'--accept "{one.name}"' for one in listed if one.can_accept)):
        hint += f"; if the table is right as it is, add {flags}, or add --redraft to accept any change"
    return DataError(message, hint)
