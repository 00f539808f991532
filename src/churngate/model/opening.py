"""Open each kind of packed estimator. The libraries are imported only for a model that needs them."""

import json
import pickle
import sys
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType, SimpleNamespace
from typing import Any

from ..errors import SettingsError
from .layers import Layers
from .trees import Trees

# The pyfunc of a classifier in one of these MLflow flavours gives labels only, so the classifier itself is loaded.
_CLASSIFIER_FLAVOURS = ("sklearn", "lightgbm", "xgboost", "catboost")
_IMPORTS = threading.RLock()
_OwnCode = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True, repr=False)
class Opened:
    """Something with `predict`. `inputs` maps each column that it takes to its type in the `signature`, if any.

    It must be called inside `own_code()`.
    """

    model: Any
    inputs: dict[str, str | None] = field(default_factory=dict)
    own_code: _OwnCode = nullcontext
    signature: dict[str, str] = field(default_factory=dict)


class _Unpacked:
    """An MLflow model's files. They stay for as long as the model, which may open them whenever it predicts."""

    def __init__(self, archive: bytes) -> None:
        self._scratch, self._modules = TemporaryDirectory(), dict[str, ModuleType]()
        self.folder = Path(self._scratch.name)
        zipfile.ZipFile(BytesIO(archive)).extractall(self.folder)
        self._names = {path.stem for path in self.folder.glob("code/*")}

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """Let the model see its own modules, and nothing else see them: two versions of one have the same names."""

        def take_out() -> dict[str, ModuleType]:
            return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self._names}

        if not self._names:
            yield
            return
        with _IMPORTS:
            others, path = take_out(), list(sys.path)
            sys.modules.update(self._modules)
            sys.path.insert(0, str(self.folder / "code"))
            try:
                yield
            finally:
                self._modules, sys.path[:] = take_out(), path
                sys.modules.update(others)


def library_of(model: Any) -> str:
    """Name the package that defines a model's class."""
    return type(model).__module__.partition(".")[0]


def first_step(model: Any) -> list[Any]:
    """Return the estimator that first meets the columns, inside any pipeline or search, and then the later steps."""
    if type(model).__name__ == "FrozenEstimator":
        return first_step(model.estimator)
    if steps := getattr(model, "steps", None) if library_of(model) in ("sklearn", "imblearn") else None:
        return [*first_step(steps[0][1]), *(step for _, step in steps[1:])]
    if type(model).__module__.startswith("sklearn.model_selection"):
        return first_step(getattr(model, "best_estimator_", getattr(model, "estimator_", None)))
    if type(model).__module__ == "sklearn.calibration":
        return first_step(model.calibrated_classifiers_[0].estimator)
    return [model]


def without_spaces(name: str) -> str:
    """Return a column's name as LightGBM keeps it."""
    return name.replace(" ", "_")


def names_are_rewritten(opened: Opened) -> bool:
    """Tell whether the only names that a model has for its columns are LightGBM's."""
    return not opened.signature and library_of(first_step(opened.model)[0]) == "lightgbm"


def described(model: Any, signature: dict[str, str], own_code: _OwnCode = nullcontext) -> Opened:
    """Describe a classifier or a booster. The order of its columns is its own, where it knows their names."""
    first = first_step(model)[0]
    known = getattr(model, "feature_names_in_", getattr(model, "feature_names_", getattr(model, "feature_names", None)))
    spelling = {name: name for name in signature}
    # A user's estimator is opened before it is fitted too, and then it has no booster.
    if library_of(first) == "lightgbm" and hasattr(booster := getattr(first, "booster_", first), "feature_name"):
        known = booster.feature_name()
        known = None if known == [f"Column_{at}" for at in range(len(known))] else known
        spelling = {without_spaces(name): name for name in signature} | spelling
    names = [] if known is None else list(map(str, known))
    if signature:
        names = [spelling[name] for name in names] if names and set(names) <= set(spelling) else list(signature)
    return Opened(model, {name: signature.get(name) for name in names}, own_code, signature)


class XGBoostBooster:
    """XGBoost's own booster, made to take a DataFrame as its classifier does."""

    def __init__(self, booster: Any) -> None:
        self.booster, self.feature_names = booster, booster.feature_names

    def predict(self, frame: Any) -> Any:
        return self.booster.predict(import_module("xgboost").DMatrix(frame, enable_categorical=True))


def _open_mlflow(content: bytes) -> Opened:
    import mlflow.pyfunc

    files = _Unpacked(content)
    meta = mlflow.models.Model.load(files.folder)
    schema = meta.get_input_schema()
    named = schema and schema.has_input_names() and not schema.is_tensor_spec()
    # A type with no name is AnyType, which takes the cells as they are.
    signature = {str(spec.name): getattr(spec.type, "name", "any") for spec in schema.inputs} if named else {}
    flavour = next((name for name in _CLASSIFIER_FLAVOURS if name in meta.flavors), None)
    with files.own_code():
        model = import_module(f"mlflow.{flavour}").load_model(str(files.folder)) if flavour else None
        # The pyfunc of a booster could not be given a `category`.
        if flavour != "sklearn" and type(model).__name__ == "Booster":
            return described(XGBoostBooster(model) if flavour == "xgboost" else model, signature, files.own_code)
        if flavour != "sklearn" and not hasattr(model, "predict_proba"):
            return Opened(mlflow.pyfunc.load_model(str(files.folder)), dict(signature), files.own_code, signature)
    if (count := len(getattr(model, "classes_", ()))) != 2:
        raise SettingsError(f"only a binary classifier will do; this {type(model).__name__} has {count} classes")
    return described(model, signature, files.own_code)


def _open_lightgbm(content: bytes) -> Opened:
    import lightgbm

    return Opened(lightgbm.Booster(model_str=content.decode()))


def _open_xgboost(content: bytes) -> Opened:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    return Opened(SimpleNamespace(booster=booster, predict=booster.inplace_predict))


def _open_column(content: bytes) -> Opened:
    return Opened(SimpleNamespace(predict=lambda frame: frame.iloc[:, 0]), {json.loads(content): "double"})


OPENERS: dict[str, Callable[[bytes], Opened]] = {
    "onnx": lambda content: Opened(Trees(content)),
    "npz": lambda content: Opened(Layers(content)),
    "lightgbm": _open_lightgbm,
    "xgboost": _open_xgboost,
    "pickle": lambda content: described(pickle.loads(content), {}),
    "mlflow": _open_mlflow,
    "column": _open_column,
}
