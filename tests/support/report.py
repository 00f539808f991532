"""Render the report of a retrain on the plain pipeline, and measure a page in a browser."""

import json
from dataclasses import replace

from churngate.config import Settings
from churngate.gating.conclusion import numbered
from churngate.report.exhibits import exhibits, explanation
from churngate.report.origin import Origin
from churngate.report.page import page

WIDTHS = (390, 1280)


def as_registered(run):
    """Return a retrain whose verdict has the next version's number."""
    return replace(run, verdict=numbered(run.verdict, (run.verdict.judged_against or 0) + 1))


def report_of(run, **values):
    settings = Settings(**values)
    files = exhibits(run.assessment, run.judged, settings.max_churn)
    files["explanation.json"] = json.dumps(explanation(run.dataset, run.splits, run.candidate, run.assessment)).encode()
    return page(run.verdict, files, run.validation, run.dataset, settings, Origin.of("table.csv", run.dataset), {})


def scrolls_sideways(tab):
    """Return the page, or those of its tables, that are wider than their place."""
    wider = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.id || one.tagName)"
    return tab.eval_on_selector_all("html, table", wider)
