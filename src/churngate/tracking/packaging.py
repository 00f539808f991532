"""Package a model as an MLflow pyfunc that loads where churngate is not installed."""

import hashlib
import shutil
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

import churngate.errors
from churngate.model import checksums, store
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import names_of
from churngate.model.scoring import Model

STORED = "data/churngate"
# mlflow-skinny loads and serves a model as mlflow does, and does not bring scikit-learn with it.
_REQUIREMENTS = ("mlflow-skinny", "numpy", "pandas", "pyarrow", "scipy")
# MLflow runs the copy of the scoring code, so damage to that could change decisions too.
_CHECK_ON_IMPORT = """from pathlib import Path

from .model.checksums import verify

verify(Path(__file__).parent)
"""


def package(model: Model, extras: dict[str, Any], scratch: Path) -> Path:
    """Write the pyfunc into a scratch folder and return its path. `extras` are stored with it, as NAME.json."""
    data = scratch / Path(STORED).name
    store.save(model, data, extras)
    code = _copy_code(scratch)
    types = model.for_server().result_types
    outputs = [ColSpec({"f": "double", "i": "long"}.get(dtype.kind, "string"), name) for name, dtype in types.items()]
    # Every stricter type refuses some honest input, such as integers with a missing value.
    inputs = [ColSpec(AnyType(), name) for name in names_of(model.columns)]
    mlflow.pyfunc.save_model(
        scratch / "model",
        loader_module=f"{code.name}.model.pyfunc",
        data_path=str(data),
        code_paths=[str(code)],
        signature=ModelSignature(Schema([*inputs]), Schema([*outputs])),
        pip_requirements=_requirements(model),
    )
    return scratch / "model"


def serve_once(folder: Path, request: pd.DataFrame) -> Floats:
    """Load a packaged model as a server would, and return its probabilities for raw rows."""
    path = list(sys.path)
    try:
        return mlflow.pyfunc.load_model(str(folder), suppress_warnings=True).predict(request)["probability"].to_numpy()
    finally:
        sys.path[:] = path


def _requirements(model: Model) -> list[str]:
    """Pin what each link needs to the version that is installed, with which the gate has just run them all."""
    names = [*_REQUIREMENTS, *(name for scorer in model.scorers for name in scorer.estimator.requirements)]
    pins = set()
    for name in names:
        # A foreign model may list a package that it has just run without.
        with suppress(PackageNotFoundError):
            found = distribution(name)
            pins.add(f"{found.name}=={found.version.partition('+')[0]}")
    return sorted(pins)


def _copy_code(scratch: Path) -> Path:
    """Copy the scoring code under a name made from its content.

    Python would silently prefer an already imported package of the same name, be it churngate or another model's copy.
    """
    root = Path(churngate.errors.__file__).parent
    sources = [root / "errors.py", *sorted(root.glob("model/**/*.py"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]
    code = scratch / f"churngate_scoring_{digest}"
    for file in sources:
        (copy := code / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    (code / "__init__.py").write_text(_CHECK_ON_IMPORT, encoding="utf-8")
    checksums.write(code)
    return code
