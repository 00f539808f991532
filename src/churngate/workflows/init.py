"""`init`: show how a table is read, and write a project's settings and suite."""

import os
from collections.abc import Iterator
from pathlib import Path

from churngate.config import Settings
from churngate.config.file import settings_text
from churngate.config.urls import public_url
from churngate.data.dataset import Dataset
from churngate.errors import SettingsError, listing
from churngate.expectations.draft import draft
from churngate.expectations.suite import default_path, suite_text
from churngate.findings.detectors import detect
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.steps import read
from churngate.report.columns import columns_text
from churngate.report.text import wrapped


def init(settings: Settings, file: Path, *, force: bool) -> str:
    """Write the settings to `file`, and a suite. Return what to tell the user."""
    data, suite = settings.require("data"), default_path(settings.model_name)
    if not force and (existing := [path for path in (file, suite) if path.exists()]):
        raise SettingsError(f"{existing[0]} exists already", "add --force to overwrite it")
    dataset = read(data, settings, scan=Runtime().scan(data, settings, None))
    dates = [] if dataset.time else [column.name for column in dataset.features if column.kind == "date"]

    def from_file(path: str | Path) -> str:
        return str(path) if "://" in str(path) or Path(path).is_absolute() else os.path.relpath(path, file.parent)

    written: dict[str, object] = {"data": from_file(data), "name": settings.model_name}
    written |= {"positive": dataset.contract.positive}
    written |= {"record": True} if _can_record(dataset) else {}
    written |= {"suite": from_file(suite)} if file.parent != Path() else {}
    for path, text in [
        (suite, suite_text(draft(dataset))),
        (file, settings_text(settings.model_copy(update=written), {"time": dates[0]} if dates else {})),
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    lines = [wrapped(f"warning: {warning}", "  ") for warning in _warnings(dataset, settings)]
    lines += [wrapped(f"note: {note}", "      ") for note in _notes(dataset, dates, settings, file)]
    return "\n".join([columns_text(dataset), "", *lines, f"wrote {file} and {suite}."])


def _can_record(dataset: Dataset) -> bool:
    """Tell whether the table has one row for each id and time, as the ledger needs."""
    contract = dataset.contract
    return bool(contract.id) and not dataset.frame.duplicated(list(filter(None, (contract.id, contract.time)))).any()


def _warnings(dataset: Dataset, settings: Settings) -> Iterator[str]:
    for one in detect(settings, dataset):
        yield f"{one.problem}: {one.message}; {one.remedy}" if one.severity == "critical" else one.message


def _notes(dataset: Dataset, dates: list[str], settings: Settings, file: Path) -> Iterator[str]:
    yield from dataset.notes
    if dates:
        yield (
            f"the table has dates, in {listing(dates, 3)}. If its rows arrive in time, set `time` in {file}, so that "
            "the newest rows judge each model. `churngate backtest` then replays your history"
        )
    if _can_record(dataset):
        yield f"`record` is on in {file}, so a ledger keeps each decision that is served, with its id and cells"
    if any(url and public_url(url) != url for url in (settings.data, settings.population)):
        yield f"{file} leaves out the URL's options that could hold a secret; add back those that do not"
