"""Merge boosters into one file of their library, whose log odds are the mean of theirs.

Each tree's leaves are scaled to its booster's share, and the trees are listed one after another. The result is an
ordinary booster, so a row costs one call.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from churngate.model.packed import Packed

_END_OF_TREES = "end of trees"


def mean_booster(boosters: Sequence[Packed], shares: Sequence[float] | None = None) -> Packed:
    """Return the mean of boosters of one library, which were fitted to the same columns. `shares` add up to 1."""
    merge = _merge_lightgbm if boosters[0].storage == "lightgbm" else _merge_xgboost
    return replace(boosters[0], content=merge(boosters, shares or [1 / len(boosters)] * len(boosters)))


def _merge_lightgbm(boosters: Sequence[Packed], shares: Sequence[float]) -> bytes:
    def shrink(share: float, line: re.Match[str]) -> str:
        return f"{line[1]}=" + " ".join(repr(float(value) * share) for value in line[2].split())

    trees = []
    for booster, share in zip(boosters, shares, strict=True):
        text, _, footer = booster.content.decode().partition(_END_OF_TREES)
        text = re.sub(r"^(leaf_value|internal_value)=(.*)$", partial(shrink, share), text, flags=re.MULTILINE)
        header, *own = re.split(r"^Tree=\d+\n", text, flags=re.MULTILINE)
        trees += own
    trees = [f"Tree={at}\n{tree}" for at, tree in enumerate(trees)]
    header = re.sub("tree_sizes=.*", "tree_sizes=" + " ".join(str(len(tree)) for tree in trees), header)
    return "".join([header, *trees, _END_OF_TREES, footer]).encode()


def _merge_xgboost(boosters: Sequence[Packed], shares: Sequence[float]) -> bytes:
    import xgboost

    trees, intercepts = list[object](), []
    for booster, share in zip(boosters, shares, strict=True):
        document = json.loads(booster.opened.model.booster.save_raw("json"))
        learner = document["learner"]
        model, parameters = learner["gradient_booster"]["model"], learner["learner_model_param"]
        for tree in model["trees"]:
            # A leaf keeps its value where a split keeps its threshold.
            factors = np.where(np.array(tree["left_children"]) < 0, share, 1.0)
            tree["id"], tree["split_conditions"] = len(trees), (tree["split_conditions"] * factors).tolist()
            tree["base_weights"] = [weight * share for weight in tree["base_weights"]]
            trees.append(tree)
        # A list of one probability, written as text.
        intercepts += logit(json.loads(parameters["base_score"])).tolist()
    model |= {"trees": trees, "tree_info": [0] * len(trees), "iteration_indptr": list(range(len(trees) + 1))}
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    parameters["base_score"] = json.dumps([float(expit(np.dot(intercepts, shares)))])
    # These say where the last booster stopped, which would cut the merged one short.
    learner["attributes"] = {}
    return bytes(xgboost.Booster(model_file=bytearray(json.dumps(document).encode())).save_raw("ubj"))
