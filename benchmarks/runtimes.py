"""Three runtimes that could score the stored trees, each on one thread, against scikit-learn."""

import time
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import treelite
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common import parser, show, shuffled
from churngate.config import Settings
from churngate.model import portable


def as_lightgbm(trees, width):
    """Write trees in LightGBM's text format, which numbers the splits from 0 up and the leaves from -1 down."""
    names = " ".join(f"x{at}" for at in range(width))
    lines = ["tree", "num_class=1", "label_index=0", f"max_feature_idx={width - 1}", f"feature_names={names}"]
    lines += ["feature_infos=" + " ".join(["none"] * width), ""]
    for number, tree in enumerate(trees):
        splits = ~tree.is_leaf
        place = np.where(splits, np.cumsum(splits) - 1, -np.cumsum(tree.is_leaf))
        fields = {
            "split_feature": tree.feature[splits],
            "threshold": tree.threshold[splits],
            "decision_type": 8 + 2 * tree.missing_goes_left[splits],
            "left_child": place[tree.left[splits]],
            "right_child": place[tree.right[splits]],
            "leaf_value": tree.value[tree.is_leaf],
        }
        lines += [f"Tree={number}", f"num_leaves={tree.is_leaf.sum()}", "num_cat=0"]
        lines += [*(f"{key}={' '.join(map(str, values.tolist()))}" for key, values in fields.items()), ""]
    return lightgbm.Booster(model_str="\n".join([*lines, "end of trees", ""]))


def seconds(predict, matrix, calls):
    """Count the processor's time, so that a runtime gains nothing from threads."""
    started = time.process_time()
    for _ in range(calls):
        predict(matrix)
    return time.process_time() - started


def compare(kind, fitted, trees, matrix):
    runtimes = {
        "ONNX Runtime": portable.portable(kind, fitted).predict,
        "LightGBM": partial(as_lightgbm(trees, matrix.shape[1]).predict, num_threads=1),
        "Treelite": partial(treelite.gtil.predict, treelite.sklearn.import_model(fitted), nthread=1),
    }
    cases = {"one row": (matrix[:1], 300), "a batch": (matrix, 3)}
    floor = {case: seconds(fitted.predict_proba, *work) for case, work in cases.items()}
    for name, predict in runtimes.items():
        predict(matrix[:1])
        yield {"model": kind, "runtime": name} | {
            case: seconds(predict, *work) / floor[case] for case, work in cases.items()
        }


if __name__ == "__main__":
    options, settings = parser(__doc__).parse_args(), Settings()
    frame = shuffled("credit", 0).drop(columns="id")
    labels, matrix = frame.pop("y"), np.ascontiguousarray(frame, dtype=float)
    with threadpool_limits(1):
        boosted = HistGradientBoostingClassifier(**settings.trees.model_dump(), early_stopping=False).fit(
            matrix, labels
        )
        forest = RandomForestClassifier(**settings.forest.model_dump(exclude_none=True), random_state=0).fit(
            matrix, labels
        )
        rows = [
            *compare("trees", boosted, [portable._boosted_tree(tree.nodes) for (tree,) in boosted._predictors], matrix),
            *compare("forest", forest, [portable._forest_tree(tree.tree_) for tree in forest.estimators_], matrix),
        ]
    show({"time, against scikit-learn's": pd.DataFrame(rows)}, options.json)
