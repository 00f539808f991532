"""From a raw table to typed rows, labels and a choice of features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.config import Reading, Settings
from churngate.core.data.inference import category_column, infer_column, infer_date_order
from churngate.core.data.labels import read_labels
from churngate.core.data.money import build_policy
from churngate.core.data.screening import leak_reason, unfit_reason
from churngate.errors import DataError, SettingsError, listing, shorten
from churngate.model.cells import Dialect, Floats, Indices, normalize_name
from churngate.model.columns import Column, Contract, Rows, examples, find, read_rows
from churngate.model.policy import Policy
from churngate.model.scoring import Model, remembered

_DROPPED_BEFORE = "dropped, as for the champion"
_NOT_FEATURES = ("dropped", _DROPPED_BEFORE, "champion scores")


@dataclass(frozen=True, repr=False)
class Dataset:
    """A table's labelled rows, raw and typed. `roles` says how each raw column is used."""

    frame: pd.DataFrame
    rows: Rows
    labels: Floats
    features: tuple[Column, ...]
    segments: tuple[Column, ...]
    time: Column | None
    policy: Policy
    contract: Contract
    dialect: Dialect
    roles: dict[str, str]
    leaks: dict[str, str]
    notes: tuple[str, ...]

    def cells(self, name: str) -> pd.Series:
        """Return a raw column."""
        return self.frame[find(self.frame, [name])[0]]


def dialect_of(reading: Reading) -> Dialect:
    """Return the settings that concern cells."""
    return Dialect(reading.decimal, reading.thousands, reading.date_order, reading.missing)


def prepare(frame: pd.DataFrame, settings: Settings, champion: Model | None = None) -> Dataset:
    """Type a table. The champion's columns keep their names and kinds, and are not screened again."""
    known = champion.contract if champion else None
    roles = _roles(frame, settings, known)
    target, id_name, time_name = (
        next((n for n in roles if roles[n] == role), None) for role in ("target", "id", "time")
    )
    dialect = dialect_of(settings)
    if known:
        dialect = replace(remembered(dialect, known), date_order=dialect.date_order)
    labels = read_labels(frame[target], dialect, settings.positive, known)
    labelled = ~np.isnan(labels.values)
    notes = []
    if earlier := [name for name in roles if roles[name] == _DROPPED_BEFORE]:
        notes.append(f"{listing(earlier)} left out, as for the champion; --keep brings a column back")
    if not labelled.all():
        notes.append(f"{(~labelled).sum():,} rows have no label and are left out")
        frame = frame[labelled]

    typer = _Typer(frame, settings, champion, dialect)
    candidates = sorted(
        (typer.column(name) for name in frame if name not in roles), key=lambda c: normalize_name(c.name)
    )
    policy = build_policy(settings, list(frame), lambda name: typer.column(name, "number"))
    segments = tuple(typer.column(name, "category") for name in settings.segment)
    time = typer.column(time_name) if time_name else None
    inherited = _inherited(frame, settings, champion)
    needed = [*candidates, *policy.columns, *segments, *filter(None, [time]), *inherited]
    dates = frame[find(frame, {column.name for column in needed if column.kind == "date"})]
    dialect = infer_date_order(dates, dialect, known.date_order if known else None)
    rows = read_rows(frame, needed, dialect)
    if time:
        _check_times(frame[time_name], time, rows)

    y, features, leaks = labels.values[labelled], [], {}
    trusted = {normalize_name(name) for name in settings.keep} | typer.known.keys()
    for column, name in zip(candidates, find(frame, [column.name for column in candidates]), strict=True):
        screened = normalize_name(name) not in trusted
        if screened and (reason := unfit_reason(column, rows)):
            roles[name] = f"left out: it {reason}"
            way_out = "--id or --keep" if reason.endswith("an id") and not id_name else "--keep"
            notes.append(
                f'column "{shorten(name)}" {reason} and is left out; to use it, add {way_out} "{shorten(name)}"'
            )
            continue
        if screened and (reason := leak_reason(column, rows, y)):
            leaks[name] = reason
        roles[name] = column.kind
        features.append(column)
    if not features:
        raise DataError(
            "no column is left to learn from",
            "; ".join(notes) or "the table needs a column besides the target",
        )

    split_by = () if id_name or time else known.split_by if known and _can_split(frame, known) else tuple(features)
    contract = Contract(
        str(target),
        labels.positive,
        labels.negative,
        id_name,
        time_name,
        split_by,
        dialect.missing,
        dialect.date_order,
        settings.columns,
        tuple(name for name in roles if roles[name] in _NOT_FEATURES),
    )
    notes += _inheritance_notes(contract, known)
    used = {*features, *policy.columns, *segments, time, *inherited}
    rows = Rows({column: values for column, values in rows.values.items() if column in used}, len(rows))
    ordered = {name: roles[name] for name in frame}
    return Dataset(
        frame,
        rows,
        y,
        tuple(features),
        segments,
        time,
        policy,
        contract,
        dialect,
        ordered,
        leaks,
        tuple(notes),
    )


def as_request(dataset: Dataset, model: Model, positions: Indices) -> pd.DataFrame:
    """Return raw rows as a server is sent them: under the model's names, and with numbers in plain notation."""
    plain = not (dataset.dialect.decimal or dataset.dialect.thousands)
    cells = {column.name: dataset.cells(column.name).iloc[positions].array for column in model.columns}
    numbers = {c.name: dataset.rows.numbers(c)[positions] for c in model.columns if c.kind == "number" and not plain}
    return pd.DataFrame(cells | numbers)


def refuse_leaks(dataset: Dataset) -> None:
    """Stop until the user has dropped or kept each likely leak."""
    if dataset.leaks:
        found = "; ".join(f'column "{shorten(name)}" {reason}' for name, reason in dataset.leaks.items())
        name = shorten(next(iter(dataset.leaks)))
        raise DataError(
            f"likely leak: {found}",
            f'add --drop "{name}" if it is known only after the outcome, or --keep "{name}" if it is known before',
        )


class _Typer:
    """Gives each of a table's columns its kind."""

    def __init__(self, frame: pd.DataFrame, settings: Settings, champion: Model | None, dialect: Dialect) -> None:
        self.frame, self.dialect = frame, dialect
        self.categorical = {normalize_name(name) for name in settings.categorical}
        features = (
            [feature for link in reversed(champion.links) for feature in link.scorer.encoder.features]
            if champion
            else []
        )
        self.known = {normalize_name(feature.column.name): feature.column for feature in features}

    def column(self, name: str, kind: str | None = None) -> Column:
        cells = self.frame[find(self.frame, [name])[0]]
        kind = kind or ("category" if normalize_name(name) in self.categorical else None)
        known = self.known.get(normalize_name(name))
        if known and kind in (None, known.kind):
            return known
        name = known.name if known else str(cells.name)
        if kind == "number":
            return Column(name, "number")
        return (category_column if kind else infer_column)(name, cells, self.dialect)


def _roles(frame: pd.DataFrame, settings: Settings, known: Contract | None) -> dict[str, str]:
    """Return the columns that the settings take out of the features."""
    present = set(map(normalize_name, frame))
    id_name, time_name = settings.id, settings.time
    if known and not id_name and not time_name:
        id_name, time_name = (
            name if name and normalize_name(name) in present else None for name in (known.id, known.time)
        )
    named = [
        ("target", settings.require("target")),
        ("id", id_name),
        ("time", time_name),
        ("champion scores", settings.champion_scores),
    ]
    roles: dict[str, str] = {}
    for role, name in named:
        if name is not None:
            label = find(frame, [name], f"check --{role.replace(' ', '-')}")[0]
            if label in roles:
                raise SettingsError(f'column "{shorten(label)}" cannot be both the {roles[label]} and the {role}')
            roles[label] = role
    find(frame, settings.keep + settings.categorical, "check --keep and --categorical")
    # A forgotten flag must not bring back a leak.
    earlier = [
        name
        for name in (known.dropped if known else ())
        if normalize_name(name) in present - set(map(normalize_name, settings.keep))
    ]
    dropped = dict.fromkeys(find(frame, earlier), _DROPPED_BEFORE) | dict.fromkeys(
        find(frame, settings.drop, "check --drop"), "dropped"
    )
    return dropped | roles


def _inherited(frame: pd.DataFrame, settings: Settings, champion: Model | None) -> list[Column]:
    """Return the columns needed to score the champion, and to split as it did."""
    if champion is None:
        return []
    scored = [] if settings.champion_scores else champion.columns
    hint = (
        "the champion needs it. If it is gone for good, put the champion's logged scores in a column and add "
        "--champion-scores COL; if this is another project, use another --name"
    )
    find(frame, [column.name for column in scored], hint)
    return [*scored, *(champion.contract.split_by if _can_split(frame, champion.contract) else ())]


def _can_split(frame: pd.DataFrame, known: Contract) -> bool:
    return bool(known.split_by) and {normalize_name(column.name) for column in known.split_by} <= set(
        map(normalize_name, frame)
    )


def _check_times(cells: pd.Series, time: Column, rows: Rows) -> None:
    if time.kind == "category":
        raise DataError(f'the time column "{shorten(time.name)}" holds neither dates nor numbers: {listing(cells[:3])}')
    if (missing := rows.is_missing(time)).any():
        raise DataError(
            f'the time column "{shorten(time.name)}" is missing in {missing.sum():,} rows: {examples(cells, missing)}',
            "fill them in or leave those rows out",
        )


def _inheritance_notes(contract: Contract, known: Contract | None) -> list[str]:
    def basis(of: Contract) -> object:
        return normalize_name(of.time or of.id or ""), of.split_by

    if known is None or basis(contract) == basis(known):
        return []
    return [
        "rows move between splits, since the table is not split by the same columns as the champion's was. The "
        "champion may be judged on rows that it learnt from, which flatters it; --id keeps the splits stable"
    ]
