"""How each column of a table was read."""

import numpy as np

from churngate.data.dataset import Dataset
from churngate.errors import listing, shorten
from churngate.model.reading.cells import normalize_name
from churngate.report.text import aligned


def columns_text(dataset: Dataset) -> str:
    """Return a line for each column: its role, its missing cells and some of its values."""
    rows = [_describe(dataset, name) for name in dataset.roles]
    return aligned([["column", "read as", "missing", "values"], *rows], (0, 1, 3))


def _describe(dataset: Dataset, name: str) -> list[str]:
    row = [shorten(name, 40), dataset.roles[name]]
    if name == dataset.contract.target:
        return [
            *row,
            "",
            f'"{shorten(dataset.contract.positive, 30)}" is positive in '
            f"{np.average(dataset.labels, weights=dataset.sampling_weights):.1%} of {dataset.labelled_rows:,} rows",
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
        return [*row, listing([shorten(cells.names[at], 20) for at in np.argsort(-cells.counts(), kind="stable")], 3)]
    ends = [end(dataset.rows.numbers(column)[~missing]) for end in (np.min, np.max)]
    return [
        *row,
        " to ".join(str(np.datetime64(int(end // 1), "D")) if column.kind == "date" else f"{end:.10g}" for end in ends),
    ]
