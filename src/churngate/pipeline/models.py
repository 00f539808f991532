"""Load the models that the settings name: the kinds to train, or a challenger that was trained elsewhere."""

import hashlib
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from churngate.config import Settings
from churngate.config.groups.training import KINDS
from churngate.data.monotone import directions
from churngate.errors import ChurngateError, SettingsError, cause_of, listing, nearest, shorten
from churngate.model.packed import Packed
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.tuning import require_tunable
from churngate.progress import say
from churngate.training.boosters import require_library
from churngate.training.estimators import MONOTONE_KINDS
from churngate.training.examples import FitSpec
from churngate.training.own import checked
from churngate.training.pickling import digest_of, own_modules, pack


@dataclass(frozen=True, repr=False)
class Models:
    """What a candidate is made from. `digest` changes with any code among it, and is empty where there is none."""

    specs: tuple[FitSpec, ...]
    challenger: Packed | None = None
    digest: str = ""

    def monotone(self, constraints: Sequence[str]) -> "Models":
        """Give each kind the constraints, which may be the champion's. Of a user's own they reach the calibrator."""
        unable = [spec.kind for spec in self.specs if spec.kind in KINDS and spec.kind not in MONOTONE_KINDS]
        if constraints and unable:
            raise SettingsError(
                f"a {unable[0]} model cannot be made monotone, as {listing(constraints)} would need",
                f"choose --model among {', '.join(MONOTONE_KINDS)}; or lift a constraint with --monotone COL:none",
            )
        return replace(self, specs=tuple(replace(spec, monotone=directions(constraints)) for spec in self.specs))


def load_models(settings: Settings, runtime: Runtime) -> Models:
    """Load each model now, so that a broken one stops the run before the table is read."""
    if settings.tune:
        require_tunable(settings)
    if name := settings.challenger:
        model = pack(runtime.objects[name]) if name in runtime.objects else runtime.fetch(name)
        digest = (
            digest_of(runtime.objects[name]) if name in runtime.objects else hashlib.sha256(model.content).hexdigest()
        )
        return Models((fit_spec(settings, "challenger"),), model, f"-{digest[:16]}")
    specs, digest = [], ""
    for kind in dict.fromkeys([settings.model, *settings.compare]):
        require_library(kind)
        estimator, own = (None, "") if kind in KINDS else _load_estimator(kind, runtime.objects)
        specs.append(fit_spec(settings, kind, estimator))
        digest += own and f"-{own}"
    return Models(tuple(specs), digest=digest)


def fit_spec(settings: Settings, kind: str, estimator: Packed | None = None) -> FitSpec:
    """Return the settings of one kind of model."""
    options = getattr(settings, kind).model_dump() if kind in KINDS else {}
    return FitSpec(kind, options, settings.seed, settings.calibration, settings.prior, settings.bayes_edges, estimator)


def _load_estimator(name: str, objects: Mapping[str, Any]) -> tuple[Packed, str]:
    """Run the user's code, and return the unfitted estimator and its digest."""
    source, _, attribute = name.rpartition(":")
    with _importing_from(Path(source).parent if source.endswith(".py") else Path()):
        found = objects[name] if name in objects else _users_code(name, lambda: _find(source, attribute))
        if isinstance(found, type) or (callable(found) and not hasattr(found, "fit")):
            found = _users_code(name, found)
        estimator = checked(found, name)
        say(f"loaded {shorten(name)}: a {type(estimator).__name__}")
        return pack(estimator), digest_of(estimator)


def _find(source: str, attribute: str) -> Any:
    if not source.endswith(".py"):
        names = vars(pkgutil.resolve_name(f"{source}:"))
    elif Path(source).is_file():
        names = runpy.run_path(source, run_name="churngate_users_model")
    else:
        raise SettingsError(f'there is no file "{shorten(source)}"', "check --model")
    first, _, rest = attribute.partition(".")
    if first not in names:
        public = [name for name in names if not name.startswith("_")]
        match = nearest(first, public)
        hint = f'did you mean "{match}"?' if match else f"it has {listing(public)}"
        raise SettingsError(f'"{shorten(source)}" has no "{shorten(first)}"', hint)
    return attrgetter(rest)(names[first]) if rest else names[first]


def _users_code(name: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except ChurngateError:
        raise
    except ModuleNotFoundError as error:
        raise SettingsError(
            f'"{shorten(name)}" needs the module "{error.name}", which is not installed',
            "install it in the environment that runs churngate",
        ) from error
    except (Exception, SystemExit) as error:
        raise SettingsError(f'"{shorten(name)}" failed: {cause_of(error)}', "--verbose shows where") from error


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let the user's code import its neighbours, and forget them afterwards, so that the next load sees any edit."""
    before, entry = set(sys.modules), str(folder.resolve())
    sys.path.insert(0, entry)
    try:
        yield
    finally:
        sys.path.remove(entry)
        for module in own_modules():
            if module.__name__ not in before:
                del sys.modules[module.__name__]
