"""The champion on fresh rows: drift, the results to expect and, where there are labels, those observed."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.profile.distance import Distance, Drift
from churngate.data.profile.profile import Profile
from churngate.data.profile.references import Reference
from churngate.data.segments import Segmented
from churngate.data.treatment import Treatment
from churngate.errors import pluralize
from churngate.findings.detectors import detect
from churngate.gating.assessment import band_rates
from churngate.gating.result import CheckResult
from churngate.gating.segment_figures import Decided, Labelled, measure_segments
from churngate.gating.segments import Segment
from churngate.gating.verdict import to_json_value
from churngate.metrics.gain import profit_assumption
from churngate.metrics.probabilities import list_metrics
from churngate.metrics.weights import RowWeights
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Rows, has_columns
from churngate.model.scoring import Model
from churngate.monitoring.columns import NewCategories, allowing_for_time, latest_time, new_categories
from churngate.monitoring.labels_and_weights import Marks, is_from_training
from churngate.monitoring.left_alone import LeftAlone, Treated
from churngate.monitoring.performance import ASSUMES, Outcomes, outcomes, performance
from churngate.monitoring.rates import Rate
from churngate.monitoring.segments import fresh_segments

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Health:
    """What `monitor` found. `breaches` says in words what is past its limit, and is empty where all is well.

    Drift is measured from the `reference`. The `expected` results are of all rows, and the `observed` ones of those
    with labels, so it is `expected_where_labelled` that they should match. Both are of the risk if left alone, and
    leave out the `treated` rows that are unchecked. `data` names the rows' source.
    """

    name: str
    champion: int
    rows: int
    breaches: list[str]
    scores: Drift
    features: list[Drift]
    new_categories: list[NewCategories]
    calibration: CheckResult | None
    rates: list[Rate]
    bands: list[dict[str, Any]]
    top: dict[str, float]
    segments: tuple[Segment, ...] = ()
    reference: str
    labelled_rows: int
    treated: Treated
    expected: dict[str, float]
    expected_where_labelled: dict[str, float]
    observed: dict[str, float]
    assumes: str = ASSUMES
    profit_assumes: str | None
    notes: list[str]
    data: str | None = None
    report: str | None = None
    starts_retrain: bool = False

    @property
    def outcome(self) -> str:
        """The finding in one word."""
        return "breach" if self.breaches else "healthy"

    @property
    def checked_rows(self) -> int:
        """The number of labelled rows that the observed results are for."""
        return self.labelled_rows - self.treated.unchecked

    @property
    def summary(self) -> str:
        """The finding in one line."""
        found = f"{self.name}: version {self.champion} on {self.rows:,} rows: {'; '.join(self.breaches) or 'no breach'}"
        if self.treated.unchecked:
            found += f"; the outcomes of {self.treated.named} are not checked"
        return f"{found}. This starts a retrain on the project's table." if self.starts_retrain else found

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `monitor --json` prints. The bins are only for the page."""
        fields = asdict(self, dict_factory=lambda pairs: {key: value for key, value in pairs if key != "bins"})
        return {"format": FORMAT, "outcome": self.outcome} | to_json_value(fields)


def examine(
    model: Model,
    stored: dict[str, Any],
    frame: pd.DataFrame,
    settings: Settings,
    version: int,
    treatment: Treatment | None = None,
) -> Health:
    """Check a version, with its `stored` profile, against fresh rows. Drift is of all rows, treated or not."""
    order = model.policy.tie_order(frame, model.contract.id, model.contract.target)
    frame, treatment = frame.iloc[order], treatment.take(order) if treatment else None
    rows, profile = model.read(frame), Profile.from_dict(stored, model.scorer.columns)
    served, marks = model.score_rows(rows), Marks.read(frame, model.contract, settings.missing)
    prior = settings.prior
    if not prior and profile.prior and profile.rate and marks.is_sampled_like(profile.rate, profile.prior):
        prior = profile.prior
    weights = marks.weights(prior)
    nearest = partial(_nearest, profile, served, marks, prior, settings.max_drift)
    drift = allowing_for_time(nearest, profile, rows, latest_time(frame, profile, model.contract.dialect))
    # A model looks better than it is on its own rows, which could hide a breach or make one up.
    is_old = marks.known & is_from_training(frame, model.contract, stored)
    marks = replace(marks, labels=np.where(is_old, np.nan, marks.labels))
    labels, known = marks.labels, marks.known
    column = settings.treated or model.contract.treated
    is_told = treatment is not None or bool(column and has_columns(frame, [column]))
    are_offers_likely = bool(model.policy.cost or column)
    alone = LeftAlone.of(marks, weights, treatment, served, is_in_doubt=are_offers_likely and not is_told)
    real = _outcomes(model, rows, served, marks, weights, alone, settings) if len(alone.at) else None
    notes = [
        *alone.notes(is_breach=bool(real and real.calibration.status == "fail")),
        *_notes(profile, marks, prior, settings),
    ]
    if old := int(is_old.sum()):
        notes.append(f"the labels of {pluralize(old, 'row')} are not checked: the version learnt from that time")
    if real and real.errs_more_than_expected:
        notes.append("the real error is well above the expected one, so do not rely on the expected figures")
    total, segmented = marks.total(np.ones_like(known)), fresh_segments(model, stored, frame, settings, notes)
    return Health(
        name=settings.model_name,
        champion=version,
        rows=len(frame),
        breaches=list(_breaches(drift, real, settings)),
        scores=drift.scores,
        features=drift.features,
        new_categories=list(new_categories(model.scorer.encoder, profile, rows)),
        calibration=real.calibration if real else None,
        rates=real.rates if real else [],
        bands=_bands(model, served, labels, weights, alone),
        top=_top(model, rows, served.decision, labels, alone) if model.policy.ranks_rows else {},
        segments=_segments(segmented, served, labels, weights, alone, settings.max_calibration_error),
        reference=drift.reference.rows,
        labelled_rows=int(known.sum()),
        treated=alone.treated,
        # With `pin`, a held row's served probability says nothing of its risk.
        expected=performance(model.policy, rows, served.decision, served.calibrated, weights, total),
        expected_where_labelled=real.expected if real else {},
        observed=real.observed if real else {},
        profit_assumes=profit_assumption(model.policy),
        notes=notes,
    )


def _outcomes(
    model: Model,
    rows: Rows,
    served: Predictions,
    marks: Marks,
    weights: RowWeights,
    alone: LeftAlone,
    settings: Settings,
) -> Outcomes:
    """Judge the decisions by the labels of the rows that were left alone."""
    at, called = alone.at, "checked rows" if alone.treated.unchecked else "rows"
    labelled = rows.take(at), served.take(at), marks.labels[at], alone.weigh(weights), marks.total(alone.covered)
    real = outcomes(model.policy, *labelled, settings.max_calibration_error, called)
    if alone.has_most_yeses:
        return real
    # The results of the few yeses that are left would be taken for those of them all.
    unknown = {key: np.nan for key in ("precision", "recall", "profit") if key in real.observed}
    return replace(real, expected=real.expected | unknown, observed=real.observed | unknown)


def _bands(
    model: Model, served: Predictions, labels: Floats, weights: RowWeights, alone: LeftAlone
) -> list[dict[str, Any]]:
    """Return each band's share and predicted rate over all rows, and its observed rate if left alone."""
    bands = band_rates(model.policy, served, np.full(len(labels), np.nan), weights)
    if not len(at := alone.at):
        return bands
    checked = band_rates(model.policy, served.take(at), labels[at], alone.weigh(weights))
    return [band | {"observed": own["observed"]} for band, own in zip(bands, checked, strict=True)]


def _segments(
    segmented: Segmented,
    served: Predictions,
    labels: Floats,
    weights: RowWeights,
    alone: LeftAlone,
    limit: float | None,
) -> tuple[Segment, ...]:
    """Return each segment's decisions over all rows, and how they turned out on those that were left alone."""
    labelled = None
    if segmented and len(at := alone.at):
        labelled = Labelled(at, alone.weigh(weights), labels[at], served.probability[at], served.decision[at])
    return measure_segments(segmented, Decided(weights, served.decision, served.held), labelled, limit)


def _nearest(
    profile: Profile, served: Predictions, marks: Marks, prior: float | None, limit: float, rows: Rows
) -> Distance:
    """Compare the rows with the reference that they are most like, over all columns together."""
    references, probability = profile.references, served.calibrated
    if not references:
        # Format 1 describes its table as it stands, whatever its weights and prior, and the probabilities as served.
        references = [Reference("table", False, profile.features, [profile.scores])]
        probability, prior = served.probability, None
    if marks.counts is not None:
        with_weights = {reference.rows for reference in references if reference.weighted}
        references = [one for one in references if one.weighted or one.rows not in with_weights]
    distances = (
        Distance.of(one, rows, probability, marks.weights(prior, weighted=one.weighted), limit) for one in references
    )
    return min(distances, key=lambda distance: distance.total)


def _breaches(drift: Distance, real: Outcomes | None, settings: Settings) -> Iterator[str]:
    yield from (finding.message for finding in detect(settings, drift))
    if not real:
        return
    if (k := real.calibration).status == "fail" and not k.rule:
        yield f"calibration error {k.estimate:.3f}, against a limit of {k.limit:.3f}"
    elif failed := [rate for rate in real.rates if rate.status == "fail"]:
        yield f"calibration: {failed[0]}"


def _notes(profile: Profile, marks: Marks, prior: float | None, settings: Settings) -> Iterator[str]:
    if not profile.references:
        yield (
            "this version's profile is from an earlier release. It leaves out dates, weights and the prior, and can "
            "miss a change in a column with few values; the next version's will not"
        )
    if prior and not settings.prior:
        yield (
            f"these rows have the positive rate of the champion's table, {profile.rate:.1%}, which was sampled by "
            f"class, so they are weighted to its prior of {prior:g}. If their rate is real, give it as --prior"
        )
    elif prior and marks.known.any():
        yield f"the labelled rows are weighted to a positive rate of {prior:g}, so a change in that rate cannot show"


def _top(model: Model, rows: Rows, listed: Flags, labels: Floats, alone: LeftAlone) -> dict[str, float]:
    """Return the list's size, how many rows a server would mark, and with labels its precision and lift."""
    by_cutoff = model.for_server().score_rows(rows).decision
    found: dict[str, float] = {"size": int(listed.sum()), "by_cutoff": int(by_cutoff.sum())}
    if not (len(at := alone.at) and alone.has_most_yeses):
        return found
    return found | list_metrics(labels[at], listed[at], alone.weigh(RowWeights.uniform(len(labels))))
