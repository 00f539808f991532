"""Read an estimator of format 1 as plain data. Its file is skops's: a zip of arrays, and JSON that says whose they are.

No class that the file names is imported, so it opens with any scikit-learn or none, and cannot run code.
"""

import json
import zipfile
from io import BytesIO
from types import SimpleNamespace
from typing import Any

import numpy as np


def attributes_in(content: bytes) -> Any:
    """Return an object with the stored estimator's attributes. Those that scoring has no use for may be None."""
    archive = zipfile.ZipFile(BytesIO(content))

    def read(node: dict[str, Any]) -> Any:
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(node["content"])
            case "NdArrayNode" if node["type"] == "numpy":
                return np.load(BytesIO(archive.read(node["file"])), allow_pickle=False)
            case "ListNode":
                return list(map(read, node["content"]))
            case "DictNode":
                return {key: read(value) for key, value in node["content"].items()}
            case "ObjectNode" if node.get("content", {}).get("__loader__") == "DictNode":
                return SimpleNamespace(**read(node["content"]))
            case "TreeNode":
                return _tree(read(node["content"]))
        return None

    return read(json.loads(archive.read("schema.json")))


def _tree(state: dict[str, Any]) -> Any:
    """Give a forest's tree the names under which scikit-learn shows it."""
    nodes = state["nodes"]
    return SimpleNamespace(
        **{name: nodes[name] for name in ("feature", "threshold", "missing_go_to_left", "weighted_n_node_samples")},
        children_left=nodes["left_child"],
        children_right=nodes["right_child"],
        value=state["values"],
    )
