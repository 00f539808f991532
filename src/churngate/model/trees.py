"""Boosted trees and forests as an ONNX file, which ONNX Runtime scores."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ..errors import SettingsError
from .reading.cells import Flags, Floats, Indices

# These fix what the file means, whichever version of the libraries writes or reads it.
_FILE_VERSION, _OPERATORS = 10, {"": 21, "ai.onnx.ml": 5}
_AVERAGE, _SUM, _AT_MOST = 0, 1, 0
# A file holds under 2 GiB, and a leaf with its split takes up to 42 bytes.
MAX_LEAVES = 50_000_000
# Small enough that a few thousand gate rows are shared among the cores.
_BLOCK_ROWS = 1_024
_LEFT_SHARES = "left_shares"


class Tree(NamedTuple):
    """A tree's nodes, the root first. A row goes left where its `feature` is at most the `threshold`.

    `rows` is how many training rows reached each node.
    """

    is_leaf: Flags
    feature: Indices
    threshold: Floats
    left: Indices
    right: Indices
    missing_goes_left: Flags
    value: Floats
    rows: Floats


class Splits(NamedTuple):
    """The splits of all a file's trees. `child` and `ends_in_leaf` have a line for the left, and one for the right.

    A child is the place of another split, or of one of the `leaf_values`. `left_share` is of the split's training rows.
    """

    is_forest: bool
    roots: Indices
    feature: Indices
    threshold: Floats
    missing_goes_left: Flags
    child: Indices
    ends_in_leaf: Flags
    leaf_values: Floats
    left_share: Floats


def boosted_file(trees: Sequence[Tree], width: int, intercept: float) -> bytes:
    """Return the file of trees whose values add up to the log odds."""
    from onnx import helper, numpy_helper

    steps = [
        _ensemble(trees, "features", "sum", _SUM),
        helper.make_node("Constant", [], ["intercept"], value=numpy_helper.from_array(np.array(intercept))),
        helper.make_node("Add", ["sum", "intercept"], ["log_odds"]),
        helper.make_node("Sigmoid", ["log_odds"], ["score"]),
    ]
    return _file(steps, trees, width)


def forest_file(trees: Sequence[Tree], width: int) -> bytes:
    """Return the file of trees whose mean is the score. A forest learns in single precision, so it rounds its input."""
    from onnx import TensorProto, helper

    steps = [
        helper.make_node("Cast", ["features"], ["single"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["single"], ["rounded"], to=TensorProto.DOUBLE),
        _ensemble(trees, "rounded", "score", _AVERAGE),
    ]
    return _file(steps, trees, width)


def _file(steps: list[Any], trees: Sequence[Tree], width: int) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    # Scoring has no use for these. They say what a split does with a typical row, which a row's reasons need.
    shares = [one.rows[one.left[~one.is_leaf]] / one.rows[~one.is_leaf] for one in map(_with_a_split, trees)]
    left_shares = numpy_helper.from_array(np.concatenate(shares).astype(np.float32), _LEFT_SHARES)
    features = helper.make_tensor_value_info("features", TensorProto.DOUBLE, [None, width])
    score = helper.make_tensor_value_info("score", TensorProto.DOUBLE, [None, 1])
    operators = [helper.make_opsetid(domain, version) for domain, version in _OPERATORS.items()]
    graph = helper.make_graph(steps, "trees", [features], [score], [left_shares])
    return helper.make_model(graph, opset_imports=operators, ir_version=_FILE_VERSION).SerializeToString()


def _ensemble(trees: Sequence[Tree], source: str, result: str, aggregate: int) -> Any:
    """Return ONNX's operator, which numbers the splits of all trees in one list and the leaves in another."""
    from onnx import helper, numpy_helper

    trees = list(map(_with_a_split, trees))
    sizes = [len(tree.value) for tree in trees]
    if (count := (sum(sizes) + len(trees)) // 2) > MAX_LEAVES:
        raise SettingsError(
            f"the model has {count:,} leaves; the limit is {MAX_LEAVES:,}, which fill an ONNX file",
            "use --set to lower its number of trees, or to raise its min_samples_leaf",
        )
    roots = np.cumsum(sizes) - sizes
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    leaves, splits = nodes.is_leaf, ~nodes.is_leaf
    place = np.where(leaves, np.cumsum(leaves), np.cumsum(splits)) - 1
    left, right = ((child + np.repeat(roots, sizes))[splits] for child in (nodes.left, nodes.right))
    operator = helper.make_node(
        "TreeEnsemble",
        [source],
        [result],
        domain="ai.onnx.ml",
        n_targets=1,
        aggregate_function=aggregate,
        nodes_modes=numpy_helper.from_array(np.full(splits.sum(), _AT_MOST, np.uint8)),
        nodes_splits=numpy_helper.from_array(nodes.threshold[splits]),
        leaf_weights=numpy_helper.from_array(nodes.value[leaves]),
    )
    for name, values in {
        "tree_roots": place[roots],
        "nodes_featureids": nodes.feature[splits],
        "nodes_truenodeids": place[left],
        "nodes_trueleafs": leaves[left],
        "nodes_falsenodeids": place[right],
        "nodes_falseleafs": leaves[right],
        "nodes_missing_value_tracks_true": nodes.missing_goes_left[splits],
        "leaf_targetids": np.zeros(leaves.sum()),
    }.items():
        # `make_node` would check the type of each number in Python, which takes seconds for a forest.
        operator.attribute.add(name=name, type="INTS", ints=values.astype(np.int64).tolist())
    return operator


def _with_a_split(tree: Tree) -> Tree:
    """ONNX has no tree that is only a leaf, so such a tree gets a split with the same value on both sides."""
    if not tree.is_leaf[0]:
        return tree
    is_root, values = np.array([True, False, False]), tree.value.repeat(3)
    return Tree(~is_root, 0 * is_root, np.zeros(3), 1 * is_root, 2 * is_root, is_root, values, 1.0 + is_root)


def splits_in(content: bytes) -> Splits | None:
    """Read a file's trees back. Return None for one of format 2, which does not have their shares."""
    from onnx import helper, load_model_from_string, numpy_helper

    graph = load_model_from_string(content).graph
    if not (shares := [numpy_helper.to_array(one) for one in graph.initializer if one.name == _LEFT_SHARES]):
        return None
    (operator,) = (node for node in graph.node if node.op_type == "TreeEnsemble")
    found = {one.name: helper.get_attribute_value(one) for one in operator.attribute}
    return Splits(
        is_forest=found["aggregate_function"] == _AVERAGE,
        roots=np.array(found["tree_roots"]),
        feature=np.array(found["nodes_featureids"]),
        threshold=numpy_helper.to_array(found["nodes_splits"]),
        missing_goes_left=np.array(found["nodes_missing_value_tracks_true"], dtype=bool),
        child=np.array([found["nodes_truenodeids"], found["nodes_falsenodeids"]]),
        ends_in_leaf=np.array([found["nodes_trueleafs"], found["nodes_falseleafs"]], dtype=bool),
        leaf_values=numpy_helper.to_array(found["leaf_weights"]),
        # In single precision a share can round to 1, which would leave the other side with no rows.
        left_share=shares[0].astype(np.float64).clip(1e-8, 1 - 1e-8),
    )


class Trees:
    """An opened file."""

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its own threads spin while they wait, and add up the trees in an order that depends on their number.
        options.intra_op_num_threads = 1
        # An optimiser may take a forest's two casts for none.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def predict(self, matrix: Floats) -> Floats:
        """Return each row's score."""
        if len(matrix) <= _BLOCK_ROWS:
            # Rounding can take a mean of ones just past 1.
            return np.minimum(self._session.run(["score"], {"features": matrix})[0][:, 0], 1.0)
        blocks = (matrix[start : start + _BLOCK_ROWS] for start in range(0, len(matrix), _BLOCK_ROWS))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.concatenate(list(pool.map(self.predict, blocks)))
