"""A linear model or a network as a few arrays. A linear model is a network with one layer."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from scipy.special import expit

from .reading.cells import Floats


def layers_file(weights: Sequence[Floats], intercepts: Sequence[Floats]) -> bytes:
    """Return the file of each layer's weights, with a row for each input, and its intercepts."""
    arrays: dict[str, Any] = {}
    for at, layer in enumerate(zip(weights, intercepts, strict=True)):
        arrays[f"weights_{at}"], arrays[f"intercepts_{at}"] = layer
    np.savez_compressed(file := BytesIO(), allow_pickle=False, **arrays)
    return file.getvalue()


class Layers:
    """An opened file. The last layer gives the log odds, and the others end in a ReLU."""

    def __init__(self, content: bytes) -> None:
        with np.load(BytesIO(content), allow_pickle=False) as arrays:
            self.layers = [(arrays[f"weights_{at}"], arrays[f"intercepts_{at}"]) for at in range(len(arrays) // 2)]

    def predict(self, matrix: Any) -> Floats:
        """Return each row's score."""
        *hidden, (last_weights, last_intercepts) = self.layers
        for weights, intercepts in hidden:
            matrix = np.maximum(matrix @ weights + intercepts, 0)
        return expit(matrix @ last_weights + last_intercepts)[:, 0]
