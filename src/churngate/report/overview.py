"""The top of a report, in words that need no statistics: what happened, whose decisions change, and to what end."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.errors import shorten
from churngate.findings.finding import Finding
from churngate.gating.effect import Effect
from churngate.gating.verdict import Verdict
from churngate.model.reading.cells import normalize_name

_NAMED_COLUMNS = 3
_FLATTERED = "Nothing shows whether the new model is better: the champion has learnt from the rows that would."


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
    """Say which model decided after the run. A report may be read after a later move, so it uses the past tense."""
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
    assert verdict.effect is not None
    effect, shares = verdict.effect, verdict.effect.shares
    basis = dataset.policy.meaning(_positive(dataset))
    if effect.counted_on == "population":
        basis += f" Counted on {_population(effect, settings)}."
    else:
        scaled = f", and scaled to the table's {effect.rows:,} {'ids' if dataset.contract.id else 'rows'}"
        basis += f" Counted on {_gate(verdict)}{'' if effect.is_counted else scaled}."
    if effect.is_weighted:
        basis += " The rows are weighted, so these are shares of their weight."
    if "flips" not in shares:
        return Figures(f"There are no earlier decisions to change. {verdict.changes}", basis=basis)
    up, down = ("join the list", "leave it") if effect.is_list else dataset.policy.directions
    tiles = [(effect.amount(shares["up"]), up), (effect.amount(shares["down"]), down)]
    if "plain_flips" in shares:
        key, words = ("plain_up", "would join") if effect.is_list else ("plain_flips", "in all would change")
        tiles.append((effect.amount(shares[key]), f"{words} with {_unheld(dataset)}"))
    return Figures(verdict.changes, tiles, basis)


def how_good(verdict: Verdict, dataset: Dataset, settings: Settings) -> Figures | None:
    """Compare the new model's decisions with the champion's, by what they earn or by how often they are right."""
    assert verdict.effect is not None
    effect, gain, rates = verdict.effect, verdict.effect.gain, verdict.effect.hit_rates
    if not (finding := effect.results()):
        return Figures(_FLATTERED) if verdict.churn else None
    tiles, basis = [], [f"Measured on {_gate(verdict)}.{_hit_rate_rows(effect)}{_rehearsed(verdict)}"]
    if effect.profit is not None:
        tiles.append((f"{round(effect.profit):,}", "expected with the new model"))
        if gain:
            # Rounded so that the two differ by the amount in the finding.
            tiles.append((f"{round(effect.profit) - round(gain.estimate):,}", "expected with the champion"))
        cost = f"costs {settings.offer_cost}" if settings.offer_cost else "costs nothing"
        basis.append(
            f"Each yes gets an offer, which {cost}. The value at risk is {settings.value}, where {_positive(dataset)}. "
            f"{effect.profit_assumes}"
        )
    elif effect.cost is not None:
        tiles.append((f"{round(effect.cost):,}", "lost to mistakes with the new model"))
        if gain:
            tiles.append((f"{round(effect.cost) + round(gain.estimate):,}", "lost with the champion"))
        basis.append(
            f"A wrong yes costs {settings.false_positive_cost}, and a wrong no {settings.false_negative_cost}."
        )
    elif gain and gain.measure == "error":
        tiles += [(f"{gain.new:.1%}", "wrong with the new model"), (f"{gain.old:.1%}", "wrong with the champion")]
        if effect.top_band:
            basis.append(
                "A decision is right where a band that counts as a yes goes with a hit, or a lower one with none."
            )
    if rates:
        where = "on the list" if effect.is_list else "in the highest band"
        captions = {"new": f"hits {where}", "champion": "hits for the champion", "all": "hits among all rows"}
        tiles += [(f"{rate:.1%}", captions[name]) for name, rate in rates.items()]
        basis.append(f"A hit is a row where {_positive(dataset)}.")
    if dataset.counts is not None or settings.prior:
        basis.append("The rows are weighted.")
    if verdict.policy_change and settings.change_policy:
        basis.append("The champion is given the new rule.")
    if gain and gain.flips:
        basis.append("The interval is the range that the true difference is likely to be in.")
    return Figures(finding, tiles, " ".join(basis), _doubt_on_amounts(verdict, dataset))


def source_in_brief(verdict: Verdict, effect: Effect) -> str:
    """Say in a line which rows the figures come from, where those are not the very rows that they are for."""
    gate = f"the {verdict.rows['gate']:,} gate rows"
    if verdict.timeline and verdict.churn and not effect.results():
        return _FLATTERED
    is_rehearsed = bool(verdict.timeline.get("refit_rows"))
    if not effect.is_counted:
        source = f"All this is estimated from {gate}"
    elif effect.results() and (is_rehearsed or effect.counted_on == "population" or effect.rows > verdict.rows["gate"]):
        source = f"The decisions are counted, and their results are estimated from {gate}"
    else:
        return ""
    rehearsal = ", where a rehearsal that has not learnt their outcomes stands in" if is_rehearsed else ""
    return f"{source}{rehearsal if effect.results() else ''}.{_hit_rate_rows(effect)}"


def _hit_rate_rows(effect: Effect) -> str:
    return f" The hit rate rests on {effect.hit_rate_rows:,} of them." if effect.hit_rate_rows else ""


def _doubt_on_amounts(verdict: Verdict, dataset: Dataset) -> str:
    """Say so if a warning is about a column from which the money is worked out."""
    warned = {normalize_name(name) for warning in verdict.warnings for name in warning.columns}
    for column in dataset.policy.columns:
        if normalize_name(column.name) in warned:
            return f'These amounts may be far off: they come from "{shorten(column.name)}", which has a warning.'
    return ""


def _population(effect: Effect, settings: Settings) -> str:
    if settings.population:
        return f"all {effect.rows:,} rows that were given as those to be scored (the population)"
    return f"{effect.rows:,} of the table's rows whose outcome is not known yet (the population)"


def _gate(verdict: Verdict) -> str:
    rows, timeline = verdict.rows["gate"], verdict.timeline
    if timeline:
        return f"{rows:,} of the newest rows with an outcome, from {timeline['gate_from']} to {timeline['gate_to']}"
    return f"the {rows:,} rows that were set aside at random to test the new model"


def _rehearsed(verdict: Verdict) -> str:
    is_refitted = bool(verdict.timeline.get("refit_rows"))
    return " The new model has learnt from those, so a copy that has not stands in for it." if is_refitted else ""


def _positive(dataset: Dataset) -> str:
    return f'"{shorten(dataset.contract.target)}" is "{shorten(dataset.contract.positive)}"'


def _unheld(dataset: Dataset) -> str:
    return f"{'the new model as it came' if dataset.challenger else 'a plain retrain'}, which ignores the budget"
