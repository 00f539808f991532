"""`churngate backtest`: replay a table's history, print what each strategy would have done, and write a page."""

import json
import os
import sys
from argparse import Namespace

from churngate.config import Settings
from churngate.errors import SettingsError, shorten


def backtest(options: Namespace, settings: Settings) -> int:
    """Run the backtest. The page's place is checked first, since the replay takes a while."""
    data, page = settings.require("data"), options.output
    settings.require("target")
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise SettingsError(f'"{shorten(str(page))}" is not the name of an HTML file', "give --output a name.html")
    if not (page.parent.is_dir() and os.access(page if page.exists() else page.parent, os.W_OK)):
        raise SettingsError(f'cannot write "{shorten(str(page))}"', "check that its folder exists, and is yours")
    print(f"backtesting {settings.model_name}", file=sys.stderr)
    from churngate.pipeline import backtest as pipeline
    from churngate.report.backtest import as_page, as_text

    found = pipeline.backtest(
        data, settings, options.budgets or (), options.periods, with_population=options.with_population
    )
    page.write_text(as_page(found), encoding="utf-8")
    if options.json:
        print(json.dumps(found.to_dict() | {"report": str(page.resolve())}, allow_nan=False))
    else:
        print(file=sys.stderr)
        print(as_text(found), f"report: {page}", sep="\n")
    return 0
