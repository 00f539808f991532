"""The report: one HTML page that makes no request and runs no script."""

import json
from base64 import b64encode
from io import BytesIO

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from churngate.config import Settings
from churngate.core.data.validation import Validation
from churngate.core.verdict import Verdict
from churngate.report.decisions import band_table, percent
from churngate.report.summary import check_table, facts, figure, headline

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
    roles: dict[str, str],
    settings: Settings,
) -> str:
    """Render a run's report. `roles` says how each column was used."""
    return TEMPLATES.get_template("page.html").render(
        verdict=verdict,
        headline=headline(verdict),
        checks=check_table(verdict),
        facts=facts(verdict),
        pictures={name: b64encode(content).decode() for name, content in files.items() if name.endswith(".png")},
        explanation=json.loads(files.get("explanation.json", "{}")),
        thresholds=pd.read_csv(BytesIO(files["thresholds.csv"])).to_dict("records")
        if "thresholds.csv" in files
        else [],
        bands=band_table(verdict.bands["rates"]) if verdict.bands else [],
        percent=percent,
        validation=validation,
        roles=roles,
        settings=settings,
        figure=figure,
    )
