"""The settings for training a challenger."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator

from churngate.config.groups.group import Group, setting
from churngate.config.strict import as_list
from churngate.errors import shorten

ModelKind = Literal["trees", "linear", "forest", "network", "lightgbm", "xgboost"]
KINDS: tuple[str, ...] = get_args(ModelKind)
Method = Literal["auto", "standalone", "hold", "baseline"]
CalibrationMethod = Literal["auto", "none", "logistic", "beta", "spline", "isotonic", "bayes"]


def _model_name(name: str) -> str:
    if name not in KINDS and not re.fullmatch(r"(.+\.py|[\w.]+):[\w.]+", name):
        raise ValueError(
            f'should be {", ".join(KINDS)}, or your own as FILE.py:NAME or MODULE:NAME (got "{shorten(name)}")'
        )
    return name


ModelName = Annotated[str, AfterValidator(_model_name)]


class TrainingSettings(Group):
    """Which model is fitted, how it is calibrated, and how it is held to the budget."""

    heading, in_digest = "Training", True

    model: ModelName = setting(
        "trees",
        f"The kind of model: {', '.join(KINDS)}; or your own as FILE.py:NAME or MODULE:NAME, which is run.",
        "MODEL",
        essential=True,
    )
    compare: Annotated[tuple[ModelName, ...], BeforeValidator(as_list)] = setting(
        (), "Another kind to train; the best on held-out folds is used.", "MODEL"
    )
    calibration: CalibrationMethod = setting("auto", "The calibrator; `auto` cross-validates.")
    bayes_edges: int = setting(15, "Histogram edges of the `bayes` calibrator.", ge=3, le=1000)
    method: Method = setting("auto", "How to meet the budget; `baseline` gates the plain retrain.")
    pin: bool = setting(
        False, "Move a held row's probability to the threshold, for a consumer that ignores `decision`."
    )
    seed: int = setting(0, "Seed of the fits. The splits do not depend on it.", ge=0, lt=2**32)
    refit: bool = setting(True, "With `time`, fit the judged recipe again on every row, and serve that.")
    scheduler: str | None = setting(None, "Address of a Dask scheduler to fit and score on.", in_digest=False)
