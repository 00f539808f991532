"""Find out who was treated in a table, and with what chance: from its own column, and from the ledger."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import Keys, keys_of_ids, keys_of_rows, mix
from churngate.data.treatment import Treatment, read_treated
from churngate.errors import DataError, shorten
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Flags, Floats, read_ids
from churngate.model.reading.columns import Column, Contract, Rows, cells_of, has_columns
from churngate.training.propensity import estimated_chance


@dataclass(frozen=True, repr=False)
class Cases:
    """A table's raw rows, and those that are read of them: the `features` that a choice may have gone by, and the time.

    `delay` is how long an outcome takes, and `champion` the model whose scores the choice may have gone by too.
    """

    frame: pd.DataFrame
    contract: Contract
    rows: Rows
    features: tuple[Column, ...]
    time: Column | None = None
    delay: float = 0.0
    champion: Predictor | None = None

    @property
    def keys(self) -> Keys | None:
        """The hashes of their ids, if they have any."""
        name = self.contract.id
        return keys_of_ids(read_ids(cells_of(self.frame, name))) if name and has_columns(self.frame, [name]) else None


@dataclass(frozen=True, repr=False)
class Offers:
    """What the ledger says of each row: whether it was to be `treated`, with what `chance`, or was a `control`."""

    treated: Flags
    chance: Floats
    control: Flags


# Returns None where the ledger has no offer to any of the rows.
FindOffers = Callable[[Cases], Offers | None]


def treatment_of(cases: Cases, offers: Offers | None) -> Treatment | None:
    """Return None where nobody was treated. The table's column wins over the ledger, since not every offer is sent."""
    name, count = cases.contract.treated, len(cases.frame)
    offers = offers or Offers(np.zeros(count, dtype=bool), np.zeros(count), np.zeros(count, dtype=bool))
    has_column = name is not None and has_columns(cases.frame, [name])
    treated = read_treated(cases.frame, name, cases.contract.dialect) if name and has_column else offers.treated
    if not treated.any():
        return None
    chance, undrawn = offers.chance.copy(), ~((offers.chance > 0) & (offers.chance < 1))
    if has_column:
        chance[undrawn] = _estimated(cases, offers, treated, undrawn) if treated[undrawn].any() else 0.0
    return Treatment.of(treated, chance, np.where(undrawn, ~treated, offers.control))


def _estimated(cases: Cases, offers: Offers, treated: Flags, chosen: Flags) -> Floats:
    """Estimate some rows' chances. They are put in order of hash, so that the file's order makes no difference."""
    rows, columns = cases.rows, sorted((*cases.features, *filter(None, [cases.time])), key=lambda one: one.name)
    numbers = [offers.chance, *([cases.champion.score(cases.frame).calibrated] if cases.champion else [])]
    for column in columns:
        if column.kind == "category":
            cells = rows.categories(column)
            numbers.append(np.append(np.argsort(np.argsort(cells.names)), -1)[cells.codes])
        else:
            numbers.append(rows.numbers(column))
    content = keys_of_rows(rows, columns) + mix(numbers[1 if cases.champion else 0].view(np.uint64))
    units = content if (keys := cases.keys) is None else keys
    order = np.argsort(mix(units) + content + treated.astype(np.uint64), kind="stable")
    at, chance = order[chosen[order]], np.zeros(len(chosen))
    chance[at] = estimated_chance(np.column_stack(numbers)[at], treated[at], units[at])
    return chance[chosen]


def with_treatment(dataset: Dataset, find_offers: FindOffers | None) -> Dataset:
    """Add who was treated to a table that is to be learnt from."""
    cases = Cases(
        dataset.frame,
        dataset.contract,
        dataset.rows,
        dataset.features,
        dataset.time,
        dataset.label_delay,
        dataset.champion,
    )
    if (treatment := treatment_of(cases, find_offers(cases) if find_offers else None)) is None:
        return dataset
    source = f'column "{shorten(name)}"' if (name := dataset.contract.treated) else "the ledger"
    note = f"by {source}, {treatment.treated.sum():,} rows were treated, so their outcomes are not learnt from"
    if standing := int((treatment.weights > 1.5).sum()):
        note += f"; {standing:,} like them that were left alone stand for them"
    return replace(dataset, treatment=treatment, notes=(note, *dataset.notes))


def require_treated_column(frame: pd.DataFrame, known: Contract | None) -> None:
    """Refuse a table that has lost the champion's column, whose treated rows would pass for untreated."""
    if known and known.treated and not has_columns(frame, [known.treated]):
        raise DataError(
            f'the champion\'s table said who was treated in column "{shorten(known.treated)}", and this one lacks it',
            "export it again, or name another with --treated; if nobody was treated, or the ledger knows who was, "
            "add --redraft",
        )
