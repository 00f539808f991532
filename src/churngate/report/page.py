"""The report: one HTML page that makes no request and runs no script."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from io import BytesIO

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.findings.finding import Validation
from churngate.gating.segments import TINY
from churngate.gating.verdict import Verdict
from churngate.report.checks import check_rows, model_names
from churngate.report.decisions import band_table, percent
from churngate.report.origin import Origin
from churngate.report.overview import the_money, warning_in_brief, what_changes, what_happened
from churngate.report.panels import cut
from churngate.report.summary import facts

TEMPLATES = Environment(
    loader=PackageLoader("churngate.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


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
        headline=verdict.headline,
        written=datetime.now(UTC),
        origin=origin,
        links=links,
        happened=what_happened(verdict),
        warning=warning_in_brief(verdict.warnings),
        changes=what_changes(verdict, dataset, settings),
        money=the_money(verdict, dataset, settings),
        names=names,
        checks=check_rows(verdict, list(names)),
        facts=facts(verdict),
        pictures={name: cut(content) for name, content in files.items() if name.endswith(".png")},
        explanation=json.loads(files.get("explanation.json", "{}")),
        thresholds=pd.read_csv(BytesIO(files["thresholds.csv"])).to_dict("records")
        if "thresholds.csv" in files
        else [],
        bands=band_table(verdict.bands["rates"]) if verdict.bands else [],
        percent=percent,
        tiny=TINY,
        validation=validation,
        dataset=dataset,
        settings=settings,
        fixed=lambda value, style: "n/a" if math.isnan(value) else format(value, style),
    )
