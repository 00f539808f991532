"""Read a table of outcomes: an id, a label and perhaps a time in each row."""

import numpy as np
import pandas as pd

from churngate.data.inference import infer_column
from churngate.data.splitting.keys import keys_of_ids
from churngate.data.time_column import check_times
from churngate.data.treatment import read_treated
from churngate.errors import DataError, listing, pluralize, shorten
from churngate.model.reading.cells import Floats, read_ids
from churngate.model.reading.columns import Column, Contract, cells_of, has_columns, read_rows
from churngate.monitoring.labels_and_weights import Marks

# With more contradictions than this, the table is not what it is taken for, and the rest would be no fair sample.
_MOST_CONTRADICTED = 0.05


def read_outcomes(frame: pd.DataFrame, contract: Contract, clock: Column, notes: list[str]) -> pd.DataFrame:
    """Return each id's `key`, `id`, `label`, `count` and `line`, once for each time.

    It has their `time`, and whether they were `treated`, if the table does. A row with no label stays, with NaN, so
    that its scoring does not take the outcome of a neighbouring time. `clock` says whether the ledger's times are
    dates or numbers.
    """
    assert contract.id
    ids = read_ids(cells_of(frame, contract.id, "outcomes are joined to the ledger by id; --id names its column"))
    cells_of(frame, contract.target, "it holds the outcomes; --target names another column")
    marks = Marks.read(frame, contract, ())
    _require_both_classes(marks, contract)
    counts = 1.0 if marks.counts is None else marks.counts
    found = pd.DataFrame({"key": keys_of_ids(ids), "id": ids.array, "label": marks.labels, "count": counts})
    found["line"] = np.arange(len(frame))
    if contract.treated:
        found["treated"] = read_treated(frame, contract.treated, contract.dialect)
    if contract.time and has_columns(frame, [contract.time]):
        found["time"] = _times(frame, contract, clock)
    if nameless := int((found["id"] == "").sum()):
        notes.append(f"left out {pluralize(nameless, 'row')} of outcomes with no id")
    return _once_each(found[found["id"] != ""], notes)


def _require_both_classes(marks: Marks, contract: Contract) -> None:
    labels, target = marks.labels[marks.known], shorten(contract.target)
    if not len(labels):
        raise DataError(f'the target "{target}" is empty in all {len(marks.labels):,} rows', "an audit needs outcomes")
    if labels.min() == labels.max():
        raise DataError(
            f'every outcome in "{target}" is {listing([contract.positive if labels[0] else contract.negative])}',
            "an id that is not listed has no outcome yet, so list those of both classes",
        )


def _times(frame: pd.DataFrame, contract: Contract, clock: Column) -> Floats:
    assert contract.time
    cells = cells_of(frame, contract.time)
    column = infer_column(contract.time, cells, contract.dialect)
    check_times(cells, column, rows := read_rows(frame, [column]))
    if column.kind != clock.kind:
        raise DataError(
            f'column "{shorten(contract.time)}" holds {column.kind}s, and the ledger\'s times are {clock.kind}s',
            "write the times as they were when the rows were scored",
        )
    return rows.numbers(column)


def _once_each(found: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Count a repeated outcome once, and a contradicted one not at all."""
    by = ["key", "time"] if "time" in found else ["key"]
    if not found.duplicated(by).any():
        return found
    groups, same = found.groupby(by, sort=False)["label"], "id and time" if "time" in found else "id"
    is_contradicted = groups.transform("min") < groups.transform("max")
    if repeats := int(found[~is_contradicted].dropna(subset="label").duplicated(by).sum()):
        notes.append(f"left out {pluralize(repeats, 'outcome')} that another row with the same {same} gives already")
    found = found.assign(label=groups.transform("max").mask(is_contradicted), is_contradicted=is_contradicted)
    if "treated" in found:
        found["treated"] = found.groupby(by, sort=False)["treated"].transform("max")
    found = found.drop_duplicates(by)
    if len(wrong := found["id"][found.pop("is_contradicted")]):
        fault = f"rows with the same {same} have opposite outcomes, in {pluralize(len(wrong), 'case')}: "
        fault += listing(wrong.unique(), 3)
        if len(wrong) > _MOST_CONTRADICTED * (found["label"].count() + len(wrong)):
            hint = "" if "time" in found else ", or name the column that tells them apart with --time"
            raise DataError(fault, f"keep one outcome for each {same}{hint}")
        notes.append(f"{fault}. They count as having none")
    return found
