"""The descriptions on MLflow's pages of a model and of its versions. Whatever a user has written there stays."""

import hashlib
import re
from collections.abc import Iterator

from mlflow.exceptions import MlflowException

from churngate.errors import cause_of
from churngate.progress import warn
from churngate.report.history import move_sentence, pause_sentence, standing
from churngate.report.text import markdown_literal
from churngate.tracking.lineage import VersionRun, run_of
from churngate.tracking.moves import Move, moves_of, outcome_and_reason
from churngate.tracking.registry import LONGEST_TEXT, Registry, Version

# It follows churngate's own text, and gives its length and its digest. MLflow's pages do not show it.
_MARK = re.compile(r"\n\n<!-- churngate rewrites the text above; write below\. (\d+) (\w+) -->")


def describe(registry: Registry) -> None:
    """Bring the descriptions up to date with the versions and the moves. Failing to must not fail a release."""
    try:
        described = None
        # A racing run may write first what it read last, so each looks again afterwards.
        while (entry := registry.entry()) and (state := (registry.versions(), moves_of(entry))) != described:
            _write(registry, *(described := state))
    except MlflowException as error:
        warn(f"the descriptions in MLflow were not updated: {cause_of(error)}")


def is_touched(version: Version, moves: list[Move]) -> bool:
    """Tell whether the last move may have changed what is true of a version."""
    last = (moves[-1].previous, moves[-1].version) if moves else (None,)
    return version.number in last or version.record.judged_against in last


def merged(text: str, description: str | None) -> str:
    """Put `text` at the top of a description, in place of the last such text unless a user has edited that.

    >>> merged("New.", merged("Old.", "Mine.")) == merged("New.", "Mine.")
    True
    """
    rest = description or ""
    if mark := _MARK.search(rest):
        start = max(mark.start() - int(mark[1]), 0)
        is_untouched = _digest(rest[start : mark.start()]) == mark[2]
        rest = rest[: start if is_untouched else mark.start()] + rest[mark.end() :]
    mark_text = f"<!-- churngate rewrites the text above; write below. {len(text)} {_digest(text)} -->"
    return "\n\n".join(filter(None, [text, mark_text, rest.strip("\n")]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _write(registry: Registry, versions: list[Version], moves: list[Move]) -> None:
    client, name = registry.client, registry.name
    for version in versions:
        if is_touched(version, moves) or not _MARK.search(version.description):
            # A version is registered with its reason as its description.
            is_reason = version.description in (version.record.reason, version.record.reason[:LONGEST_TEXT])
            own = "" if is_reason else version.description
            if (text := merged("\n\n".join(_of_version(registry, version, moves)), own)) != version.description:
                client.update_model_version(name, str(version.number), text)
    text = "\n\n".join(_of_model(registry, versions, moves))
    if (text := merged(text, current := registry.existing().description)) != current:
        client.update_registered_model(name, text)


def _of_model(registry: Registry, versions: list[Version], moves: list[Move]) -> Iterator[str]:
    champion = moves[-1].version if moves else None
    yield f"**Version {champion} is the champion**, the model in use." if champion else "**No version is in use yet.**"
    for version in versions:
        if version.number == champion:
            run = run_of(registry.client, version)
            yield "  \n".join([*_warning(run), *_sources(run, is_adopted=version.record.gate == "adopted")])
    if moves:
        last = vars(moves[-1])
        yield markdown_literal(f"{move_sentence(last)} {pause_sentence([last]) or ''}")
    if versions and versions[-1].number != champion:
        newest = _of_version(registry, versions[-1], moves)
        yield f"**The newest is version {versions[-1].number}.** " + "  \n".join(newest)


def _of_version(registry: Registry, version: Version, moves: list[Move]) -> Iterator[str]:
    run, number = run_of(registry.client, version), version.number
    champion, (outcome, reason) = moves[-1].version if moves else None, outcome_and_reason(version, moves)
    yield f"{standing(number, outcome, [vars(move) for move in moves]).capitalize()}."
    yield from _warning(run)
    yield f"**Why {outcome}:** {markdown_literal(run.cause or reason)}"
    own = [move for move in moves if number in (move.previous, move.version)]
    if since := [move_sentence(vars(move)) for move in own if (move.action, move.version) != ("promote", number)]:
        yield f"**Since then:** {markdown_literal(' '.join(since[-3:]))}"
    if own and number != champion:
        yield "**Next step:** Nothing to do. A rollback can restore it."
    elif not own and version.record.judged_against != champion:
        yield "**Next step:** Nothing to do. The champion has changed since it was judged."
    elif own and outcome != "promoted":
        yield "**Next step:** Nothing to do."
    elif run.step:
        command = f" In a terminal: {run.command}" if run.command else ""
        yield f"**Next step:** {markdown_literal(run.step + command)}"
    yield from _sources(run, is_adopted=outcome == "adopted")


def _warning(run: VersionRun) -> Iterator[str]:
    if run.warning:
        yield f"**Warning:** {markdown_literal(run.warning)} The report has the details."


def _sources(run: VersionRun, *, is_adopted: bool) -> Iterator[str]:
    if run.origin.data:
        yield f"**Data:** {markdown_literal(run.origin.data)}"
    if run.origin.code:
        yield f"**Code:** {markdown_literal(run.origin.code)}"
    if run.page:
        view = "?workflowType=machine_learning"
        report = "" if is_adopted else f", and [its report]({run.page}/artifacts/report.html{view})"
        yield f"See [the run]({run.page}{view}){report}."
