"""Turn a fitted estimator of a built-in kind into data that needs no scikit-learn.

Only attributes are read, so that a format 1 file's copy of them does as well as the estimator itself.
"""

from typing import Any

from .layers import layers_file
from .packed import Packed
from .trees import Tree, boosted_file, forest_file


def portable(kind: str, fitted: Any) -> Packed:
    """Return a file that gives the estimator's scores."""
    if kind == "linear":
        return Packed("npz", layers_file([fitted.coef_.T], [fitted.intercept_]))
    if kind == "network":
        return Packed("npz", layers_file(fitted.coefs_, fitted.intercepts_))
    if kind == "forest":
        content = forest_file([_forest_tree(member.tree_) for member in fitted.estimators_], fitted.n_features_in_)
    else:
        trees = [_boosted_tree(tree.nodes) for (tree,) in fitted._predictors]
        content = boosted_file(trees, fitted.n_features_in_, fitted._baseline_prediction.item())
    return Packed("onnx", content, ("onnxruntime",))


def _boosted_tree(nodes: Any) -> Tree:
    return Tree(
        is_leaf=nodes["is_leaf"] == 1,
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        left=nodes["left"],
        right=nodes["right"],
        missing_goes_left=nodes["missing_go_to_left"] == 1,
        value=nodes["value"],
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
    )
