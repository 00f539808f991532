"""`churngate init`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from churngate.config import Settings
from churngate.config.file import DEFAULT_FILE, settings_text
from churngate.config.urls import public_url
from churngate.errors import SettingsError, listing, shorten
from churngate.report.text import aligned, wrapped

if TYPE_CHECKING:
    from churngate.data.dataset import Dataset


def init(options: Namespace, settings: Settings) -> int:
    """Print how each column is read, and write the settings and a suite."""
    data, _ = settings.require("data"), settings.require("target")
    from churngate.expectations.draft import draft
    from churngate.expectations.suite import default_path, suite_text
    from churngate.pipeline.steps import read

    file, suite = options.config or DEFAULT_FILE, default_path(settings.model_name)
    if not options.force and (existing := [path for path in (file, suite) if path.exists()]):
        raise SettingsError(f"{existing[0]} exists already", "add --force to overwrite it")
    dataset = read(data, settings)
    print(
        aligned(
            [
                ["column", "read as", "missing", "values"],
                *(_describe(dataset, name) for name in dataset.roles),
            ],
            (0, 1, 3),
        )
    )
    print()
    for doubt in dataset.doubts:
        print(wrapped(f"warning: {doubt.message}", "  "))
    for note in dataset.notes:
        print(wrapped(f"note: {note}", "      "))
    dates = [] if dataset.time else [column.name for column in dataset.features if column.kind == "date"]
    if dates:
        advice = (
            f"note: the table has dates, in {listing(dates, 3)}. If its rows arrive in time, set `time` in {file}, so "
            "that the newest rows judge each model. `churngate backtest` then replays your history"
        )
        print(wrapped(advice, "      "))
    for finding in dataset.partly_labelled[:1]:
        print(wrapped(f"warning: the labels look incomplete: {finding.message}; {finding.remedy}", "  "))
    for name, reason in dataset.leaks.items():
        print(
            wrapped(
                f'warning: column "{shorten(name)}" {reason}: list it under `drop` or `keep` before the first run',
                "  ",
            )
        )

    def from_file(path: str | Path) -> str:
        return str(path) if "://" in str(path) or Path(path).is_absolute() else os.path.relpath(path, file.parent)

    written = {
        "data": from_file(data),
        "name": settings.model_name,
        "positive": dataset.contract.positive,
    }
    written |= {"suite": from_file(suite)} if file.parent != Path() else {}
    for path, text in [
        (suite, suite_text(draft(dataset))),
        (file, settings_text(settings.model_copy(update=written), {"time": dates[0]} if dates else {})),
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    if any(url and public_url(url) != url for url in (settings.data, settings.population)):
        print(f"note: {file} leaves out the URL's options that could hold a secret; add back those that do not")
    print(f"wrote {file} and {suite}. Next: churngate run" + (f" --config {file}" if options.config else ""))
    return 0


def _describe(dataset: "Dataset", name: str) -> list[str]:
    import numpy as np

    from churngate.model.reading.cells import normalize_name

    row = [shorten(name, 40), dataset.roles[name]]
    if name == dataset.contract.target:
        return [
            *row,
            "",
            f'"{shorten(dataset.contract.positive, 30)}" is positive in '
            f"{dataset.labels.mean():.1%} of {len(dataset.labels):,} rows",
        ]
    column = next((column for column in dataset.features if normalize_name(column.name) == normalize_name(name)), None)
    if column is None:
        return [*row, "", ""]
    missing = dataset.rows.is_missing(column)
    row.append(f"{missing.sum():,}" if missing.any() else "")
    if missing.all():
        return [*row, ""]
    if column.kind == "category":
        cells = dataset.rows.categories(column).merged()
        return [
            *row,
            listing([shorten(cells.names[at], 20) for at in np.argsort(-cells.counts(), kind="stable")], 3),
        ]
    ends = [end(dataset.rows.numbers(column)[~missing]) for end in (np.min, np.max)]
    return [
        *row,
        " to ".join(str(np.datetime64(int(end // 1), "D")) if column.kind == "date" else f"{end:.10g}" for end in ends),
    ]
