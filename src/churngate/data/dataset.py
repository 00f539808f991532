"""From a raw table to typed rows, labels and a choice of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from churngate.data.challenger import challenger_scorer, score_columns
from churngate.data.champion import columns_needed, may_decide_otherwise, stand_in, to_compare_with
from churngate.data.date_order import date_orders
from churngate.data.doubts import doubt_about
from churngate.data.incomplete_labels import incomplete_labels
from churngate.data.inference import ColumnTyper, inherited_dialect
from churngate.data.label_timing import parse_delay, time_text
from churngate.data.labels import read_labels
from churngate.data.placeholders import usual_range
from churngate.data.policy import PolicyOptions, build_policy
from churngate.data.release import Release
from churngate.data.roles import DROPPED_BEFORE, NOT_FEATURES, ColumnOptions, assign_roles, is_same_target
from churngate.data.row_marks import as_counts, read_unseen, read_weights
from churngate.data.screening import screen
from churngate.data.validation import DataWarning, Finding
from churngate.errors import DataError, listing, shorten
from churngate.model.chain import Link, Scorer
from churngate.model.packed import Packed
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Dialect, Flags, Floats, Indices, normalize_name
from churngate.model.reading.columns import (
    Column,
    Contract,
    Rows,
    examples,
    find,
    has_columns,
    names_of,
    parse_column,
    read_rows,
)
from churngate.model.reading.dates import today
from churngate.model.reading.typed import typed_cells


@dataclass(frozen=True, repr=False)
class Dataset:
    """A table's labelled rows, raw and typed. `roles` says how each raw column is used.

    `champion` is what today's candidate is judged against, and `champion_links` are its links, if it has any.
    `unlabelled` has the raw rows with no label, or too young for one. `partly_labelled` are findings.
    `counts` are the rows' weights. `challenger` is a model trained elsewhere, and `unseen` marks rows new to it.
    `served_champion` is the champion with its own policy, where that may not be today's. `doubts` are about how
    columns were read.
    `table` has every raw row, and `dtypes` the types that pandas gives its columns, where the source has types.
    """

    table: pd.DataFrame
    frame: pd.DataFrame
    rows: Rows
    labels: Floats
    features: tuple[Column, ...]
    segments: tuple[Column, ...]
    time: Column | None
    policy: Policy
    contract: Contract
    champion: Predictor | None
    champion_links: tuple[Link, ...]
    roles: dict[str, str]
    leaks: dict[str, str]
    notes: tuple[str, ...]
    unlabelled: pd.DataFrame
    label_delay: float
    partly_labelled: tuple[Finding, ...]
    counts: Floats | None = None
    challenger: Scorer | None = None
    unseen: Flags | None = None
    served_champion: Predictor | None = None
    doubts: tuple[DataWarning, ...] = ()
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def scored_columns(self) -> list[Column]:
        """The columns that today's candidate, with any ancestors, may read."""
        inherited = [column for link in (self.champion.chain() if self.champion else ()) for column in link.columns]
        return [*(self.challenger.columns if self.challenger else self.features), *self.policy.columns, *inherited]

    @property
    def cutoff(self) -> float | None:
        """The latest time that the champion learnt from, where that is known."""
        known = [link.provenance for link in self.champion_links if link.provenance.split == self.contract.split]
        return max((provenance.until for provenance in known if provenance.until is not None), default=None)

    def take(self, at: Indices) -> "Dataset":
        """Return some of the rows."""
        frame, rows, labels = self.frame.iloc[at], self.rows.take(at), self.labels[at]
        counts, unseen = (None if marks is None else marks[at] for marks in (self.counts, self.unseen))
        return replace(self, table=frame, frame=frame, rows=rows, labels=labels, counts=counts, unseen=unseen)  # type: ignore[arg-type]


def prepare(
    frame: pd.DataFrame,
    options: ColumnOptions,
    policy_options: PolicyOptions,
    flags: Dialect,
    champion: Release | None = None,
    challenger: Packed | None = None,
) -> Dataset:
    """Type a table. The champion's columns keep their names and kinds, and are not screened again."""
    known, model = (champion.contract, champion.trained_model) if champion else (None, None)
    # A column of scores is the challenger itself. It would look like a leak, and must not be a later model's feature.
    scores = score_columns(challenger, frame)
    options = replace(options, keep=(*options.keep, *scores))
    roles = assign_roles(frame, options, known)
    target, id_name, time_name, weight_name = (
        next((name for name in roles if roles[name] == role), None) for role in ("target", "id", "time", "weight")
    )
    same_target = known is not None and is_same_target(options, known)
    dialect = inherited_dialect(frame, flags, known.dialect, model.columns if model else ()) if known else flags
    table, notes = frame, []
    if weight_name and not (counted := read_weights(frame, weight_name, dialect) > 0).all():
        notes.append(f"{(~counted).sum():,} rows have a weight of 0 and are left out")
        frame = frame[counted]
    if weight_name and not options.weight:
        notes.append(f'rows are weighted by "{shorten(weight_name)}", as for the champion; --drop stops that')
    labels = read_labels(frame[target], dialect, options.positive, known if same_target else None)
    whole, labelled = frame, ~np.isnan(labels.values)
    if earlier := [name for name in roles if roles[name] == DROPPED_BEFORE]:
        notes.append(f"{listing(earlier)} left out, as for the champion; --keep brings a column back")
    if not labelled.all():
        count = int((~labelled).sum())
        notes.append(
            f"{count:,} rows have no label and are left out" if count > 1 else "1 row has no label and is left out"
        )
        frame = frame[labelled]

    typer = ColumnTyper(frame, options.categorical, model, dialect)
    typed = {name: typer.column(name) for name in frame if name not in roles or name == time_name}
    known_here = [column for column in typer.known.values() if has_columns(frame, [column.name])]
    dates = {normalize_name(c.name): c for c in (*known_here, *typed.values()) if c.kind == "date"}
    orders = date_orders(frame, list(dates.values()), flags.date_order, known.dialect.date_order if known else None)
    dialect = replace(dialect, date_order=orders.usual)
    typed = {name: column.read_by(replace(dialect, date_order=orders.of(column))) for name, column in typed.items()}
    doubts = list(orders.doubts)
    time = typed.pop(time_name) if time_name else None
    y, delay = labels.values, parse_delay(options.label_delay, time)
    if time and time.kind != "category" and delay:
        y = _without_young(whole[time_name], time, y, delay, notes)
        frame = whole[labelled := ~np.isnan(y)]
    policy = build_policy(policy_options, list(frame), lambda name: typer.column(name, "number").read_by(dialect))
    segments = tuple(typer.column(name, "category").read_by(dialect) for name in options.segment)

    champion = champion.for_table(frame, dialect) if champion else None
    scorer = challenger_scorer(challenger, frame, dialect, str(target), labels.positive) if challenger else None
    links = champion.links if champion else ()
    earlier_split = champion.contract.split_by if champion and champion.contract else ()
    earlier_split = earlier_split if has_columns(frame, [column.name for column in earlier_split]) else ()
    others = [*policy.columns, *segments, *filter(None, [time]), *earlier_split]
    others += [
        *([] if options.champion_scores else columns_needed(frame, links)),
        *(scorer.columns if scorer else ()),
    ]
    rows = read_rows(frame, [*typed.values(), *others])
    if time:
        _check_times(frame[time_name], time, rows)

    ids = pd.factorize(whole[id_name], use_na_sentinel=False)[0] if id_name else None
    trusted = {*map(normalize_name, options.keep), *typer.known}
    screened = screen(typed, rows, y[labelled], trusted, None if ids is None else ids[labelled])
    notes += screened.notes
    confirmed = set(map(normalize_name, options.keep + options.categorical))
    for name, column in typed.items():
        key = normalize_name(name)
        if key not in typer.known and (doubt := doubt_about(column, frame[name], rows, is_confirmed=key in confirmed)):
            doubts.append(DataWarning("reading", (name,), doubt))
    if not screened.features:
        raise DataError(
            "no column is left to learn from", "; ".join(notes) or "the table needs a column besides the target"
        )
    contract = Contract(
        target=str(target),
        positive=labels.positive,
        negative=labels.negative,
        id=id_name,
        time=time_name,
        split_by=() if id_name or time else earlier_split or screened.features,
        dialect=dialect,
        header=options.columns,
        dropped=tuple(name for name in roles if roles[name] in NOT_FEATURES) + scores,
        weight=weight_name,
    )
    used = {*screened.features, *others}
    roles |= screened.roles
    predictor = champion.predictor if champion else None
    if options.champion_scores:
        predictor = stand_in(frame, options.champion_scores, dialect, champion, policy, notes)
    served = predictor if predictor and may_decide_otherwise(predictor, policy) else None
    if served:
        predictor = to_compare_with(served, policy, change=policy_options.change_policy, is_ours=known is not None)
        links = (champion and replace(champion, predictor=predictor).links) or links
    return Dataset(
        table=table,
        frame=frame,
        rows=Rows({column: values for column, values in rows.values.items() if column in used}, len(rows)),
        labels=y[labelled],
        features=screened.features,
        segments=segments,
        time=time,
        policy=policy,
        contract=contract,
        champion=predictor,
        champion_links=links,
        roles={name: roles[name] for name in frame},
        leaks=screened.leaks,
        notes=(*notes, *_repeated_id_notes(frame, id_name, rows, time, screened.features)),
        unlabelled=whole[~labelled],
        label_delay=delay,
        partly_labelled=tuple(incomplete_labels(whole, y, ids, time, screened.features)),
        counts=as_counts(read_weights(frame, weight_name, dialect)) if weight_name else None,
        challenger=scorer,
        unseen=read_unseen(frame, options.unseen) if options.unseen else None,
        served_champion=served,
        doubts=tuple(doubts),
    )


def refuse_leaks(dataset: Dataset) -> None:
    """Stop until the user has dropped or kept each likely leak."""
    if dataset.leaks:
        found = "; ".join(f'column "{shorten(name)}" {reason}' for name, reason in dataset.leaks.items())
        name = shorten(next(iter(dataset.leaks)))
        raise DataError(
            f"likely leak: {found}",
            f'add --drop "{name}" if it is known only after the outcome, or --keep "{name}" if it is known before',
        )


def as_request(frame: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """Return raw rows as a server is sent them: only a model's columns, under its names for them."""
    names = names_of(columns)
    request = frame[find(frame, names)]
    given = {normalize_name(column.name) for column in columns if column.input_type}
    # A model that was trained elsewhere is sent its columns in their source's own types.
    typed = {label: typed_cells(request[label]) for label in request if normalize_name(label) in given}
    request = request.assign(**{label: cells for label, cells in typed.items() if cells is not None})
    return request.set_axis(names, axis=1).reset_index(drop=True)


def _without_young(cells: pd.Series, time: Column, labels: Floats, delay: float, notes: list[str]) -> Floats:
    """Return the labels without those of the rows that are within `delay` of the table's newest time."""
    times = parse_column(cells, time)[0]
    last = np.nanmax(times, initial=-np.inf) - delay
    kept = np.where(times > last, np.nan, labels)
    if np.isnan(kept).all():
        raise DataError("no labelled row is older than --label-delay", "check the delay, or add older rows")
    if young := int((np.isnan(kept) & ~np.isnan(labels)).sum()):
        notes.append(f"{young:,} rows after {time_text(last, time)} are too young to have an outcome, and are left out")
    return kept


def _repeated_id_notes(
    frame: pd.DataFrame, id_name: str | None, rows: Rows, time: Column | None, features: Sequence[Column]
) -> list[str]:
    """Say so where the same ids come back at other times, as in monthly snapshots."""
    when = time or next((column for column in features if column.kind == "date"), None)
    if not (id_name and when):
        return []
    spans = pd.Series(rows.numbers(when)).groupby(pd.factorize(frame[id_name])[0]).agg(["min", "max"])
    if not (repeated := int((spans["max"] > spans["min"]).sum())):
        return []
    found = f'{repeated:,} of {len(spans):,} ids have rows at several times of "{shorten(when.name)}"'
    if time:
        return [f"{found}, so the gate judges later rows of ids that were learnt from, not ids never seen"]
    return [f'{found}. If the rows arrive in that order, add --time "{shorten(when.name)}"']


def _check_times(cells: pd.Series, time: Column, rows: Rows) -> None:
    if time.kind == "category":
        raise DataError(f'the time column "{shorten(time.name)}" holds neither dates nor numbers: {listing(cells[:3])}')
    if (missing := rows.is_missing(time)).any():
        raise DataError(
            f'the time column "{shorten(time.name)}" is missing in {missing.sum():,} rows: {examples(cells, missing)}',
            "fill them in or leave those rows out",
        )
    times = rows.numbers(time)
    # Such rows would be the newest for good, so that no later row ever counted as new.
    if time.kind == "date" and (usual := usual_range(times)) and (far := times > max(usual[1], today())).any():
        raise DataError(
            f'the time column "{shorten(time.name)}" is far in the future in {far.sum():,} rows: '
            + examples(cells, far),
            "give them their real times or leave those rows out",
        )
