"""The gate alone: judge any two predictors on every row of a table. It trains nothing and stores nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.core.data.inference import category_column
from churngate.core.data.labels import known_labels, read_labels
from churngate.core.data.release import Release
from churngate.core.data.row_marks import as_counts, read_weights
from churngate.core.gate.assessment import compare
from churngate.core.gate.limits import Limits
from churngate.core.metrics.weights import RowWeights
from churngate.core.splitting.keys import checked_ids, groups_of, keys_of_ids
from churngate.core.splitting.splits import Part
from churngate.core.verdict import Verdict
from churngate.errors import SettingsError
from churngate.model.cells import Dialect, Floats
from churngate.model.columns import Contract, cells_of, has_columns, read_rows
from churngate.model.foreign import Foreign
from churngate.model.predictor import Predictor
from churngate.pipeline.reading import TableSource, read_frame
from churngate.report.comparison import write_comparison

_NEED_LABELS = ("max_calibration_error", "max_brier_loss", "max_negative_flips", "max_ece", "min_auc", "max_error")


def gate(old: Release, new: Release, source: TableSource, settings: Settings, name: str) -> Verdict:
    """Return the verdict on putting `new` in the place of `old`. Without a target, only churn is checked."""
    if settings.target is None and (limit := next((key for key in _NEED_LABELS if getattr(settings, key)), None)):
        raise SettingsError(f"--{limit.replace('_', '-')} needs labels", "add --target COL")
    contract, dialect = new.contract or old.contract, settings.select(Dialect)
    frame = read_frame(source, settings, new if new.contract else old, [settings.target])
    counts = read_weights(frame, settings.weight, dialect) if settings.weight else None
    if counts is not None:
        frame, counts = frame[counts > 0], as_counts(counts[counts > 0])
    labels, positive = _labels(frame, settings, dialect, contract)
    before, after = (_bound(release, positive, dialect) for release in (old, new))
    segments = [category_column(name, cells_of(frame, name, "check --segment"), dialect) for name in settings.segment]
    id_name = settings.id or (contract.id if contract and contract.id and has_columns(frame, [contract.id]) else None)
    groups = groups_of(keys_of_ids(checked_ids(cells_of(frame, id_name, "check --id")))) if id_name else None
    weights = RowWeights.of(labels, settings.prior, groups, counts)
    rows = Part(frame, np.arange(len(frame)), read_rows(frame, segments), labels, weights, before, counts=counts)
    labelled = None
    if (known := ~np.isnan(labels)).any():
        labelled = rows if known.all() else rows.take(np.flatnonzero(known))
    if labelled and labelled is not rows:
        own = RowWeights.of(labelled.labels, settings.prior, labelled.weights.groups, labelled.counts)
        labelled = replace(labelled, weights=own)
    notes = ["some rows have no label, so churn is not weighted to --prior"] * bool(settings.prior and not known.all())
    if before.policy.threshold != after.policy.threshold:
        notes.append(
            f"the old model's threshold is {before.policy.threshold:g}, and the new one's {after.policy.threshold:g}"
        )
    return write_comparison(compare(rows, labelled, after, settings.select(Limits), segments), len(rows), name, notes)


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


def _bound(release: Release, positive: str | None, dialect: Dialect) -> Predictor:
    """Tell a predictor how the table is written, and an unregistered foreign one which label is positive."""
    predictor = release.predictor
    if isinstance(predictor, Foreign) and release.number is None and positive:
        predictor = replace(predictor, estimator=replace(predictor.estimator, positive=positive))
    return predictor.with_flags(dialect)
