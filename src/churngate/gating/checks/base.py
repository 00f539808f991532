"""All that the gate, holding, the advice and the reports know of a check."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

from churngate.config import Settings
from churngate.gating.advice import Advice
from churngate.gating.evidence import Evidence
from churngate.gating.result import NEW_ROWS, POPULATION, CheckResult
from churngate.metrics.bounds import round_up

# The gate rows that are new since the champion are few. A stricter bound would hold back much, for little safety.
_ALPHA_FOR_NEW_ROWS = 0.1


@dataclass(frozen=True)
class Context:
    """What a check's sentences and its remedy may depend on, besides its result."""

    has_champion: bool
    in_time: bool
    has_warnings: bool
    can_approve: bool

    def left_to_a_person(self, cause: str) -> Advice:
        """Return the advice where nothing is known that would make the new model pass."""
        keep = "keep the champion" if self.has_champion else "go without a model"
        take = "approve" if self.can_approve else "use"
        return Advice("decide", cause, f"Decide: {keep}, or accept all of that and {take} the new model.")


class Check(ABC):
    """One thing that a new model must be shown to do. A subclass needs `measure`, and each name that has no value."""

    name: str
    # The setting that gives the limit. Where that is None, the check is not run.
    setting: str
    # A check that reads labels judges the rehearsal, where the model that is served has learnt from the gate rows.
    needs_labels = True
    needs_champion = False
    # A budget is an upper limit on some kind of flip. Holding meets it, and the advice may be to raise it.
    is_budget = False
    largest_budget = 1.0
    # Where an essential check does not pass, nobody can approve the model.
    is_essential = False
    # Whether the reason for a pass quotes it.
    is_headline = False

    # The format of its figures, and its key in a verdict's `metrics`, if the other models have one to show beside it.
    unit = ".2%"
    metric = ""
    symbol = ""

    # The sentences may hold {it}, {its}, {estimate}, {limit} and {rival}. The report asks the `question`, and explains
    # the term by its `meaning`. The `finding` gives the figures, and the `claim` is what too few rows cannot prove.
    # Where the figures do not say plainly what is wrong, the `fault` does.
    question: str
    meaning: str
    finding: str
    claim: str
    fault = ""
    # Whether the advice follows the fault with the finding. It is for readers who may not know the term.
    quotes_finding = True

    @abstractmethod
    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        """Return the estimate, its bound and the status on the gate rows."""

    def count(self, population: Evidence, limit: float) -> CheckResult | None:
        """Return the result on the rows that will be scored, if it is also run on those."""
        return None

    def in_segments(self, evidence: Evidence) -> list[CheckResult]:
        """Return the result in each segment, if it is also run on those. They should share `alpha` (Bonferroni)."""
        return []

    def limit(self, evidence: Evidence) -> float | None:
        """Return the limit, or None where the check is not asked for."""
        return getattr(evidence.settings, self.setting)

    def run(self, evidence: Evidence) -> Iterator[CheckResult]:
        """Yield each result that the new model must pass."""
        limit, splits = self.limit(evidence), evidence.splits
        if limit is None or (self.needs_champion and not evidence.rows.champion):
            return
        counted = self.count(population, limit) if (population := evidence.population) else None
        yield counted if counted and splits.churn_rows is splits.population else self.measure(evidence, limit)
        # In a table that drifts, old rows hide the flips of the new ones, and the next table is like the new ones.
        if self.is_budget and (new := evidence.new_rows) and (result := self.measure(new, limit)).status == "fail":
            yield replace(result, name=NEW_ROWS + self.name)
        if counted:
            yield replace(counted, name=POPULATION + self.name)
        if evidence.settings.gate_segments:
            for members, result in zip(evidence.segments, self.in_segments(evidence), strict=False):
                yield from members.gated(result)

    def will_pass(self, evidence: Evidence) -> bool:
        """Tell holding whether a budget is met. It must not read the labels, since those are to judge its choice."""
        assert not self.needs_labels, f"{self.name} needs labels, so it needs a `will_pass` of its own that does not"
        if (limit := self.limit(evidence)) is None:
            return True
        if not all(result.passed for result in self.run(evidence)):
            return False
        if evidence.splits.population_is_past and (young := evidence.population):
            return self.measure(young, limit).passed
        if (new := evidence.new_rows) is None:
            return True
        result = self.measure(replace(new, alpha=_ALPHA_FOR_NEW_ROWS), limit)
        # A week's rows are often too few to prove anything. Half the budget then leaves the room for luck.
        return result.passed or not result.estimate > limit / 2

    @property
    def budgets(self) -> dict[str, str]:
        """The settings that the advice may raise, and what it calls each."""
        return {self.setting: f"the limit on {self.name.replace('_', ' ')}"} if self.is_budget else {}

    def setting_of(self, result: CheckResult) -> str:
        """Return the setting that gave a result's limit."""
        return self.setting

    def rounded_budget(self, least: float) -> float:
        """Return a limit that is easy to type, and no less than `least`: 0.013 for 0.01234."""
        return min(self.largest_budget, round_up(max(1.0, least * 1e4 + 1e-6)) / 1e4)

    def is_inside(self, result: CheckResult) -> bool:
        """Tell whether the estimate, though perhaps not its bound, is on the right side of the limit."""
        return not result.estimate > result.limit

    def blames_ancestors(self, result: CheckResult) -> bool:
        """Tell whether the fault is in the earlier models whose decisions are held, so that no band can mend it."""
        return False

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        """Return the advice where neither a larger budget nor more rows would make it pass."""
        return context.left_to_a_person(cause)

    def cautions(self, result: CheckResult) -> Iterator[str]:
        """Say what belongs at the top of the verdict, whatever the result's status."""
        yield from ()

    def notes(self, result: CheckResult, settings: Settings) -> Iterator[str]:
        """Say where a retrain was not held to the usual rule."""
        yield from ()

    def figure(self, value: float | None) -> str:
        """Write a figure in the check's unit."""
        return "" if value is None else "n/a" if math.isnan(value) else format(value, self.unit)

    def figures(self, result: CheckResult, metric: float | None) -> tuple[str, str, str]:
        """Write the estimate, the bound and the limit for a table. `metric` is the new model's."""
        return self.figure(result.estimate), self.figure(result.bound), self.figure(result.limit)

    def words(self, result: CheckResult, context: Context) -> dict[str, str]:
        """Return what the sentences are filled in with."""
        rival = "the champion" if context.has_champion else "the base rate"
        whose = "population" if result.name.startswith(POPULATION) else "champion"
        where = " on the gate rows that are new since the champion" if result.name.startswith(NEW_ROWS) else ""
        estimate, limit = self.figure(result.estimate), self.figure(result.limit)
        return {"estimate": estimate, "limit": limit, "rival": rival, "whose": whose, "where": where}

    def say(self, sentence: str, result: CheckResult, context: Context, who: str = "it") -> str:
        """Fill in one of the sentences."""
        return sentence.format(it=who, its="its" if who == "it" else f"{who}'s", **self.words(result, context))
