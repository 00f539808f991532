"""What a report says of a candidate's columns: how much it relies on each, and among which rows its flips are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.data.time_column import time_text
from churngate.explaining.attribution import reliance
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Flags, normalize_name
from churngate.model.reading.columns import Column, Rows

_MOST_GROUPS, _FEWEST_FLIPS = 5, 5
# So many groups are looked at that a smaller excess, in standard errors, would often be chance.
_CLEAR = 4.0


def reliance_table(candidate: Scorer, champion: Scorer | None, rows: Rows) -> list[dict[str, Any]]:
    """Return each column's reliance for both models, the candidate's highest first. A column not read has 0."""
    table: dict[str, dict[str, Any]] = {}
    for who, scorer in (("candidate", candidate), ("champion", champion)):
        for name, value in reliance(scorer, rows).items() if scorer else ():
            blank = {"column": name, "candidate": 0.0, "champion": 0.0 if champion else None}
            table.setdefault(normalize_name(name), blank)[who] = value
    return sorted(table.values(), key=lambda entry: -entry["candidate"])


def concentrations(part: Part, columns: tuple[Column, ...], flips: Flags) -> list[dict[str, Any]]:
    """Return the groups of rows that flip clearly more than the rest: at most one for each column."""
    rate, found = flips.mean(), []
    for column in columns if 0 < rate < 1 else ():
        groups = [
            ((count - rate * chosen.sum()) / np.sqrt(rate * (1 - rate) * chosen.sum()), words, chosen)
            for words, chosen in _groups(part.rows, column)
            if (count := flips[chosen].sum()) >= _FEWEST_FLIPS
        ]
        found += [(column.name, *group) for group in sorted(groups, key=lambda group: -group[0])[:1]]
    return [
        {
            "column": name,
            "value": words,
            "rows": part.weights.mean(chosen),
            "flips": part.weights.mean(chosen & flips) / part.weights.mean(flips),
            "churn": part.weights.where(chosen).mean(flips[chosen]),
        }
        for name, excess, words, chosen in sorted(found, key=lambda group: -group[1])[:_MOST_GROUPS]
        if excess >= _CLEAR
    ]


def _groups(rows: Rows, column: Column) -> Iterator[tuple[str, Flags]]:
    """Yield a column's missing rows, and its most common categories or else its fifths."""
    yield "(missing)", (missing := rows.is_missing(column))
    if column.kind == "category":
        cells = rows.categories(column)
        yield from ((cells.names[code], cells.codes == code) for code in np.argsort(-cells.counts())[:30])
    elif not missing.all():
        values = rows.numbers(column)
        fifths = np.nanquantile(values, [0.2, 0.4, 0.6, 0.8]).searchsorted(values)
        for fifth in np.unique(fifths[~missing]):
            inside = values[chosen := (fifths == fifth) & ~missing]
            ends = (
                time_text(end, column) if column.kind == "date" else f"{end:.6g}"
                for end in (inside.min(), inside.max())
            )
            yield " to ".join(dict.fromkeys(ends)), chosen
