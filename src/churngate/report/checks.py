"""The checks as the report shows them: each with the question that it asks, and what its figures mean."""

from dataclasses import dataclass

from churngate.gating.checks import check_of
from churngate.gating.result import distinct
from churngate.gating.verdict import Verdict


@dataclass(frozen=True)
class CheckRow:
    """One check. `meaning` is empty where an earlier row has explained its term."""

    name: str
    question: str
    meaning: str
    figures: list[str]
    status: str


def model_names(verdict: Verdict, *, is_foreign: bool) -> dict[str, str]:
    """Return the report's name for each model in the metrics. With no champion, the baseline is the challenger."""
    if "challenger" not in verdict.metrics:
        return {"baseline": "challenger"}
    baseline = "as it came" if is_foreign else "plain retrain"
    return {"champion": "champion", "baseline": baseline, "challenger": "challenger"}


def check_rows(verdict: Verdict, models: list[str]) -> list[CheckRow]:
    """Return a row for each check, with a figure for each of the `models`, then the bound and the limit."""
    rows, explained = [], set()
    for result in distinct(verdict.checks):
        check = check_of(result)
        question, meaning = (check.say(text, result, verdict.context) for text in (check.question, check.meaning))
        if result.segment or result.is_of_population:
            question = f"{question[:-1]} {f'where {result.segment}' if result.segment else 'in the population'}?"
        name, figures = check.name if result.segment else result.name, verdict.figures(result, models[:-1])
        rows.append(CheckRow(name, question, "" if check in explained else meaning, figures, result.status))
        explained.add(check)
    return rows
