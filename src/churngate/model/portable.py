"""Turn a fitted estimator of a built-in kind into data that needs no scikit-learn.

Only attributes are read, so that a format 1 file's copy of them does as well as the estimator itself.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .layers import layers_file
from .packed import Packed
from .trees import Tree, boosted_file, forest_file


def portable(kind: str, fitted: Any, *others: Any, shares: Sequence[float] | None = None) -> Packed:
    """Return a file that gives an estimator's scores. Of several boosters or networks, it has the mean log odds.

    Boosters may have unequal `shares` of that mean.
    """
    members = (fitted, *others)
    if kind == "linear":
        return Packed("npz", layers_file([fitted.coef_.T], [fitted.intercept_]))
    if kind == "network":
        return Packed("npz", _networks_file(members))
    if kind == "forest":
        content = forest_file([_forest_tree(member.tree_) for member in fitted.estimators_], fitted.n_features_in_)
    else:
        weighted = list(zip(members, shares or [1 / len(members)] * len(members), strict=True))
        trees = [_boosted_tree(tree.nodes, share) for one, share in weighted for (tree,) in one._predictors]
        intercept = sum(one._baseline_prediction.item() * share for one, share in weighted)
        content = boosted_file(trees, fitted.n_features_in_, intercept)
    return Packed("onnx", content, ("onnxruntime",))


def _networks_file(networks: Sequence[Any]) -> bytes:
    """Networks with one hidden layer, side by side, are one network with a wider layer."""
    hidden, last = zip(*(network.coefs_ for network in networks), strict=True)
    hidden_intercepts, last_intercepts = zip(*(network.intercepts_ for network in networks), strict=True)
    return layers_file(
        [np.hstack(hidden), np.vstack(last) / len(networks)],
        [np.hstack(hidden_intercepts), np.mean(last_intercepts, axis=0)],
    )


def _boosted_tree(nodes: Any, weight: float = 1.0) -> Tree:
    return Tree(
        is_leaf=nodes["is_leaf"] == 1,
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        left=nodes["left"],
        right=nodes["right"],
        missing_goes_left=nodes["missing_go_to_left"] == 1,
        value=nodes["value"] * weight,
        rows=nodes["count"].astype(np.float64),
    )


def _forest_tree(tree: Any) -> Tree:
    return Tree(
        is_leaf=tree.children_left < 0,
        feature=tree.feature,
        threshold=tree.threshold,
        left=tree.children_left,
        right=tree.children_right,
        missing_goes_left=tree.missing_go_to_left == 1,
        # A classifier has the share of each class here, and a regressor its one mean.
        value=tree.value[:, 0, -1],
        rows=tree.weighted_n_node_samples,
    )
