"""The commands, which print what a workflow returns. Each imports what it needs once its flags are known to be good."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from churngate.config import Settings
from churngate.config.file import DEFAULT_FILE, load_settings
from churngate.config.outputs import check_output, check_page, project_inputs
from churngate.config.urls import public_url, refuse_secret
from churngate.errors import DataError, SettingsError, listing
from churngate.report.text import aligned
from churngate.servers.embedded import run_flow

BREACH_EXIT_CODE = 5


def demo(options: Namespace, settings: Settings) -> int:
    """Tell the whole story on made-up subscribers."""
    from churngate.cli.demo import tell_story

    tell_story()
    return 0


def init(options: Namespace, settings: Settings) -> int:
    """Print how each column is read, and write the settings and a suite."""
    settings.require("data")
    settings.require("target")
    from churngate.workflows.init import init

    file = options.config[-1] if options.config else DEFAULT_FILE
    flag = f" --config {file}" if options.config else ""
    print(init(settings, file, force=options.force), f"Next: churngate run{flag}")
    return 0


def run(options: Namespace, settings: Settings) -> int:
    """Retrain, and print the verdict."""
    settings.require("data")
    settings.require("target")
    print(f"retraining {settings.model_name}", file=sys.stderr)
    # A user's model may print, and the standard output is for the verdict alone.
    with redirect_stdout(sys.stderr):
        verdict = run_flow("retrain", settings)
    from churngate.gating.verdict import EXIT_CODES
    from churngate.report.summary import as_text

    if options.json:
        print(json.dumps(verdict.to_dict(), allow_nan=False))
    if verdict.outcome == "invalid_data":
        raise DataError(verdict.reason, *verdict.notes)
    if not options.json:
        print(file=sys.stderr)
        print(as_text(verdict))
    return EXIT_CODES[verdict.outcome]


def backtest(options: Namespace, settings: Settings) -> int:
    """Replay a table's history, print what each strategy would have done, and write a page."""
    data, _ = settings.require("data"), settings.require("target")
    check_page(options.output, "--output", project_inputs(settings, files=options.config))
    print(f"backtesting {settings.model_name}", file=sys.stderr)
    from churngate.workflows.backtest import backtest

    with redirect_stdout(sys.stderr):
        found = backtest(
            data,
            settings,
            options.budgets or (),
            options.periods,
            with_population=options.with_population,
            page=options.output,
        )
    print(file=sys.stderr)
    _print(found, options)
    return 0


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


def history(options: Namespace, settings: Settings) -> int:
    """Print every version and every move of the alias, and write them as a page."""
    from churngate.workflows.history import history, write_page

    _print(found := history(settings), options)
    if not options.json and (page := write_page(found)):
        print(f"\npage: {page}")
    return 0


def predict(options: Namespace, settings: Settings) -> int:
    """Score a table into a file."""
    data = settings.require("data")
    check_output(refuse_secret(options.output), inputs=project_inputs(settings, files=options.config))
    if settings.scheduler and Path(data).is_dir():
        _flow("score", settings, data, options.output, options.version)
    else:
        from churngate.workflows.orchestrator import Orchestrator
        from churngate.workflows.predict import predict

        predict(settings, options.output, options.version, Orchestrator())
    return 0


def flips(options: Namespace, settings: Settings) -> int:
    """Write who flipped or changed, and why."""
    if options.changes and (options.data or options.old or options.new or options.held):
        raise SettingsError("--changes reads the ledger alone", "leave out the table, --from, --to and --held")
    if options.scored_at and not options.changes:
        raise SettingsError("--at names a recorded scoring", "add --changes")
    data = None if options.changes else settings.require("data")
    check_output(refuse_secret(options.output), inputs=project_inputs(settings, files=options.config))
    from churngate.tables import write_table
    from churngate.workflows.changed_rows import changed_rows
    from churngate.workflows.flips import flips

    if data is None:
        table = changed_rows(settings, options.scored_at)
    else:
        table = flips(data, settings, options.old, options.new, held=options.held)
    write_table([table], options.output)
    print(f"wrote them to {options.output}", file=sys.stderr)
    return 0


def monitor(options: Namespace, settings: Settings) -> int:
    """Check the champion, and print what was found."""
    health = _flow("monitor", settings, options.data and public_url(options.data))
    _print(health, options)
    if health.starts_retrain:
        print("note: `churngate up` is starting a retrain; follow it in Prefect", file=sys.stderr)
    elif health.breaches:
        print("note: no retrain was started; for one, use `churngate run`", file=sys.stderr)
    return BREACH_EXIT_CODE if health.breaches else 0


def audit(options: Namespace, settings: Settings) -> int:
    """Join outcomes to the ledger, and print how each version did."""
    _print(found := _flow("audit", settings, settings.data and public_url(settings.data)), options)
    return BREACH_EXIT_CODE if found.outcome == "rollback" else 0


def erase(options: Namespace, settings: Settings) -> int:
    """Remove rows from the ledger."""
    from churngate.workflows.erase import erase

    erase(settings, options.ids or None, options.before, options.since)
    return 0


def approve(options: Namespace, settings: Settings) -> int:
    """Promote a challenger by hand."""
    print(_flow("approve", settings, options.version, options.reason, options.by))
    return 0


def rollback(options: Namespace, settings: Settings) -> int:
    """Restore an earlier champion."""
    print(_flow("rollback", settings, options.reason, options.to, options.by))
    return 0


def adopt(options: Namespace, settings: Settings) -> int:
    """Make an existing model the champion."""
    print(_flow("adopt", settings, refuse_secret(options.uri), options.reason, options.by))
    return 0


def serve(options: Namespace, settings: Settings) -> int:
    """Answer for the champion until stopped."""
    from churngate.servers.serving.address import open_port, url_of

    name = settings.model_name
    settings.check_control()
    with open_port(options.host, options.port, needs_token=not options.token_optional) as listener:
        print(f"{url_of(listener)}/invocations", flush=True)
        print(f"loading the champion of {name}. Ctrl-C stops the server.", file=sys.stderr)
        from churngate.servers.serving import server

        server.serve([settings], listener, settings.max_request_mb, settings.workers)
    print("stopped", file=sys.stderr)
    return 0


def up(options: Namespace, settings: Settings) -> int:
    """Serve until stopped."""
    from churngate.servers import up as servers

    projects = [load_settings(options.flags, file) for file in options.config] if options.config else [settings]
    for at, project in enumerate(projects):
        servers.check_crons(project)
        project.check_control()
        if not (project.data and project.target):
            print(
                "note: no data and target are set, so a retrain needs them in its form; see `churngate init`",
                file=sys.stderr,
            )
        if not (project.name or project.target):
            projects[at] = project.model_copy(update={"name": "model"})
    names = [project.model_name for project in projects]
    if twice := {name for name in names if names.count(name) > 1}:
        raise SettingsError(f"two settings files name the model {listing(twice)}", "give each its own `name`")

    def on_ready(links: dict[str, str], schedules: list[str]) -> None:
        print(aligned([[name, link] for name, link in links.items()]), flush=True)
        print(*schedules, f"serving {', '.join(names)}. Ctrl-C stops it.", sep="\n", file=sys.stderr)

    print("starting...", file=sys.stderr)
    servers.up(projects, on_ready)
    print("stopped", file=sys.stderr)
    return 0


def _print(result: Any, options: Namespace) -> None:
    print(json.dumps(result.to_dict(), allow_nan=False) if options.json else result)


def _flow(name: str, settings: Settings, *arguments: Any) -> Any:
    """Run one of the flows around a champion."""
    print(f"{name}: {settings.model_name}", file=sys.stderr)
    return run_flow(name, settings, *arguments)
