"""The settings for training a challenger."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from churngate.config.strict import Group, as_list, matching, setting

ModelKind = Literal["trees", "linear", "forest", "network", "lightgbm", "xgboost"]
KINDS: tuple[str, ...] = get_args(ModelKind)
Method = Literal["auto", "standalone", "hold", "baseline"]
CalibrationMethod = Literal["auto", "none", "logistic", "beta", "spline", "isotonic", "bayes"]

_MOST_ROWS, _MOST_CELLS = 2_000_000, 100_000_000
_MODELS = f"{', '.join(KINDS)}, or your own as FILE.py:NAME or MODULE:NAME"
ModelName = Annotated[str, matching("|".join([*KINDS, r"(.+\.py|[\w.]+):[\w.]+"]), f'should be {_MODELS} (got "{{}}")')]


class TrainingSettings(Group):
    """Which model is fitted, how it is calibrated, and how it is held to the budget."""

    heading, in_digest = "Training", True

    model: ModelName = setting("trees", f"The kind of model: {_MODELS}, which is run.", "MODEL", essential=True)
    compare: Annotated[tuple[ModelName, ...], BeforeValidator(as_list)] = setting(
        (), "Another kind to train; the best on held-out folds is used.", "MODEL"
    )
    tune: int = setting(
        0,
        "Try N settings of a built-in kind, the champion's first. Later retrains keep a clear winner.",
        "N",
        ge=0,
        le=10_000,
        in_digest=False,
    )
    calibration: CalibrationMethod = setting("auto", "The calibrator; `auto` cross-validates.")
    bayes_edges: int = setting(15, "Histogram edges of the `bayes` calibrator.", ge=3, le=1000)
    method: Method = setting("auto", "How to meet the budget; `baseline` gates the plain retrain.")
    pin: bool = setting(
        False, "Move a held row's probability to the threshold, for a consumer that ignores `decision`."
    )
    seed: int = setting(0, "Seed of the fits. The splits do not depend on it.", ge=0, lt=2**32)
    refit: bool = setting(True, "With `time`, fit the judged recipe again on every row, and serve that.")
    max_rows: int | None = setting(
        None,
        f"The most rows to hold and fit; `run` samples a larger table. Default: {_MOST_ROWS:,}, or "
        f"{_MOST_CELLS // 10**6} million cells if that is fewer. A command that cannot sample takes three times that."
        " A higher value raises its limit too.",
        "N",
        ge=1000,
    )
    scheduler: str | None = setting(None, "Address of a Dask scheduler to read, fit and score on.", in_digest=False)

    def most_rows(self, columns: int) -> int:
        """Return `max_rows` for a table of so many columns."""
        return self.max_rows or min(_MOST_ROWS, _MOST_CELLS // max(columns, 1))
