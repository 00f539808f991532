"""Find the dropped columns whose cells a retrain need not hold, such as long notes."""

from collections.abc import Sequence
from dataclasses import dataclass

from churngate.config import Settings
from churngate.data.release import Release
from churngate.expectations.suite import Suite, texts_in
from churngate.model.reading.cells import normalize_name


@dataclass(frozen=True)
class AllBut:
    """Every column is in use but those with these normalised `names`. It can be sent to a worker."""

    names: frozenset[str]

    def __call__(self, header: Sequence[str]) -> list[str]:
        return [name for name in header if normalize_name(name) not in self.names]


def dropped_columns(settings: Settings, champion: Release | None) -> set[str]:
    """Return the normalised names of the columns that are dropped, today or for the champion."""
    earlier = champion.contract.dropped if champion and champion.contract else ()
    return set(map(normalize_name, (*settings.drop, *earlier)))


def without_dropped(
    dropped: set[str], settings: Settings, versions: Sequence[Release], suite: Suite | None
) -> AllBut | None:
    """Return the columns in use, or None where any may be.

    A dropped column stays if one of the `versions` that will score the rows reads it, or if its name is anywhere in
    the other settings or the user's suite: a segment, an amount or a rule may be of such a column.
    """
    models = [model for version in versions if (model := version.trained_model)]
    is_foreign = len(models) < len(versions) or any(column.foreign for model in models for column in model.columns)
    # A list with no id breaks its ties by all of a row's cells.
    is_list = settings.top or any(model.policy.ranks_rows for model in models)
    if is_foreign or settings.challenger or (is_list and not settings.id):
        return None
    read = set[str | None]()
    for model in models:
        contract = model.contract
        read |= {column.name for column in (*model.columns, *model.policy.columns, *contract.split_by)}
        read |= {contract.id, contract.time, contract.weight, contract.treated}
    others = settings.model_dump(mode="json", exclude={"drop", "data", "query", "columns"})
    text = normalize_name(" ".join([*texts_in(others), *texts_in(suite)]))
    unread = dropped - {normalize_name(name) for name in read if name}
    return AllBut(frozenset(name for name in unread if name not in text))
