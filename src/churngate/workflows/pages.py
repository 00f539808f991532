"""Keep all that is stored about a name true: MLflow's descriptions, the reports and the history's page."""

from contextlib import suppress
from pathlib import Path

from churngate.config.temporary import temporary_folder
from churngate.errors import cause_of
from churngate.progress import warn
from churngate.report.since import since_then, with_box
from churngate.tracking.client import files_of
from churngate.tracking.descriptions import describe, is_touched
from churngate.tracking.moves import Move, moves_of
from churngate.tracking.registry import Registry, Version
from churngate.tracking.reports import REPORT, report_path
from churngate.workflows.history import history_of, page_path, write_page


def bring_up_to_date(registry: Registry) -> None:
    """Rewrite what a new version or a move of the alias has outdated. Failing to must not fail a release."""
    describe(registry)
    try:
        written = None
        # A racing run may write first what it read last, so each looks again afterwards.
        while (entry := registry.entry()) and (moves := moves_of(entry)) != written:
            for version in registry.versions():
                if is_touched(version, moves):
                    _update_report(registry, version, moves)
            if page_path(registry.name).exists():
                write_page(history_of(registry))
            written = moves
    # Each store of MLflow's files raises errors of its own.
    except Exception as error:
        warn(f"the stored reports were not brought up to date: {cause_of(error)}")


def _update_report(registry: Registry, version: Version, moves: list[Move]) -> None:
    """Update both copies. An adopted version has neither, and one that was made from another home only MLflow's."""
    sentences = since_then(version.number, version.record.judged_against, [vars(move) for move in moves])

    def rewrite(file: Path) -> bool:
        page = with_box(before := file.read_bytes().decode(), sentences)
        if page != before:
            file.write_bytes(page.encode())
        return page != before

    with suppress(FileNotFoundError):
        rewrite(report_path(version.name, version.number))
    files = files_of(registry.client, version.run_id) if version.run_id else None
    if files and any(file.path == REPORT for file in files.list_artifacts()):
        with temporary_folder() as scratch:
            if rewrite(copy := Path(files.download_artifacts(REPORT, str(scratch)))):
                files.log_artifact(str(copy))
