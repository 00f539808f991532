"""Go through the ledger a period at a time, and say what was served, how it turned out, and what to do."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from churngate.auditing.campaign import Campaign, measure
from churngate.auditing.comparison import Comparison, compare
from churngate.auditing.periods import Periods
from churngate.auditing.results import Flips, HeldRows, PeriodResult, held_rows, period_result
from churngate.auditing.segments import LedgerSegments
from churngate.auditing.terms import Terms
from churngate.auditing.versions import ServedVersion, may_have_learnt
from churngate.data.treatment import Treatment
from churngate.errors import DataError, StoredModelError, pluralize
from churngate.gating.segments import Segment
from churngate.gating.verdict import to_json_value
from churngate.metrics.intervals import Interval
from churngate.metrics.weights import RowWeights
from churngate.model.policies.ties import order_by_hash

FORMAT = 1
# Where this share of the rows have an outcome, the outcomes are no sample by class, whatever the training table was.
_NEARLY_ALL = 0.9
_BINS = 10

# Returns the entries from one time to another, inclusive, and their cells under the table's own names, row for row.
PeriodReader = Callable[[float, float], tuple[pd.DataFrame, pd.DataFrame]]


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What `audit` found. `comparisons` has one for each retrain that could be compared, oldest first.

    `reason` and `warning` are about the champion, and `command` is the rollback where that is advised. `reliability`
    has the mean probability and the positive rate of each tenth of the rows with an outcome. There is a `campaign`
    where any row was treated, and a `profit` where a control group supports one.
    """

    name: str
    outcome: Literal["rollback", "keep", "cannot_tell"]
    champion: int | None
    reason: str
    warning: str | None
    rollback_to: int | None
    command: str | None
    profit: Interval | None
    campaign: Campaign | None
    rows: int
    outcomes: int
    periods: list[PeriodResult]
    comparisons: list[Comparison]
    held_rows: list[HeldRows]
    reliability: list[dict[str, float]]
    segments: tuple[Segment, ...] = ()
    notes: list[str]
    data: str | None = None
    report: str | None = None

    @property
    def summary(self) -> str:
        """The finding in one line."""
        return f"{self.name}: " + "; ".join(self.findings)

    @property
    def findings(self) -> list[str]:
        """What it found of the champion and of the campaign. The campaign comes first, unless a rollback is advised."""
        champion = self.reason + (f"; {self.warning}" if self.warning else "")
        if not self.campaign:
            return [champion]
        return [champion, self.campaign.answer] if self.command else [self.campaign.answer, champion]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `audit --json` prints."""
        return {"format": FORMAT} | to_json_value(asdict(self))


@dataclass(repr=False)
class Auditor:
    """Gathers an audit. `outcomes` are those that `join` returned, and `versions` has the champion too.

    `prior` is the real positive rate where the outcomes are sampled by class, and `limit` the user's on K.
    """

    outcomes: pd.DataFrame
    versions: Mapping[int, ServedVersion]
    notes: list[str]
    prior: float | None = None
    limit: float | None = None
    terms: Terms = field(default_factory=Terms)
    segments: LedgerSegments = field(default_factory=LedgerSegments)
    results: list[PeriodResult] = field(default_factory=list)
    known: list[pd.DataFrame] = field(default_factory=list)
    offers: list[pd.DataFrame] = field(default_factory=list)
    # The rows to compare each fitted version on, and the number of each version's that it had learnt from.
    paired: dict[int, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    learnt: dict[int, int] = field(default_factory=lambda: defaultdict(int))

    def audit(self, name: str, champion: int | None, periods: Periods, read: PeriodReader) -> Audit:
        """Read every period, and conclude."""
        for period, (first, last) in enumerate(zip(periods.first, periods.last, strict=True)):
            entries, cells = read(float(first), float(last))
            outcomes = self.outcomes[self.outcomes["time"].between(first, last)]
            entries = entries.merge(outcomes, "left", ["key", "time"])
            # A list takes tied rows in the order in which it is given them.
            order = order_by_hash(entries["key"].to_numpy())
            for number in np.unique(entries["version"]).tolist():
                at = order[entries["version"].to_numpy()[order] == number]
                self._add(periods.name(period), self.versions[number], entries.iloc[at], cells.iloc[at])
        return self._concluded(name, champion)

    def _add(self, period: str, version: ServedVersion, rows: pd.DataFrame, cells: pd.DataFrame) -> None:
        keys, times = rows["key"].to_numpy(), np.fmin(rows["time"], rows["outcome_time"]).to_numpy()
        is_learnt = may_have_learnt(version.release, cells, keys, times) & rows["label"].notna().to_numpy()
        self.learnt[version.number] += int(is_learnt.sum())
        treatment = _treatment(rows)
        rows = rows.assign(treated=treatment.treated, unknown=treatment.unknown, calibrated=rows["probability"])
        rows = rows.assign(place=sum(result.rows for result in self.results) + np.arange(len(rows)), flips=np.nan)
        joined, rows = rows, rows.assign(label=rows["label"].mask(is_learnt))
        self._add_offers(period, version, joined if version.only_shares_cells(self.terms.table) else rows, cells)
        # A control is a yes of the model's, although it was served a no.
        rows = rows.assign(yes=rows["decision"] | rows["control"], unheld_yes=version.is_yes(rows["unheld"], rows))
        rows = rows.assign(weight=self._weights(rows) * treatment.weights)
        flips: Flips | None = None
        if version.release and version.earlier:
            try:
                old, new = version.rescore(cells, int(rows["decision"].sum()))
                is_fair = rows["label"].notna() & ~may_have_learnt(version.earlier, cells, keys, times)
            except (DataError, StoredModelError) as error:
                cause = f"cannot score the cells that version {version.number} read: {error.message}"
                self.notes.append(f"version {version.previous} {cause}")
            else:
                # With `pin`, the ledger's probability of a held row says nothing of its risk.
                flips, rows = (
                    version.flips(old, new),
                    rows.assign(calibrated=new.calibrated, flips=new.differs_from(old).astype(float)),
                )
                scores = {
                    "new": new.calibrated,
                    "old": old.calibrated,
                    "new_yes": new.decision,
                    "old_yes": old.decision,
                }
                judged = rows[["key", "label", "weight", "unknown"]].assign(**scores)
                self.paired[version.fitted].append(judged[is_fair])
        self.segments.add(rows, cells)
        self.results.append(period_result(period, version.number, rows, flips, self.limit))
        kept = ["key", "version", "label", "weight", "probability", "calibrated", "yes", "unheld_yes", "held"]
        self.known.append(rows.loc[rows["label"].notna(), kept])

    def _add_offers(self, period: str, version: ServedVersion, rows: pd.DataFrame, cells: pd.DataFrame) -> None:
        """Keep the rows that were treated or might have been, and the terms of those that have an outcome."""
        rows = rows.assign(weight=self._weights(rows), period=period)
        # In a user's own trial, any row may be a control.
        is_kept = ((rows["chance"] > 0) | ("treated" in self.outcomes)).to_numpy()
        kept = ["key", "place", "period", "version", "label", "weight", "calibrated"]
        kept += ["decision", "chance", "control", "treated"]
        offers = rows.loc[is_kept, kept].assign(value=np.nan, cost=np.nan, declared=np.nan)
        if (is_known := is_kept & rows["label"].notna().to_numpy()).any():
            policy = version.release.predictor.policy if version.release else None
            terms = self.terms.of(policy, cells[is_known], rows["line"][is_known], self.notes)
            offers = offers[kept].join(terms)
        self.offers.append(offers)

    def _weights(self, rows: pd.DataFrame) -> pd.Series:
        weights, has_outcome = rows["count"].copy(), rows["label"].notna()
        # The outcomes of a campaign's rows alone are few, but they are no sample by class.
        is_campaign = has_outcome[rows["chance"] > 0].mean() >= _NEARLY_ALL
        if self.prior and 0 < has_outcome.mean() < _NEARLY_ALL and not is_campaign:
            labels, counts = rows["label"][has_outcome].to_numpy(), weights[has_outcome].to_numpy()
            weights[has_outcome] = counts.sum() * RowWeights.of(labels, self.prior, None, counts).values
            self.notes.append(f"where many rows have no outcome, the others are weighted to the prior, {self.prior:g}")
        return weights

    def _concluded(self, name: str, champion: int | None) -> Audit:
        known, comparisons = pd.concat(self.known), []
        offers = pd.concat(self.offers, ignore_index=True)
        segmented = self.segments.segmented(self.notes, has_offers=bool(offers["treated"].any()))
        campaign = measure(offers, segmented, self.notes)
        alone = known[known["weight"] > 0]
        previous_of = {version.fitted: version.previous for version in self.versions.values()}
        for fitted, parts in sorted(self.paired.items()):
            if (rows := pd.concat(parts))["weight"].any() and (previous := previous_of[fitted]):
                comparisons.append(compare(rows, fitted, previous))
        for number, count in self.learnt.items():
            if count:
                self.notes.append(
                    f"left out {pluralize(count, 'outcome')} that version {number} may have had in its table before it "
                    "scored those rows" + (", so they cannot judge it" if campaign else "")
                )
        served = self.versions[champion] if champion else None
        own = next((one for one in comparisons if served and one.version == served.fitted), None)
        back_to = own.previous if own and own.result == "worse" else None
        rollback = (
            f'churngate rollback --name {name} --to {back_to} --reason "The audit found version {champion} worse"'
        )
        return Audit(
            name=name,
            outcome="rollback" if back_to else "keep" if own and own.result != "unclear" else "cannot_tell",
            champion=champion,
            reason=_reason(
                served, own, {version.fitted for version in map(self.versions.__getitem__, set(known["version"]))}
            ),
            warning=self._miscalibration(served) if served else None,
            rollback_to=back_to,
            command=rollback if back_to else None,
            profit=campaign.real_profit if campaign else None,
            campaign=campaign,
            rows=sum(result.rows for result in self.results),
            outcomes=len(known),
            periods=self.results,
            comparisons=comparisons,
            held_rows=[held for number, rows in alone.groupby("version") for held in held_rows(rows, int(str(number)))],
            reliability=_reliability(alone),
            segments=self.segments.measure(segmented, self.limit),
            notes=list(dict.fromkeys(self.notes)),
        )

    def _miscalibration(self, champion: ServedVersion) -> str | None:
        """Say so if the champion's probabilities were off in the newest period that has outcomes for them."""
        own = [one for one in self.results if one.observed and self.versions[one.version].fitted == champion.fitted]
        if not own or (last := own[-1]).calibration != "fail":
            return None
        real, expected = (figures["positive_rate"] for figures in (last.observed, last.expected))
        return (
            f"the champion's probabilities were clearly off in the period of {last.period}, with a calibration error "
            f"of {last.observed['k']:.3f}: {real:.1%} of rows were positive, against {expected:.1%} expected"
        )


def _treatment(rows: pd.DataFrame) -> Treatment:
    """Go by who the outcomes say was `treated`, and where they do not say, by the ledger."""
    treated = rows["decision"] & rows["chance"].notna()
    if "treated" in rows:
        treated = rows["treated"].where(rows["treated"].notna(), treated)
    return Treatment.of(treated.to_numpy(bool), rows["chance"].to_numpy(np.float64), rows["control"].to_numpy(bool))


def _reason(champion: ServedVersion | None, found: Comparison | None, with_outcomes: set[int]) -> str:
    if not champion:
        return "there is no champion"
    it = f"version {champion.number}"
    if champion.fitted != champion.number:
        it += f", which has the probabilities of version {champion.fitted},"
    if not champion.previous:
        return f"{it} replaced no other, so there is none to compare it with"
    if not found and champion.fitted not in with_outcomes:
        return f"{it} has no outcomes yet"
    if not found:
        return f"{it} cannot be compared with version {champion.previous} on any row that has an outcome"
    verdict = {
        "worse": "is clearly worse than",
        "better": "is clearly better than",
        "alike": "is about as good as",
        "unclear": "cannot yet be told from",
    }[found.result]
    return (
        f"{it} {verdict} version {found.previous}: its Brier score is {abs(found.loss):.1%} "
        f"{'higher' if found.loss > 0 else 'lower'}, on {pluralize(found.rows, 'outcome')} that neither learnt from"
        + (f", without {found.always_treated:,} that were always treated" if found.always_treated else "")
    )


def _reliability(known: pd.DataFrame) -> list[dict[str, float]]:
    if known.empty:
        return []
    tenths = (known["probability"].rank(method="min").to_numpy() - 1) * _BINS // len(known)
    return [
        {
            "rows": len(rows),
            "predicted": float(np.average(rows["probability"], weights=rows["weight"])),
            "observed": float(np.average(rows["label"], weights=rows["weight"])),
        }
        for _, rows in known.groupby(tenths)
    ]
