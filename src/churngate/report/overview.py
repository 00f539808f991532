"""The top of a report, in words that need no statistics: what happened, whose decisions change, and the money."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.errors import shorten
from churngate.findings.finding import Finding
from churngate.gating.result import distinct
from churngate.gating.verdict import Verdict
from churngate.model.reading.cells import normalize_name

_NAMED_COLUMNS = 3


@dataclass(frozen=True)
class Figures:
    """A finding, the figures behind it with a caption each, how they were counted, and any reason to `doubt` them."""

    finding: str
    tiles: list[tuple[str, str]] = field(default_factory=list)
    basis: str = ""
    doubt: str = ""


def warning_in_brief(warnings: Sequence[Finding]) -> str | None:
    """Say in one sentence which columns the warnings are about."""
    if not warnings:
        return None
    names = [f'"{shorten(name)}"' for name in dict.fromkeys(name for one in warnings for name in one.columns)]
    if len(names) > _NAMED_COLUMNS + 1:
        names[_NAMED_COLUMNS:] = [f"{len(names) - _NAMED_COLUMNS:,} other columns"]
    where = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return f"Something in {where or 'the table'} looks unusual."


def what_happened(verdict: Verdict, when: str) -> str:
    """Say which model decided after the run. A report may be read after any later move, so this is in the past tense."""
    if verdict.outcome == "promoted":
        before = verdict.judged_against
        return f"On {when}, the new model was put to use" + (
            f" in place of version {before}." if before else ", as the first."
        )
    stays = f"Version {verdict.champion} went on deciding." if verdict.champion else "No model was in use yet."
    return (
        f"On {when}, the new model {'passed, but ' if verdict.outcome == 'passed' else ''}was not put to use. {stays}"
    )


def what_changes(verdict: Verdict, dataset: Dataset, settings: Settings) -> Figures:
    """Count the decisions that differ from the champion's. Where rows have weights, only shares are exact."""
    on_population = _is_on_population(verdict)
    rows = verdict.churn_rows or verdict.rows["gate"]
    is_weighted = dataset.counts is not None or bool(settings.prior and not on_population)

    def amount(share: float) -> str:
        return f"{share:.2%}" if is_weighted else f"{round(share * rows):,}"

    def of_all(share: float) -> str:
        return f"{amount(share)} of {rows:,} rows" + ("" if is_weighted else f" ({share:.2%})")

    counted_on = _population(verdict, settings) if on_population else _gate(verdict)
    basis = f"{dataset.policy.meaning(_positive(dataset))} Counted on {counted_on}."
    if is_weighted:
        basis += " The rows are weighted, so these are shares of their weight."
    if not verdict.churn:
        flagged = of_all(verdict.metrics["baseline"]["flagged"])
        finding = f"There are no earlier decisions to change. The new model says yes to {flagged}."
        return Figures(finding, basis=basis + _rehearsed(verdict))
    churn, changes = verdict.churn["churn"], "changes" if verdict.outcome == "promoted" else "would change"
    finding = f"The new model {changes} the decision for {of_all(churn)}."
    if (change := verdict.policy_change) and settings.change_policy:
        finding = (
            f"The rule for deciding is new too. Together, rule and model {changes.removesuffix('s')} the decision for "
            f"{of_all(change['total'])}. The rule alone changes {amount(change['policy'])}, and the model then "
            f"{amount(churn)}, which are those below."
        )
    elif churn and not (on_population or is_weighted or verdict.timeline):
        whole = len(dataset.labels)
        basis += f" At that rate, about {churn * whole:,.0f} decisions change in {whole:,} rows, the table's size."
    up, down = dataset.policy.directions
    tiles = [(amount(verdict.churn["to_positive"]), up), (amount(verdict.churn["to_negative"]), down)]
    if verdict.method != "baseline":
        tiles.append((amount(verdict.metrics["baseline"]["churn"]), f"in all would change with {_unheld(dataset)}"))
    return Figures(finding, tiles, basis)


def the_money(verdict: Verdict, dataset: Dataset, settings: Settings) -> Figures | None:
    """Compare the new model's profit with the champion's, where rows have a value."""
    if not verdict.profit:
        return None
    new, old = verdict.profit["calibrated"], verdict.profit.get("champion")
    rows = f"{verdict.rows['gate']:,} rows"
    finding = f"On {rows}, the new model would have earned {round(new['profit']):,}."
    tiles = [(f"{round(new['profit']):,}", f"new model, from {new['offers']:,.0f} offers")]
    if old:
        gain = round(new["profit"]) - round(old["profit"])
        against = f"{abs(gain):,} {'more' if gain > 0 else 'less'} than" if gain else "the same as"
        finding = f"On {rows}, the new model would have earned {against} the champion."
        tiles.append((f"{round(old['profit']):,}", f"champion, from {old['offers']:,.0f} offers"))
    cost = f"costs {settings.offer_cost}" if settings.offer_cost else "costs nothing"
    basis = (
        f"Counted on {_gate(verdict)}.{_rehearsed(verdict)} Each yes gets an offer, which {cost}. Where "
        f"{_positive(dataset)}, it is taken to save {settings.offer_success * 100:g}% of {settings.value}."
    )
    if dataset.counts is not None or settings.prior:
        basis += " The rows are weighted."
    if verdict.policy_change and settings.change_policy:
        basis += " The champion is given the new rule."
    if old:
        basis += " No check is made of the difference, and a small one may be chance."
    return Figures(finding, tiles, basis, _doubt_on_amounts(verdict, dataset))


def _doubt_on_amounts(verdict: Verdict, dataset: Dataset) -> str:
    """Say so if a warning is about a column from which the money is worked out."""
    warned = {normalize_name(name) for warning in verdict.warnings for name in warning.columns}
    for amount in (dataset.policy.value, dataset.policy.cost):
        if amount and amount.column and normalize_name(amount.column.name) in warned:
            return f'These amounts may be far off: they come from "{shorten(amount.column.name)}", which has a warning.'
    return ""


def _is_on_population(verdict: Verdict) -> bool:
    """Tell whether `churn` was counted on a population. Its own check is then a mere repeat."""
    return len(distinct(verdict.checks)) < len(verdict.checks)


def _population(verdict: Verdict, settings: Settings) -> str:
    if settings.population:
        return f"all {verdict.churn_rows:,} rows that were given as those to be scored (the population)"
    return f"{verdict.churn_rows:,} of the table's rows whose outcome is not known yet (the population)"


def _gate(verdict: Verdict) -> str:
    rows, timeline = verdict.rows["gate"], verdict.timeline
    if timeline:
        return f"the newest {rows:,} rows with an outcome, from {timeline['gate_from']} to {timeline['gate_to']}"
    return f"the {rows:,} rows that were set aside at random to test the new model"


def _rehearsed(verdict: Verdict) -> str:
    is_refitted = bool(verdict.timeline.get("refit_rows"))
    return " The new model has learnt from those, so a copy that has not stands in for it." if is_refitted else ""


def _positive(dataset: Dataset) -> str:
    return f'"{shorten(dataset.contract.target)}" is "{shorten(dataset.contract.positive)}"'


def _unheld(dataset: Dataset) -> str:
    return f"{'the new model as it came' if dataset.challenger else 'a plain retrain'}, which ignores the budget"
