"""Have XGBoost learn from every row of a table that was sampled. The sample gives its encoder and calibrator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, ClassVar

import numpy as np

from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import RowKeys
from churngate.data.splitting.splits import Part
from churngate.data.splitting.timeline import Boundary
from churngate.errors import DataError
from churngate.model.calibration import Calibration
from churngate.model.probabilities import Scorer, raw_scores
from churngate.model.reading.cells import Floats
from churngate.pipeline.cluster.blocks import Block, BlockMaker, Totals
from churngate.pipeline.cluster.connection import Cluster
from churngate.pipeline.cluster.scan import ClusterScan
from churngate.progress import counted, say
from churngate.training.estimators import for_storage
from churngate.training.fits import Fit, TrainingData

_LOADING = "loading the rows into the workers"


@dataclass(frozen=True, repr=False)
class WholeFit:
    """Fits to all the rows of a `sample`'s table that are like its training rows, or like its refit's."""

    kind: ClassVar[str] = "xgboost"

    cluster: Cluster
    sample: Dataset
    keys: RowKeys

    def takes(self, data: TrainingData) -> bool:
        """Tell whether some data is for the kind of model that can be fitted so."""
        return data.spec.kind == self.kind

    def fit(self, data: TrainingData, train: Part, boundary: Boundary | None, by_age: Floats | None) -> Fit:
        """Return what `fits.fit` would. The folds that `data` holds out stop the boosting, and are scored."""
        # Imported late, since it needs two extras.
        from churngate.pipeline.cluster.boosting import HeldRows, fit_across

        maker = BlockMaker.of(self.sample, self.keys, train, data, boundary, by_age)
        totals, loaded = self._load(maker)
        held = [HeldRows(one.rows, loaded[at]) for at, one in enumerate(totals) if one.rows]
        loaded.clear()
        if not (total := sum(totals[1:], totals[0])).taught.all():
            raise DataError("too few rows: all those of one class are needed to calibrate on", "add rows of that class")
        say(f"the workers hold {total.rows:,} rows for XGBoost to learn from")
        unseen = data.examples.take(rows := np.flatnonzero(np.isin(data.folds, data.held_out)))
        options = data.spec.hyperparameters | {"random_state": data.spec.seed} | _balance(total)
        booster = fit_across(self.cluster, options, held, unseen)
        scorer = Scorer(self.kind, data.encoder, for_storage(data.spec, [booster], data.examples), Calibration())
        fit = Fit(scorer, rows, raw_scores(booster, unseen.matrix), members=[booster], taught=total.rows)
        return replace(fit, until=total.until) if self.sample.time else fit

    def _load(self, maker: BlockMaker) -> tuple[list[Totals], list[list[Any]]]:
        """Return each block's totals, and futures of its arrays."""
        names = ["totals", "matrix", "target", *(["weights"] if maker.is_weighted else [])]
        # Each block is taken apart as soon as it is made, and then let go.
        fields = [
            (size, [self.cluster.submit(getattr, block, name, priority=1) for name in names])
            for size, block in self._blocks(maker)
        ]
        waited = counted(fields, _LOADING, lambda field: field[0], sum(size for size, _ in fields))
        return [self.cluster.result(futures[0]) for _, futures in waited], [futures[1:] for _, futures in fields]

    def _blocks(self, maker: BlockMaker) -> Iterator[tuple[int, Any]]:
        """Yield a number of the table's rows, and a future of their block."""
        assert self.sample.whole is not None
        if isinstance(scan := self.sample.whole.scan, ClusterScan):
            yield from ((len(part.rows), future) for part, future in scan.begin(maker, Block.joined))
            return
        say("note: the rows pass through this process; the workers would read a Parquet file or folder themselves")
        for block, address in zip(scan.map(maker, _LOADING), cycle(self.cluster.threads())):
            yield block.totals.rows, self.cluster.scatter([block], address)[0]


def _balance(totals: Totals) -> dict[str, float]:
    """Keep the table's rate of positives. A rare class is drawn more often, so more of it is held out."""
    negatives, positives = (whole := totals.taught + totals.held_out) / totals.taught
    return {"scale_pos_weight": float(positives / negatives), "base_score": float(whole[1] / whole.sum())}
