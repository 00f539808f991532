"""`churngate backtest`: replay a table's history, print what each strategy would have done, and write a page."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from churngate.config import Settings
from churngate.config.outputs import check_output, project_inputs
from churngate.errors import SettingsError, shorten


def backtest(options: Namespace, settings: Settings) -> int:
    """Run the backtest. The page's place is checked first, since the replay takes a while."""
    data, page = settings.require("data"), options.output
    settings.require("target")
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise SettingsError(f'"{shorten(str(page))}" is not the name of an HTML file', "give --output a name.html")
    check_output(page, inputs=project_inputs(settings, files=options.config))
    print(f"backtesting {settings.model_name}", file=sys.stderr)
    from churngate.report.backtest import as_page, as_text
    from churngate.workflows import backtest as pipeline

    with redirect_stdout(sys.stderr):
        found = pipeline.backtest(
            data, settings, options.budgets or (), options.periods, with_population=options.with_population
        )
    page.expanduser().write_text(as_page(found), encoding="utf-8")
    if options.json:
        print(json.dumps(found.to_dict() | {"report": str(page.resolve())}, allow_nan=False))
    else:
        print(file=sys.stderr)
        print(as_text(found), f"report: {page}", sep="\n")
    return 0
