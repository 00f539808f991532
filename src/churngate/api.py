"""The commands, from Python. Any keywords are the keys of `churngate.toml`, which is not read.

A table is a path, a database URL, or a frame of pandas, of Polars or of any library that speaks Arrow. Invalid data
raises `DataError`, and a wrong setting `SettingsError`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from churngate.config import Settings
from churngate.config.environment import prepare_environment
from churngate.config.file import as_budget, build_settings
from churngate.config.outputs import check_page, project_inputs
from churngate.config.urls import public_url, refuse_secret
from churngate.errors import DataError, SettingsError, shorten
from churngate.servers.embedded import run_flow
from churngate.workflows.in_memory import InMemory

if TYPE_CHECKING:
    import pandas as pd

    from churngate.gating.verdict import Verdict
    from churngate.report.audit import AuditResult
    from churngate.report.backtest import BacktestResult
    from churngate.report.monitor import MonitorResult
    from churngate.workflows.history import History
    from churngate.workflows.promote import MoveResult

    class ArrowFrame(Protocol):
        def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...

    Table: TypeAlias = str | os.PathLike[str] | pd.DataFrame | ArrowFrame


def run(data: Table, **settings: Any) -> Verdict:
    """Retrain on a table, and promote the result if the gate agrees. A rejection is a verdict, not an error.

    `model` and `compare` also take unfitted classifiers, `challenger` a fitted one, and `population` any table.
    """
    parsed, given = _parse(settings, data=data)
    parsed.require("target")
    verdict: Verdict = run_flow("retrain", parsed, given=given)
    if verdict.outcome == "invalid_data":
        raise DataError(verdict.reason, *verdict.notes)
    return verdict


def predict(data: Table, *, name: str, version: int | None = None, **settings: Any) -> pd.DataFrame:
    """Score a table with the champion, or with `version`. A DataFrame's results have its index.

    With `reasons=K`, each row gets the K columns that raise its probability most, as `reason_1` and on.
    With `record`, the results' `attrs["changes"]` says who joined and left since the last scoring, by cause.
    With `control`, `attrs["control"]` has the size of the control group, and the size that it needs.
    """
    parsed, given = _parse(settings, data=data, name=name)
    from churngate.workflows.predict import predict_frame

    results = predict_frame(given.source(parsed), parsed, _whole(version, "version"))
    return results if given.data is None else results.set_axis(given.data.index)


def gate(old: Any, new: Any, data: Table, **settings: Any) -> Verdict:
    """Judge `new` against `old` on a table. Nothing is stored.

    Each is an MLflow URI or folder, "column:NAME" for scores in the table, or a fitted scikit-learn classifier.
    """
    parsed, given = _parse(settings, data=data)
    from churngate.workflows.compare import compare

    return compare(old, new, given.source(parsed), parsed)


def backtest(
    data: Table,
    *,
    max_churn: float | str | Iterable[float | str] = (),
    periods: int = 10,
    with_population: bool = False,
    output: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> BacktestResult:
    """Replay a dated table period by period, at one budget or at several. `output` names a page to write."""
    parsed, given = _parse(settings, data=data)
    shares = max_churn if isinstance(max_churn, Iterable) and not isinstance(max_churn, str) else [max_churn]
    budgets = list(map(as_budget, shares))
    if page := Path(output) if output else None:
        check_page(page, "output", project_inputs(parsed))
    from churngate.workflows.backtest import backtest

    source, periods = given.source(parsed), _whole(periods, "periods") or 0
    return backtest(source, parsed, budgets, periods, with_population=with_population, page=page, objects=given.models)


def flips(
    data: Table | None = None,
    *,
    name: str,
    old: int | None = None,
    new: int | None = None,
    held: bool = False,
    changes: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Return the rows that two versions decide differently, and why. A DataFrame's rows keep its index.

    By default `new` is the champion, and `old` the version that it replaced. `held` adds the rows that `new` holds.
    With `changes` and no table, return the ids that joined or left at the newest recorded scoring, or the one `at`.
    """
    if changes:
        if data is not None or old or new or held:
            raise SettingsError("changes reads the ledger alone", "leave out the table, old, new and held")
        parsed, _ = _parse(settings, name=name, record=True)
        from churngate.workflows.changed_rows import changed_rows

        return changed_rows(parsed, parsed.at)
    parsed, given = _parse(settings, data=data, name=name)
    from churngate.workflows.flips import flips

    found = flips(given.source(parsed), parsed, _whole(old, "old"), _whole(new, "new"), held=held)
    # Reading numbers a frame's rows from 1.
    return found.reset_index(drop=True) if given.data is None else found.set_axis(given.data.index[found.index - 1])


def monitor(data: Table | None = None, *, name: str, **settings: Any) -> MonitorResult:
    """Check the champion on fresh rows, by default the ledger's newest. A breach is a result, not an error."""
    parsed, given = _parse(settings, data=data, name=name)
    return run_flow("monitor", parsed, parsed.data and public_url(parsed.data), given=given)


def audit(data: Table | None = None, *, name: str, **settings: Any) -> AuditResult:
    """Join outcomes to the ledger, by default those in the champion's own table. Advice to roll back is a result."""
    parsed, given = _parse(settings, data=data, name=name)
    return run_flow("audit", parsed, parsed.data and public_url(parsed.data), given=given)


def erase(
    ids: str | int | Iterable[str | int] | None = None,
    *,
    name: str,
    before: date | str | float | None = None,
    since: date | str | float | None = None,
    **settings: Any,
) -> int:
    """Remove rows from the ledger for good, and return how many: those of some ids, of some times, or of both."""
    parsed, _ = _parse(settings, name=name)
    from churngate.workflows.erase import erase

    return erase(parsed, [ids] if isinstance(ids, str | int | Integral) else ids, before, since)


def history(name: str) -> History:
    """Return each version's verdict and data, and every move of the alias."""
    parsed, _ = _parse({}, name=name)
    from churngate.workflows.history import history

    return history(parsed)


def approve(version: int, *, name: str, reason: str, by: str | None = None) -> MoveResult:
    """Promote a challenger that waits for sign-off, or that the gate held back."""
    return run_flow("approve", _parse({}, name=name)[0], _whole(version, "version"), reason or "", by)


def rollback(
    *, name: str, reason: str, to: int | None = None, by: str | None = None, data: Table | None = None, **settings: Any
) -> MoveResult:
    """Restore an earlier champion, by default the one before today's. The flips are counted on `data`, if given."""
    parsed, given = _parse(settings, data=data, name=name)
    return run_flow("rollback", parsed, reason or "", _whole(to, "to"), by, given=given)


def adopt(
    model: str | os.PathLike[str],
    *,
    name: str,
    reason: str | None = None,
    by: str | None = None,
    data: Table | None = None,
    **settings: Any,
) -> MoveResult:
    """Make an MLflow model, named by its URI or folder, the champion. Loading a model runs its code."""
    if not isinstance(model, str | os.PathLike):
        hint = "save it with mlflow.sklearn.save_model, or gate it with run(challenger=...)"
        raise SettingsError(f"adopt takes an MLflow model's URI or folder, not a {type(model).__name__}", hint)
    parsed, given = _parse(settings, data=data, name=name)
    return run_flow("adopt", parsed, refuse_secret(os.fspath(model)), reason, by, given=given)


def _parse(settings: dict[str, Any], **arguments: Any) -> tuple[Settings, InMemory]:
    """Check the settings, with any frames and models set aside, and get the process ready for the libraries."""
    values = settings | arguments
    frames = {
        key: _as_pandas(values.pop(key), key)
        for key in ("data", "population")
        if not isinstance(values.get(key), str | os.PathLike | None)
    }
    models = _take_objects(values)
    prepare_environment()
    return build_settings(values), InMemory(**frames, models=models)


def _as_pandas(frame: Any, key: str) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa

    # By default a column of integers with a gap becomes floats, which would round long ids.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    try:
        return frame if isinstance(frame, pd.DataFrame) else pa.table(frame).to_pandas(types_mapper=exact.get)
    except (TypeError, ValueError) as error:
        raise SettingsError(
            f"{key} must be a path, a database URL or a data frame, not a {type(frame).__name__}",
            "give a frame of pandas, Polars or Arrow; collect a lazy one first",
        ) from error


def _whole(number: object, key: str) -> int | None:
    if number is not None and not (isinstance(number, Integral) and 0 < int(number) < 2**31):
        raise SettingsError(f"{key} must be a whole number from 1 up, not {shorten(repr(number))}")
    return None if number is None else int(number)


def _take_objects(settings: dict[str, Any]) -> dict[str, Any]:
    """Put a name in the place of each model that is a Python object, and return the objects by those names."""
    objects: dict[str, Any] = {}

    def named(model: Any) -> Any:
        if not (hasattr(model, "fit") or callable(model)):
            return model
        name = "object:" + re.sub(r"\W", "", getattr(model, "__name__", type(model).__name__))
        name += f".{len(objects) + 1}" if name in objects else ""
        objects[name] = model
        return name

    for key in ("model", "compare", "challenger"):
        if key in settings:
            value = settings[key]
            settings[key] = list(map(named, value)) if isinstance(value, list | tuple) else named(value)
    return objects
