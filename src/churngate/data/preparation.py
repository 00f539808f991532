"""From a raw table to typed rows, labels and a choice of features."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from churngate.data import monotone
from churngate.data.challenger import challenger_scorer, score_columns
from churngate.data.champion import columns_needed, may_decide_otherwise, stand_in, to_compare_with
from churngate.data.dataset import Dataset
from churngate.data.date_order import DateOrders, date_orders
from churngate.data.inference import ColumnTyper, inherited_dialect
from churngate.data.labels import read_labels
from churngate.data.policy import PolicyOptions, build_policy
from churngate.data.release import Release
from churngate.data.roles import DROPPED_BEFORE, NOT_FEATURES, ColumnOptions, assign_roles, is_same_target
from churngate.data.row_marks import as_counts, read_unseen, read_weights
from churngate.data.screening import screen
from churngate.data.segments import segment_columns
from churngate.data.time_column import check_times, parse_delay, repeated_id_notes, without_young
from churngate.errors import DataError, listing, shorten
from churngate.model.packed import Packed
from churngate.model.reading.cells import Dialect, normalize_name
from churngate.model.reading.columns import (
    Column,
    Contract,
    Rows,
    has_columns,
    read_rows,
)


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
    in_role = {role: name for name, role in roles.items()}
    target, id_name, time_name, weight_name = map(in_role.get, ("target", "id", "time", "weight"))
    same_target = known is not None and is_same_target(options, known)
    dialect = inherited_dialect(frame, flags, known.dialect, model.columns if model else ()) if known else flags
    table = whole = frame
    if weight_name and not (counted := read_weights(table, weight_name, dialect) > 0).all():
        whole = table[counted]
    labels = read_labels(whole[target], dialect, options.positive, known if same_target else None)
    labelled = ~np.isnan(labels.values)
    frame = whole if labelled.all() else whole[labelled]
    inherited_weight = None if options.weight else weight_name
    notes = list(_left_out(roles, inherited_weight, len(table) - len(whole), len(whole) - len(frame)))

    typer = ColumnTyper(frame, options.categorical, model, dialect)
    typed, orders = _typed(typer, [name for name in frame if name not in roles or name == time_name], flags, known)
    dialect = replace(dialect, date_order=orders.usual)
    time = typed.pop(time_name) if time_name else None
    y, delay = labels.values, parse_delay(options.label_delay, time)
    if time and time.kind != "category" and delay:
        y = without_young(whole[time_name], time, y, delay, notes)
        frame = whole[labelled := ~np.isnan(y)]
    policy = build_policy(policy_options, list(frame), lambda name: typer.column(name, "number").read_by(dialect))
    if constraints := monotone.in_force(options.monotone, known.monotone if known else ()):
        policy = policy.monotone()
    segments = segment_columns(
        frame, options.segment, dialect, options.categorical, None if options.redraft else champion
    )

    champion = champion.for_table(frame, dialect) if champion else None
    scorer = challenger_scorer(challenger, frame, dialect, str(target), labels.positive) if challenger else None
    links = champion.links if champion else ()
    earlier_split = champion.contract.split_by if champion and champion.contract else ()
    earlier_split = earlier_split if has_columns(frame, [column.name for column in earlier_split]) else ()
    others = [*policy.columns, *(one.column for one in segments), *filter(None, [time]), *earlier_split]
    others += [
        *(columns_needed(frame, champion.predictor) if champion and not options.champion_scores else ()),
        *(scorer.columns if scorer else ()),
    ]
    rows = read_rows(frame, [*typed.values(), *others])
    if time:
        check_times(frame[time_name], time, rows)

    screened = screen(typed, rows, {*map(normalize_name, options.keep), *typer.known}, has_id=bool(id_name))
    notes += screened.notes
    if not screened.features:
        raise DataError(
            "no column is left to learn from", "; ".join(notes) or "the table needs a column besides the target"
        )
    if constraints:
        features = monotone.require_scorer(constraints, scorer).columns if scorer else screened.features
        monotone.check_columns(constraints, options.monotone, frame, features, policy)
        notes += monotone.notes_on(constraints, options.monotone, policy)
    contract = Contract(
        target=str(target),
        positive=labels.positive,
        negative=labels.negative,
        id=id_name,
        time=time_name,
        time_kind=time.kind if time else None,
        split_by=() if id_name or time else earlier_split or screened.features,
        dialect=dialect,
        header=options.columns,
        dropped=tuple(name for name in roles if roles[name] in NOT_FEATURES) + scores,
        weight=weight_name,
        treated=in_role.get("treated"),
        monotone=constraints,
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
        new_columns=tuple(
            column for name, column in typed.items() if normalize_name(name) not in typer.known and name not in scores
        ),
        assumed_date_orders=orders.assumed,
        notes=(*notes, *repeated_id_notes(frame, id_name, rows, time, screened.features)),
        unlabelled=whole[~labelled],
        label_delay=delay,
        counts=as_counts(read_weights(frame, weight_name, dialect)) if weight_name else None,
        challenger=scorer,
        unseen=read_unseen(frame, options.unseen) if options.unseen else None,
        served_champion=served,
    )


def _left_out(roles: dict[str, str], inherited_weight: str | None, weightless: int, unlabelled: int) -> Iterator[str]:
    """Yield notes on the rows and columns that are not learnt from."""
    if weightless:
        yield f"{weightless:,} rows have a weight of 0 and are left out"
    if inherited_weight:
        yield f'rows are weighted by "{shorten(inherited_weight)}", as for the champion; --drop stops that'
    if earlier := [name for name in roles if roles[name] == DROPPED_BEFORE]:
        yield f"{listing(earlier)} left out, as for the champion; --keep brings a column back"
    if unlabelled > 1:
        yield f"{unlabelled:,} rows have no label and are left out"
    elif unlabelled:
        yield "1 row has no label and is left out"


def _typed(
    typer: ColumnTyper, names: list[str], flags: Dialect, known: Contract | None
) -> tuple[dict[str, Column], DateOrders]:
    """Give each of these columns its kind, and each column of dates its order of day and month."""
    typed = {name: typer.column(name) for name in names}
    known_here = [column for column in typer.known.values() if has_columns(typer.frame, [column.name])]
    dates = {normalize_name(c.name): c for c in (*known_here, *typed.values()) if c.kind == "date"}
    remembered = known.dialect.date_order if known else None
    orders = date_orders(typer.frame, list(dates.values()), flags.date_order, remembered)
    return {name: c.read_by(replace(typer.dialect, date_order=orders.of(c))) for name, c in typed.items()}, orders
