"""Exact Shapley values of the built-in trees: TreeSHAP (Lundberg and others, 2020), as LightGBM and XGBoost define it.

Where a column is left out, a split on it sends a row both ways, in the shares of the training rows. So along the path
to a leaf each column has `taken`, 1 if the row follows all its splits and else 0, and `share`, the product of their
shares. Shapley's weights are an integral, which makes the leaf's part in a column's value

    leaf x (taken - share) x the integral over t from 0 to 1 of the other columns' product of  share + t (taken - share)

That is a polynomial, so a few points of Gauss's rule give it exactly. The products are built going down the trees and
summed going up, a level at a time for many trees and rows at once.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.model.trees import Splits, splits_in

# So many splits and so many numbers are worked on at once, which keeps the arrays near the processor's cache.
_GROUP_SPLITS, _BLOCK_CELLS = 1_024, 250_000


def tree_shap(content: bytes, matrix: Floats) -> Floats | None:
    """Return each input's part in each row's log odds, or in a forest's score. None where a file has no shares."""
    if (opened := _opened(content)) is None:
        return None
    splits, groups = opened
    inputs = np.ascontiguousarray((matrix.astype(np.float32) if splits.is_forest else matrix).T, dtype=np.float64)
    totals = np.zeros(inputs.shape)
    for branches in groups:
        branches.add_values(splits, inputs, totals)
    return totals.T / (len(splits.roots) if splits.is_forest else 1)


@lru_cache(maxsize=8)
def _opened(content: bytes) -> "tuple[Splits, list[_Branches]] | None":
    if (splits := splits_in(content)) is None:
        return None
    groups = np.split(splits.roots, np.flatnonzero(np.diff(splits.roots // _GROUP_SPLITS)) + 1)
    return splits, [_Branches.of(splits, roots) for roots in groups]


@dataclass(frozen=True, repr=False)
class _Branches:
    """The branches of some trees, a level after another, and in each the left ones first. Branch 0 is above all roots.

    A branch leaves a `split` and hangs from a `parent`. `earlier` is the nearest branch above it on the same column,
    or 0. `share` is its column's, down to here. `leaf` is the value of the leaf that it ends in, or else 1.
    """

    levels: list[slice]
    split: Indices
    is_left: Flags
    parent: Indices
    earlier: Indices
    share: Floats
    leaf: Floats
    most_columns: int

    @classmethod
    def of(cls, splits: Splits, roots: Indices) -> "_Branches":
        """Lay out the trees with these roots."""
        zero = np.zeros(1, dtype=np.int64)
        parts: list[tuple[Indices, Indices, Indices]] = [(zero, zero, zero)]
        ends, at, above = [1], roots, np.zeros_like(roots)
        while len(at):
            parts.append((split := np.tile(at, 2), side := np.arange(2).repeat(len(at)), np.tile(above, 2)))
            inner = np.flatnonzero(~splits.ends_in_leaf[side, split])
            at, above = splits.child[side, split][inner], ends[-1] + inner
            ends.append(ends[-1] + len(split))
        split, side, parent = map(np.concatenate, zip(*parts, strict=True))
        feature, earlier = splits.feature[split], parent.copy()
        while (climbing := (earlier > 0) & (feature[earlier] != feature)).any():
            earlier[climbing] = parent[earlier[climbing]]

        levels, left = [slice(*pair) for pair in pairwise(ends)], splits.left_share[split]
        share, columns = np.where(side == 0, left, 1 - left), np.zeros(len(split), dtype=np.int64)
        share[0] = 1.0
        for level in levels:
            share[level] *= share[earlier[level]]
            columns[level] = columns[parent[level]] + (earlier[level] == 0)
        leaf, is_leaf = np.ones(len(split)), splits.ends_in_leaf[side, split]
        leaf[is_leaf] = splits.leaf_values[splits.child[side, split][is_leaf]]
        return cls(levels, split, side == 0, parent, earlier, share, leaf, int(columns.max()))

    def add_values(self, splits: Splits, inputs: Floats, totals: Floats) -> None:
        """Add these trees' values to the totals. Both have a line for each input, and a column for each row."""
        factors, credits = self._tables()
        count, points = len(self.split), factors.shape[1]
        feature, threshold = splits.feature[self.split], splits.threshold[self.split, None]
        missing_goes_left, first_case = splits.missing_goes_left[self.split, None], 3 * np.arange(count)[:, None]
        by_input = sparse.csr_array((np.arange(count) > 0, (feature, np.arange(count))), (len(inputs), count), float)
        some = max(1, _BLOCK_CELLS // (count * points))
        for start in range(0, inputs.shape[1], some):
            cells = inputs[:, start : start + some][feature]
            taken = ((cells <= threshold) | (np.isnan(cells) & missing_goes_left)) == self.is_left[:, None]
            taken[0] = True
            for level in self.levels:
                taken[level] &= taken[self.earlier[level]]
            case = first_case + taken[self.earlier] + taken
            products = factors.take(case, axis=0)
            for level in self.levels[1:]:
                products[level] *= products[self.parent[level]]
            for level in reversed(self.levels[1:]):
                left, right = products[level].reshape(2, -1, *products.shape[1:])
                products[self.parent[level][: len(left)]] = left + right
            values = np.einsum("brp,brp->br", products, credits.take(case, axis=0))
            totals[:, start : start + some] += by_input @ values

    def _tables(self) -> tuple[Floats, Floats]:
        """Return what a branch multiplies a product by, and what it credits its column with, at each of Gauss's points.

        A branch has three cases: the row left its column's splits earlier, leaves them here, or has taken them all.
        Its term takes the place of the earlier branch's, so that one is taken out of both.
        """
        points, weights = _gauss_rule((self.most_columns + 1) // 2)

        def term(share: Floats, taken: list[int]) -> tuple[Floats, Floats]:
            gap = np.array(taken)[:, None] - share[:, None, None]
            factor = share[:, None, None] + points * gap
            return factor, gap / factor

        factor, credit = term(self.share, [0, 0, 1])
        old_factor, old_credit = term(self.share[self.earlier], [0, 1, 1])
        tables = factor / old_factor * self.leaf[:, None, None], (credit - old_credit) * weights
        return tables[0].reshape(-1, len(points)), tables[1].reshape(-1, len(points))


@lru_cache
def _gauss_rule(count: int) -> tuple[Floats, Floats]:
    """Return the points from 0 to 1, and their weights, that integrate any polynomial of a degree under 2 x count."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
