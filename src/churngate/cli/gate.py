"""`churngate gate`: compare two models on a table, and give the verdict as text, JSON or Markdown."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from churngate.config import Settings
from churngate.config.outputs import check_output, project_inputs
from churngate.config.urls import refuse_secret


def gate(options: Namespace, settings: Settings) -> int:
    """Run the gate, and exit as its verdict says."""
    data, models = settings.require("data"), [refuse_secret(options.old), refuse_secret(options.new)]
    if options.markdown:
        check_output(options.markdown, "--markdown", [*models, *project_inputs(settings, files=options.config)])
    from churngate.gating.verdict import EXIT_CODES
    from churngate.report.summary import as_markdown, as_text
    from churngate.workflows.compare import compare

    with redirect_stdout(sys.stderr):
        verdict = compare(models[0], models[1], data, settings)
    if options.markdown:
        options.markdown.expanduser().write_text(as_markdown(verdict) + "\n", encoding="utf-8")
    print(json.dumps(verdict.to_dict(), allow_nan=False) if options.json else as_text(verdict))
    return EXIT_CODES[verdict.outcome]
