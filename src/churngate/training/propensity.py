"""Estimate each row's chance of being treated, where only a column says who was, and no draw is on record."""

import numpy as np

from churngate.data.splitting.keys import Keys, mix
from churngate.model.reading.cells import Flags, Floats

_FEWEST_ROWS, _MOST_STRATA = 200, 12
# Where fewer rows than this were spared, they are exceptions, and no sample of the others.
_FEWEST_SPARED = 0.02


def estimated_chance(matrix: Floats, treated: Flags, units: Keys) -> Floats:
    """Return the share treated among rows that are alike in how likely that was; 1 where it is nearly all of them.

    This assumes that the columns of `matrix` hold all that the choice went by. Each row is judged by trees that saw
    no row of its unit, since trees that knew a row to be spared would give it too low a chance.
    """
    # `gate` comes here only for a table with treated rows, and need not wait for scikit-learn otherwise.
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeRegressor

    halves, likely = (mix(units) >> np.uint64(63)).astype(np.intp), np.zeros(len(treated))
    if len(treated) >= 2 * _FEWEST_ROWS and np.ptp(halves):
        trees = HistGradientBoostingRegressor(
            max_iter=50, learning_rate=0.2, max_leaf_nodes=15, early_stopping=False, random_state=0
        )
        likely = cross_val_predict(trees, np.nan_to_num(matrix, nan=-1e30), treated, cv=PredefinedSplit(halves))
    # A split must explain some fifteen times what noise does, so that no run of luck becomes a stratum.
    strata = DecisionTreeRegressor(
        min_samples_leaf=_FEWEST_ROWS, max_leaf_nodes=_MOST_STRATA, min_impurity_decrease=1.5 / len(treated)
    )
    share = strata.fit(likely[:, None], treated).predict(likely[:, None])
    return np.where(share > 1 - _FEWEST_SPARED, 1.0, share)
