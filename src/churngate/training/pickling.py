"""Pickle a user's estimator with its code, and find the packages that it needs.

Code from an installed package is named, and the package becomes a requirement. All other code is copied into the
pickle, so that the model works once the user's files are gone.
"""

import dis
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution, packages_distributions
from io import BytesIO
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from churngate.errors import SettingsError, cause_of, listing
from churngate.model.packed import PYTHON, Packed


class _Copier(cloudpickle.Pickler):
    """Leaves out the random id by which cloudpickle knows a copied class again.

    With it, loading the copy would overwrite the methods of the user's own class, in the notebook where it still lives.
    """

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, type):
            return reduced
        make, arguments, *rest = reduced
        kept = (None if isinstance(one, str) and re.fullmatch("[0-9a-f]{32}", one) else one for one in arguments)
        return make, tuple(kept), *rest


class _Recorder(_Copier):
    """Notes the top-level modules that a pickle names, and those that its copied code imports as it runs."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.named, self.imported, self.has_code = set[str](), set[str](), False

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.has_code = True
            self.imported |= {
                op.argval.partition(".")[0] for op in dis.get_instructions(value) if op.opname == "IMPORT_NAME"
            }
        elif isinstance(value, ModuleType):
            self.named.add(value.__name__.partition(".")[0])
        else:
            owner = value if isinstance(value, type | FunctionType) else type(value)
            self.named.add(str(owner.__module__).partition(".")[0])
        return super().reducer_override(value)


class _Steady(_Copier):
    """Leaves out what differs between two loads of the same estimator. Its output is only for hashing."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, set | frozenset):
            return repr(sorted(map(repr, value))).encode()
        # As bytes, since a pickle depends on whether equal strings are one object.
        return value.encode(errors="replace") if type(value) is str else None


def pack(estimator: Any) -> Packed:
    """Return an estimator as bytes that stand alone."""
    recorder = _Recorder(file := BytesIO())
    try:
        with _own_code_copied():
            recorder.dump(estimator)
    except Exception as error:
        raise SettingsError(
            f"the model cannot be stored: {cause_of(error)}", "it must hold no open file, lock or connection"
        ) from error
    if late := sorted(name or "." for name in recorder.imported if not is_installed(name)):
        raise SettingsError(
            f"the model imports {listing(late)} inside a function, so a stored copy would not find it",
            "move that import to the top of the file",
        )
    requirements = distributions_of(["cloudpickle", *recorder.named, *recorder.imported])
    return Packed("pickle", file.getvalue(), requirements, PYTHON if recorder.has_code else None)


def digest_of(estimator: Any) -> str:
    """Return a digest of an estimator's parameters and copied code. Comments and paths do not count."""
    with _own_code_copied():
        _Steady(file := BytesIO()).dump(estimator)
    return hashlib.sha256(file.getvalue()).hexdigest()[:16]


def distributions_of(modules: Iterable[str]) -> tuple[str, ...]:
    """Return the names by which the packages behind some top-level modules are installed."""
    names = {name for module in modules if is_installed(module) for name in _distributions().get(module, ())}
    return tuple(sorted(names | ({"churngate"} & set(modules))))


@cache
def is_installed(module: str) -> bool:
    """Tell whether a top-level module is Python's own, or a package's that was not installed from a local folder."""
    if module in sys.stdlib_module_names or module == "churngate":
        return True
    found = [distribution(name) for name in _distributions().get(module, ())]
    # A conda package names the folder in which it was built.
    from_folder = (one for one in found if '"dir_info"' in (one.read_text("direct_url.json") or ""))
    return bool(found) and all((one.read_text("INSTALLER") or "").strip() == "conda" for one in from_folder)


def own_modules() -> list[ModuleType]:
    """Return the imported modules that are the user's own source files."""
    return [
        module
        for name, module in list(sys.modules.items())
        if not is_installed(name.partition(".")[0])
        and type(module) is ModuleType
        and module.__name__ == name
        and (str(vars(module).get("__file__")).endswith(".py") or "__path__" in vars(module))
    ]


@cache
def _distributions() -> Mapping[str, list[str]]:
    return packages_distributions()


@contextmanager
def _own_code_copied() -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in own_modules() if module.__name__ not in already]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
