"""Remember which rows a version learnt from, and notice when such rows reach a later gate."""

from collections.abc import Iterator, Sequence

import numpy as np

from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import Keys, RowKeys, content_keys, mix
from churngate.data.splitting.splits import Part, Splits
from churngate.model.chain import Link, Provenance
from churngate.model.reading.cells import Flags
from churngate.model.reading.columns import Column

_REMEMBERED = 256
# Rows with equal values can meet by chance. A fresh draw of the splits puts a fifth of the old rows in the gate.
_FEWEST_MATCHES, _SMALLEST_SHARE = 5, 0.05


def provenance_of(dataset: Dataset, keys: RowKeys, train: Part, columns: Sequence[Column]) -> Provenance:
    """Describe the training rows of a model that reads these columns."""
    rows = _lowest(content_keys(dataset, keys, columns)[train.positions])
    ids = () if keys.loose_id is None else _lowest(keys.loose_id[train.positions])
    return Provenance(dataset.contract.split, rows, ids, None if train.times is None else float(train.times.max()))


def overlap_notes(dataset: Dataset, keys: RowKeys, splits: Splits) -> Iterator[str]:
    """Say so where the champion, or an ancestor inside it, learnt from today's gate rows."""
    in_gate, contents = _in_gate(dataset, splits), dict[tuple[Column, ...], Keys]()

    def share_learnt(link: Link) -> float:
        provenance, columns = link.provenance, link.scorer.columns
        # In time order an id, or the same values, may well come again in a later period.
        if dataset.time and provenance.split == dataset.contract.split:
            return 0.0
        shares = [0.0 if keys.loose_id is None else _share_known(keys.loose_id, provenance.ids, in_gate)]
        if all(column in dataset.rows.values for column in columns):
            if columns not in contents:
                contents[columns] = content_keys(dataset, keys, columns)
            shares.append(_share_known(contents[columns], provenance.rows, in_gate))
        return max(shares)

    for position, link in enumerate(dataset.champion_links):
        if any(column.foreign for column in link.scorer.columns):
            if not position:
                yield "the champion was trained elsewhere. If it learnt from the gate rows, they flatter it"
            continue
        who = f"version {link.version}, which the champion contains," if position else "the champion"
        share = share_learnt(link)
        learnt = f"learnt from about {share:.0%} of the gate rows" if share else "may have learnt from the gate rows"
        if link.provenance.split != dataset.contract.split:
            cause = "the table is not split by the same columns as it was then. --id keeps the splits stable"
        elif share:
            cause = "the ids or the values that they are split by are written differently, as when a spreadsheet "
            cause += "drops leading zeros. Export them as before"
        elif not link.provenance.rows and keys.coincident > 0.01 * len(in_gate):
            cause = "rows that are equal by chance were then kept in one split"
        else:
            continue
        yield f"{who} {learnt}, which flatters it. Rows have moved between splits, since {cause}"
        return


def _in_gate(dataset: Dataset, splits: Splits) -> Flags:
    return np.bincount(splits.gate.positions, minlength=len(dataset.labels)) > 0


def _lowest(keys: Keys) -> tuple[int, ...]:
    # Scrambled again, since the lowest of the hashes that decide the split are all in one split.
    keys = mix(keys)
    few = np.partition(keys, 8 * _REMEMBERED)[: 8 * _REMEMBERED] if len(keys) > 8 * _REMEMBERED else keys
    return tuple(np.unique(few)[:_REMEMBERED].tolist())


def _share_known(keys: Keys, remembered: Sequence[int], in_gate: Flags) -> float:
    """Estimate the share of gate rows that are among the remembered ones and are not in another split too."""
    if not remembered:
        return 0.0
    keys = mix(keys)
    sampled, known = keys <= np.uint64(max(remembered)), np.array(remembered, dtype=np.uint64)
    gate_only = np.setdiff1d(keys[sampled & in_gate], keys[sampled & ~in_gate])
    matches, found = int(np.isin(gate_only, known).sum()), int(np.isin(known, keys[sampled]).sum())
    return matches / len(gate_only) if matches >= max(_FEWEST_MATCHES, _SMALLEST_SHARE * found) else 0.0
