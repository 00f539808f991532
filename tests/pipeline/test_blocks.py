"""Which rows of a whole table a cluster's fit would learn from, and with what weights. No cluster is needed to tell."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from churngate.config import Settings
from churngate.data.splitting.keys import row_keys
from churngate.data.splitting.splits import divide
from churngate.model.chain import Link, Provenance
from churngate.pipeline import steps
from churngate.pipeline.cluster.blocks import Block, BlockMaker
from churngate.pipeline.models import fit_spec
from churngate.pipeline.runtime import Runtime
from churngate.training.fits import encode
from churngate.training.recency import age_weights
from tests.support.pipeline import dataset

ROWS = 8000
_rng = np.random.default_rng(0)
# The feature `a` is the row's position, so a block shows which rows it has.
TABLE = pd.DataFrame({"a": np.arange(ROWS) + 0.5, "y": _rng.integers(2, size=ROWS)})
IDS, DAYS = _rng.integers(2000, size=ROWS), _rng.integers(100, size=ROWS)


class Taught:
    """The sample's splits, the positions of the rows that calibrate, and the whole table's block."""

    def __init__(self, frame, *, refit=False, half_life=None, cutoff=None, **values):
        settings = Settings(target="y", max_rows=2000, keep=["a"], **values)
        sample = steps.read(frame, settings, scan=Runtime().scan(frame, settings, None))
        if cutoff is not None:
            sample = replace(
                sample, champion_links=(Link(None, None, provenance=Provenance(sample.contract.split, until=cutoff)),)
            )
        self.sample, self.splits = sample, divide(sample, keys := row_keys(sample), None)
        self.train = self.splits.refit if refit else self.splits.train
        self.by_age = age_weights(self.train.times, half_life)
        data = encode(fit_spec(settings, "xgboost"), self.train, sample.features, self.by_age)
        data = replace(data, held_out=data.held_out[:1])
        self.calibrating = self.train.frame.index[data.folds == data.held_out[0]] - 1
        maker = BlockMaker.of(sample, keys, self.train, data, None if refit else self.splits.boundary, self.by_age)
        table = pd.concat(sample.whole.scan.map(pd.DataFrame.copy, "reading"))
        self.block = Block.joined(maker(table.iloc[at : at + 3000]) for at in range(0, ROWS, 3000))
        self.rows = self.block.matrix[:, 0].astype(int)
        self.flags = np.isin(np.arange(ROWS), self.rows)


@pytest.mark.parametrize("id_name", ["id", None])
def test_every_row_teaches_but_those_of_the_whole_tables_gate_and_of_the_ids_that_calibrate(id_name):
    frame, units = (TABLE.assign(id=IDS), IDS) if id_name else (TABLE, np.arange(ROWS))
    found, whole = Taught(frame, id=id_name), dataset(frame, target="y", id=id_name, keep=["a"])
    in_gate = np.isin(np.arange(ROWS), divide(whole, row_keys(whole), None).gate.positions)
    assert (found.flags == ~in_gate & ~np.isin(units, units[found.calibrating])).all()
    assert found.block.totals.rows == found.flags.sum() > 0.7 * ROWS
    assert (found.block.target == frame["y"][found.rows]).all() and found.block.matrix.dtype == np.float32


def test_rows_that_are_equal_by_chance_teach_in_the_same_share_whatever_their_values():
    found = Taught(TABLE.assign(a=np.arange(ROWS) % 4 + 0.5))
    assert np.bincount(found.rows) == pytest.approx([0.8 * (ROWS - 2000 / 5) / 4] * 4, rel=0.05)
    sample = found.sample
    maker = BlockMaker.of(
        sample,
        keys := row_keys(sample),
        found.train,
        encode(fit_spec(Settings(), "xgboost"), found.train, sample.features),
        None,
        None,
    )
    assert (maker.units(maker.read(sample.frame[::3])) == keys.unit[::3]).all()


def test_in_time_the_rehearsal_stops_a_delay_before_the_gate_and_the_refit_only_at_rows_that_are_too_young():
    frame, timed = TABLE.assign(id=IDS, day=DAYS), {"id": "id", "time": "day", "label_delay": "5"}
    rehearsal, refit = Taught(frame, **timed), Taught(frame, refit=True, **timed)
    for found, last in [(rehearsal, rehearsal.splits.gate.times.min() - 5), (refit, 94)]:
        assert (found.flags == (last >= DAYS) & ~np.isin(IDS, IDS[found.calibrating])).all()
        assert found.block.totals.until == last


def test_new_rows_that_are_dealt_by_id_keep_their_side_outside_the_sample():
    days = DAYS // 20
    found = Taught(TABLE.assign(id=IDS, day=days), id="id", time="day", cutoff=3.0)
    assert not found.flags[found.splits.gate.frame.index - 1].any()
    assert found.flags[days == 4].mean() == pytest.approx(0.25, abs=0.06) and found.flags[days < 4].mean() > 0.9


def test_a_row_weighs_what_it_would_in_the_sample_and_a_treated_row_nothing():
    weights, treated = np.where(np.arange(ROWS) < 3000, 0.5, 20.25), np.arange(ROWS) % 10 == 0
    frame = TABLE.assign(day=DAYS, w=weights, offered=treated * 1)
    found = Taught(frame, time="day", weight="w", treated="offered", half_life=400)
    assert not found.flags[treated].any()
    age = pd.Series(found.by_age).groupby(found.train.times).first()
    assert age.max() > 10 * age.min()
    expected = weights[found.rows] / found.sample.frame["w"].mean() * age[DAYS[found.rows]]
    assert found.block.weights == pytest.approx(expected.to_numpy(), rel=1e-5)
