"""The checks as the report shows them: each with the question that it asks, and what its figures mean."""

from dataclasses import dataclass

from churngate.gating.checks import Check
from churngate.gating.reason import distinct_checks
from churngate.gating.verdict import Verdict
from churngate.report.summary import figure

# For each kind of check: the metric that the other models have too, its question, and its term explained.
_KINDS = {
    "churn": (
        "churn",
        "Do few enough decisions change?",
        "Churn is the share of decisions that differ from the champion's.",
    ),
    "turnover": (
        "turnover",
        "Does the list stay much the same?",
        "Turnover is the share of the champion's list of yeses that is replaced.",
    ),
    "negative_flips": (
        "",
        "Are few enough right decisions made wrong?",
        "A negative flip is a row that the champion gets right and the challenger wrong.",
    ),
    "calibration": (
        "k",
        "Are the probabilities true?",
        "The calibration error K is the largest gap between predicted and actual positives, over any range of "
        "probabilities, as a share of all rows. 0 is perfect.",
    ),
    "quality": (
        "brier",
        "Does it predict as well as {rival}?",
        "The Brier score is the mean squared gap between a probability and the outcome, so lower is better. The bound "
        "and the limit are on its change from {rival}.",
    ),
    "ece": (
        "ece",
        "Are the probabilities true on average?",
        "ECE is the mean gap between predicted and actual rates, over ten ranges of probability.",
    ),
    "auc": (
        "auc",
        "Does it rank the rows well?",
        "AUC is the chance that a positive row scores above a negative one. Here the limit is a floor.",
    ),
    "error": ("error", "Are few enough decisions wrong?", "Error is the share of wrong decisions."),
    "serving": (
        "",
        "Is the stored model the one that was checked?",
        "The figure is the largest change in a probability after the model is saved and loaded back.",
    ),
}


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
    for check in distinct_checks(verdict.checks):
        kind, _, segment = check.name.removeprefix("population_").partition("[")
        metric, *texts = _KINDS[kind]
        question, meaning = (text.format(rival="the champion" if verdict.churn else "the base rate") for text in texts)
        if segment or check.name.startswith("population_"):
            metric, question = "", f"{question[:-1]} {f'where {segment[:-1]}' if segment else 'in the population'}?"
        if kind == "quality" and not verdict.churn:
            question = "Does it predict better than the base rate?"
            meaning += " That is the share of positive rows, given to every row as its probability."
        elif kind == "quality" and not check.rule:
            meaning += " To pass, the score itself must also be no worse, unless the settings allow a loss."
        figures = _figures(check, kind, [verdict.metrics[model].get(metric) for model in models])
        name = check.name.partition("[")[0]
        rows.append(CheckRow(name, question, "" if kind in explained else meaning, figures, check.status))
        explained.add(kind)
    return rows


def _figures(check: Check, kind: str, values: list[float | None]) -> list[str]:
    is_change = kind == "quality"
    if not is_change:
        values[-1] = check.estimate
    if kind in ("churn", "turnover"):
        # The champion cannot differ from itself.
        values[0] = None
    ends = (None if kind == "serving" else check.bound, check.limit)
    return [*(figure(kind, value) for value in values), *(figure(kind, end, signed=is_change) for end in ends)]
