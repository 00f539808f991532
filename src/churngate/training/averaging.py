"""Merge boosters into one file of their library, whose log odds are the mean of theirs.

Each tree's leaves are divided by the number of boosters, and the trees are listed one after another. The result is an
ordinary booster, so a row costs one call.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from churngate.model.packed import Packed

_END_OF_TREES = "end of trees"


def mean_booster(boosters: Sequence[Packed]) -> Packed:
    """Return the mean of boosters of one library, which were fitted to the same columns."""
    merge = _merge_lightgbm if boosters[0].storage == "lightgbm" else _merge_xgboost
    return replace(boosters[0], content=merge(boosters))


def _merge_lightgbm(boosters: Sequence[Packed]) -> bytes:
    def shrink(line: re.Match[str]) -> str:
        return f"{line[1]}=" + " ".join(repr(float(value) / len(boosters)) for value in line[2].split())

    trees = []
    for booster in boosters:
        text, _, footer = booster.content.decode().partition(_END_OF_TREES)
        text = re.sub(r"^(leaf_value|internal_value)=(.*)$", shrink, text, flags=re.MULTILINE)
        header, *own = re.split(r"^Tree=\d+\n", text, flags=re.MULTILINE)
        trees += own
    trees = [f"Tree={at}\n{tree}" for at, tree in enumerate(trees)]
    header = re.sub("tree_sizes=.*", "tree_sizes=" + " ".join(str(len(tree)) for tree in trees), header)
    return "".join([header, *trees, _END_OF_TREES, footer]).encode()


def _merge_xgboost(boosters: Sequence[Packed]) -> bytes:
    import xgboost

    trees, intercepts = [], []
    for booster in boosters:
        document = json.loads(booster.opened.model.booster.save_raw("json"))
        learner = document["learner"]
        model, parameters = learner["gradient_booster"]["model"], learner["learner_model_param"]
        trees += model["trees"]
        # A list of one probability, written as text.
        intercepts += logit(json.loads(parameters["base_score"])).tolist()
    for at, tree in enumerate(trees):
        # A leaf keeps its value where a split keeps its threshold.
        shares = np.where(np.array(tree["left_children"]) < 0, 1 / len(boosters), 1.0)
        tree["id"], tree["split_conditions"] = at, (tree["split_conditions"] * shares).tolist()
        tree["base_weights"] = [weight / len(boosters) for weight in tree["base_weights"]]
    model |= {"trees": trees, "tree_info": [0] * len(trees), "iteration_indptr": list(range(len(trees) + 1))}
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    parameters["base_score"] = json.dumps([float(expit(np.mean(intercepts)))])
    # These say where the last booster stopped, which would cut the merged one short.
    learner["attributes"] = {}
    return bytes(xgboost.Booster(model_file=bytearray(json.dumps(document).encode())).save_raw("ubj"))
