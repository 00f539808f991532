"""The report: one HTML page that makes no request and runs no script."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.findings.finding import Validation
from churngate.gating.checks import check_of
from churngate.gating.result import NEW_ROWS, distinct
from churngate.gating.segments import TINY
from churngate.gating.verdict import Verdict
from churngate.report.decisions import band_table
from churngate.report.origin import Origin
from churngate.report.overview import how_good, warning_in_brief, what_changes, what_happened
from churngate.report.panels import cut
from churngate.report.segments import limit_table, segment_findings, segment_table
from churngate.report.summary import facts
from churngate.report.text import now, percent, written

TEMPLATES = Environment(
    loader=PackageLoader("churngate.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"percent": percent, "written": written, "now": now, "tiny": TINY}
TEMPLATES.globals |= {one.__name__: one for one in (segment_table, segment_findings, limit_table)}


def page(
    verdict: Verdict,
    files: dict[str, bytes],
    validation: Validation,
    dataset: Dataset,
    settings: Settings,
    origin: Origin,
    links: Mapping[str, str],
) -> str:
    """Render a run's report. `links` has the address of its run in each tool, by the tool's name."""
    names = model_names(verdict, is_foreign=bool(dataset.challenger))
    return TEMPLATES.get_template("page.html").render(
        verdict=verdict,
        # Its last clause, on which version stays the champion, would not stay true.
        headline=verdict.headline.rpartition("; ")[0] or verdict.headline,
        origin=origin,
        links=links,
        happened=what_happened(verdict, now()),
        warning=warning_in_brief(verdict.warnings),
        changes=what_changes(verdict, dataset, settings),
        results=how_good(verdict, dataset, settings),
        names=names,
        checks=check_rows(verdict, list(names)),
        facts=facts(verdict),
        pictures={name: cut(content) for name, content in files.items() if name.endswith(".png")},
        explanation=json.loads(files.get("explanation.json", "{}")),
        thresholds=pd.read_csv(BytesIO(files["thresholds.csv"])).to_dict("records")
        if "thresholds.csv" in files
        else [],
        bands=band_table(verdict.bands["rates"]) if verdict.bands else [],
        validation=validation,
        dataset=dataset,
        settings=settings,
    )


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
        if not result.is_main:
            rows_meant = "among the new rows" if result.name.startswith(NEW_ROWS) else "in the population"
            question = f"{question[:-1]} {f'where {result.segment}' if result.segment else rows_meant}?"
        name, figures = check.name if result.segment else result.name, verdict.figures(result, models[:-1])
        rows.append(CheckRow(name, question, "" if check in explained else meaning, figures, result.status))
        explained.add(check)
    return rows
