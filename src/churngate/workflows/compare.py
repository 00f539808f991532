"""`gate`: judge one model against another on every row of a table. It trains nothing and stores nothing."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data import monotone
from churngate.data.inference import inherited_dialect
from churngate.data.labels import known_labels, read_labels
from churngate.data.policy import build_policy
from churngate.data.release import Release, logged_scores
from churngate.data.row_marks import as_counts, read_weights
from churngate.data.segments import SegmentColumn, remembered, segment_columns
from churngate.data.splitting.keys import checked_ids, groups_of, keys_of_ids
from churngate.data.splitting.splits import Part, Splits
from churngate.data.treatment import Treatment
from churngate.errors import DataError, SettingsError, listing
from churngate.gating.assessment import assess
from churngate.gating.checks import CHECKS
from churngate.gating.comparison import comparison_verdict
from churngate.gating.feature_change import FeatureChange
from churngate.gating.verdict import Verdict
from churngate.metrics.weights import RowWeights
from churngate.model.foreign import Foreign
from churngate.model.policies.kinds import DEFAULT_POLICY
from churngate.model.policies.policy import Policy
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Dialect, Floats
from churngate.model.reading.columns import Column, Contract, cells_of, has_columns, read_rows
from churngate.pipeline.reading import TableSource
from churngate.pipeline.row_limit import read_whole
from churngate.pipeline.sources import column_in
from churngate.pipeline.treatment import Cases, treatment_of
from churngate.progress import running
from churngate.tables import describe_source


@running("gate")
def compare(old_model: Any, new_model: Any, source: TableSource, settings: Settings) -> Verdict:
    """Return the verdict on putting one model in another's place. Each is a model's name, or a fitted classifier.

    Without a target, only churn is checked.
    """
    old, new = _open(old_model, settings), _open(new_model, settings)
    name = f"{_described(new_model)} against {_described(old_model)}"
    given = settings.model_dump(exclude_defaults=True)
    limit = next((f"--{c.setting.replace('_', '-')}" for c in CHECKS if c.needs_labels and c.setting in given), None)
    if limit and not settings.target:
        raise SettingsError(f"{limit} needs labels", "add --target COL")
    contract, dialect = new.contract or old.contract, settings.select(Dialect)
    frame = read_whole(source, settings, new if new.contract else old, [settings.target])
    counts = read_weights(frame, settings.weight, dialect) if settings.weight else None
    if counts is not None:
        frame, counts = frame[counts > 0], as_counts(counts[counts > 0])
    id_name = settings.id or (contract.id if contract and contract.id and has_columns(frame, [contract.id]) else None)
    labels, positive = _labels(frame, settings, dialect, contract)
    if limit and np.isnan(labels).all():
        raise DataError(f"{limit} needs labels, and no row has one", "give rows whose outcome is known")
    policy = build_policy(settings, list(frame), lambda name: Column(name, "number").read_by(dialect))
    before, after = (_bound(release, frame, positive, dialect, policy) for release in (old, new))
    if not before.policy.is_like(after.policy):
        # Whichever has the list or the bands gives them to the other, unless that one is served with its own.
        if old.contract and new.contract:
            found = f"the old model decides by {before.policy.flags}, and the new by {after.policy.flags}"
            raise SettingsError(
                found, "their decisions cannot be compared; `churngate flips` compares their yes and no"
            )
        before, after = (
            (before, after.with_policy(before.policy)) if old.contract else (before.with_policy(after.policy), after)
        )
    order = after.policy.tie_order(frame, id_name, settings.target, contract.target if contract else None)
    frame, labels, counts = frame.iloc[order], labels[order], None if counts is None else counts[order]
    segments = _segments(frame, settings, new if remembered(new.profile) or not old.contract else old)
    groups = groups_of(keys_of_ids(checked_ids(cells_of(frame, id_name, "check --id")))) if id_name else None
    weights = RowWeights.of(labels, settings.prior, groups, counts)
    notes = []
    # Amounts that are given count the money, even where they do not shape the decisions and so may be absent.
    has_amounts = has_columns(frame, names := [column.name for column in policy.columns])
    if not has_amounts:
        notes.append(f"the table lacks a column for the amounts, {listing(names)}, so they are not used")
    amounts = policy if (policy.value or policy.mistakes) and has_amounts else after.policy
    priced = after.policy.priced_as(amounts)
    rows = Part(
        frame,
        np.arange(len(frame)),
        replace(
            read_rows(frame, [*(one.column for one in segments), *priced.columns]), whole=len(frame), counts=counts
        ),
        labels,
        weights,
        before,
        counts=counts,
        treatment=_treatment(frame, settings, dialect, contract, id_name, before),
    )
    if settings.prior and np.isnan(labels).any():
        notes.append("some rows have no label, so churn is not weighted to --prior")
    if settings.max_turnover is not None and not after.policy.has_turnover:
        raise SettingsError(
            f"these models decide by {after.policy.flags}, with no list for --max-turnover", "use --max-churn"
        )
    if any(own.contract and own.predictor.policy.rule != now.policy.rule for own, now in ((old, before), (new, after))):
        notes.append(f"the models are compared as they would decide with {policy.flags}, not as they are served")
    if before.policy.rule != after.policy.rule:
        notes.append(f"the old model decides by {before.policy.flags}, and the new by {after.policy.flags}")
    features = FeatureChange.between(before.scorer.columns if before.scorer else (), after)
    # Scores in a column cannot be tried at other values, so only a model that can be run inherits constraints.
    if constraints := monotone.in_force(settings.monotone, contract.monotone if contract and after.scorer else ()):
        own = monotone.require_scorer(constraints, after.scorer).columns
        monotone.check_columns(constraints, settings.monotone, frame, own, after.policy)
        notes += monotone.notes_on(constraints, settings.monotone, after.policy)
    assessed = assess(Splits(rows, rows), after, settings, segments, monotone=constraints)
    return comparison_verdict(assessed, name, priced, features, notes)


def _segments(frame: pd.DataFrame, settings: Settings, version: Release) -> tuple[SegmentColumn, ...]:
    """Return the segment columns, read and cut as they were for a version that churngate trained."""
    dialect = settings.select(Dialect)
    if settings.segment and version.contract:
        dialect = inherited_dialect(frame, dialect, version.contract.dialect, version.predictor.columns)
    return segment_columns(frame, settings.segment, dialect, settings.categorical, version)


def _labels(
    frame: pd.DataFrame, settings: Settings, dialect: Dialect, contract: Contract | None
) -> tuple[Floats, str | None]:
    """Return the labels, NaN where there is none, and the positive one."""
    positive = settings.positive or (contract.positive if contract else None)
    if not settings.target:
        return np.full(len(frame), np.nan), positive
    cells = cells_of(frame, settings.target, 'check --target; with --target "", only churn is checked')
    if contract and not settings.positive:
        return known_labels(
            cells, replace(dialect, missing=dialect.missing + contract.dialect.missing), contract
        ), positive
    labels = read_labels(cells, dialect, settings.positive, contract)
    return labels.values, labels.positive


def _treatment(
    frame: pd.DataFrame,
    settings: Settings,
    dialect: Dialect,
    contract: Contract | None,
    id_name: str | None,
    old: Predictor,
) -> Treatment | None:
    """Return who was treated, by the table's own column. The choice is taken to have gone by the old model's scores."""
    name = settings.treated or (contract.treated if contract else None)
    if not (name and settings.target):
        return None
    if settings.treated:
        cells_of(frame, name, "check --treated")
    roles = Contract(settings.target, "", "", id_name, dialect=dialect, treated=name)
    return treatment_of(Cases(frame, roles, read_rows(frame, []), (), champion=old), None)


def _bound(release: Release, frame: pd.DataFrame, positive: str | None, dialect: Dialect, policy: Policy) -> Predictor:
    """Tell a predictor how the table is written. It also gets another kind of policy, if one was asked for."""
    predictor = release.predictor
    is_asked_for = not policy.is_like(DEFAULT_POLICY) or (
        (policy.cost or policy.mistakes) and not (release.contract or release.number)
    )
    if is_asked_for and predictor.policy.rule != policy.rule:
        predictor = predictor.with_policy(policy)
    if isinstance(predictor, Foreign) and release.number is None and positive:
        predictor = replace(predictor, estimator=replace(predictor.estimator, positive=positive))
    return predictor.for_table(frame, dialect) if isinstance(predictor, Foreign) else predictor.with_flags(dialect)


def _open(model: Any, settings: Settings) -> Release:
    if not isinstance(model, str | Path):
        from churngate.training.pickling import pack

        if len(getattr(model, "classes_", ())) != 2:
            raise SettingsError(
                f"a {type(model).__name__} is not a fitted binary classifier",
                "give one, or an MLflow model's URI or folder, or column:NAME for scores in the table",
            )
        return Release(Foreign(pack(model), ThresholdPolicy(settings.threshold) if settings.threshold else None))
    if (column := column_in(str(model))) is not None:
        return Release(
            logged_scores(column, ThresholdPolicy(settings.threshold or 0.5), "check the name after column:")
        )
    from churngate.tracking.loading import load_by_name

    return load_by_name(str(model), settings.threshold)


def _described(model: Any) -> str:
    if not isinstance(model, str | Path):
        return type(model).__name__
    return describe_source(str(model)) if "://" in str(model) else str(model)
