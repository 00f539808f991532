"""The pass over every row of a table that was sampled: each cell is read, held to the row rules, and fingerprinted."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from churngate.data.batch_reader import BatchReader
from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import mix, row_fingerprints, row_keys
from churngate.expectations.every_row import Tally, tallies
from churngate.expectations.rule import Rule


@dataclass(frozen=True, repr=False)
class Seen:
    """So many `labelled` rows, two `sums` of their hashes, which no order changes, and each rule's tally."""

    labelled: int
    sums: tuple[int, int]
    tallies: list[Tally]

    def __add__(self, other: "Seen") -> "Seen":
        sums = (self.sums[0] + other.sums[0]) % 2**64, (self.sums[1] + other.sums[1]) % 2**64
        added = [ours + theirs for ours, theirs in zip(self.tallies, other.tallies, strict=True)]
        return Seen(self.labelled + other.labelled, sums, added)


def check_every_row(sample: Dataset, rules: Sequence[Rule]) -> tuple[Dataset, str, dict[Rule, Tally]]:
    """Return the sample with its table's true size, the table's digest, and the tallies of the rules about rows."""
    assert sample.whole is not None
    rules = [rule for rule in rules if rule.is_about_rows and set(rule.columns) <= set(sample.frame)]
    results = sample.whole.scan.map(partial(_in_batch, BatchReader.of(sample), rules), "checking every row")
    seen = sum(results, next(results))
    digest = hashlib.sha256(repr((seen.labelled, seen.sums)).encode()).hexdigest()[:32]
    sample = replace(sample, whole=replace(sample.whole, labelled=seen.labelled))
    return sample, digest, dict(zip(rules, seen.tallies, strict=True))


def _in_batch(read: BatchReader, rules: Sequence[Rule], frame: pd.DataFrame) -> Seen:
    batch = read(frame)
    hashes = row_fingerprints(batch, row_keys(batch)) if len(batch.labels) else np.zeros(0, dtype=np.uint64)
    return Seen(len(hashes), (int(hashes.sum()), int(mix(hashes).sum())), tallies(batch, rules))
