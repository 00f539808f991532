"""The command line. Each command's arguments, and which settings it takes."""

import argparse
from pathlib import Path
from typing import Any

from churngate.config import Reading, Settings
from churngate.config.file import as_budget
from churngate.config.flags import Parser, add_flags, add_groups
from churngate.config.groups.gate import GateSettings
from churngate.config.groups.hyperparameters import Hyperparameters
from churngate.config.groups.ledger import LedgerSettings
from churngate.config.groups.operations import MonitorSettings, ServerSettings
from churngate.config.groups.policy import PolicySettings
from churngate.config.groups.release import ReleaseSettings
from churngate.config.groups.table import ColumnSettings, RowSettings, ValidationSettings
from churngate.config.groups.training import TrainingSettings
from churngate.config.strict import Group

_COMPARING = (RowSettings, GateSettings, PolicySettings, Reading)
_RETRAINING = (*_COMPARING, ColumnSettings, TrainingSettings, ValidationSettings, Hyperparameters)
# The settings that each command takes as flags: single keys, and whole groups.
_SETTINGS: dict[str, tuple[str | type[Group], ...]] = {
    "init": ("name", "max_rows", RowSettings, ColumnSettings, Reading),
    "run": ("name", "record", "ledger", *_RETRAINING, ReleaseSettings),
    "backtest": ("name", "max_changes", "cooldown", "record", *_RETRAINING),
    "gate": (*_COMPARING, "categorical", "max_rows"),
    "predict": ("name", "id", "reasons", "scheduler", "max_rows", LedgerSettings, Reading),
    "flips": ("name", "id", "ledger", "max_rows", Reading),
    "erase": ("name", "ledger"),
    "history": ("name",),
    "monitor": (
        *("name", "ledger", "treated", "label_delay", "max_calibration_error", "prior", "segment", "categorical"),
        *("max_rows", MonitorSettings, Reading),
    ),
    "audit": (
        *("name", "ledger", "target", "id", "time", "label_delay", "prior", "max_calibration_error"),
        *("treated", "segment", "categorical", "value", "offer_cost", "offer_success", "max_rows", Reading),
    ),
    "approve": ("name",),
    "rollback": ("name",),
    "adopt": ("name", "positive", "threshold"),
    "serve": ("name", "reasons", "record", "control", "ledger", "id", "max_request_mb", "workers"),
    "up": ("name", "record", "control", "ledger", ServerSettings),
}


def parse(arguments: list[str]) -> argparse.Namespace:
    """Parse a command line. The result's `flags` holds the settings that it gives."""
    parser, commands = build_parser()
    options, unknown = parser.parse_known_args(arguments or ["--help"])
    options.flags = commands[options.command].settings_in(options, unknown)
    if options.command == "audit" and "offer_cost" in options.flags:
        # An audit's cost decides nothing, so it must not clash with how the project's file says to decide.
        options.flags |= {"threshold": None, "bands": (), "band_names": ()}
    return options


def build_parser() -> tuple[Parser, dict[str, Parser]]:
    """Return the parser, and each command's own."""
    parser = Parser(
        prog="churngate",
        description="Retrain a binary classifier, and release it only when it is calibrated and flips few decisions.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, table: bool = False, json: bool = False) -> Parser:
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if table:
            sub.usage = "%(prog)s [DATA] [flags]"
            sub.add_argument("data", nargs="?", metavar="DATA", help=Settings.model_fields["data"].description)
        if json:
            sub.add_argument("--json", action="store_true", help="Print one JSON object.")
        return sub

    def signed(sub: Parser, *, required: bool = True) -> Parser:
        sub.add_argument("--reason", required=required, metavar="TEXT", help="Why, for the history.")
        sub.add_argument("--by", metavar="TEXT", help="Who, for the history. Default: your login name.")
        return sub

    command("demo", "See a promotion, a rejection, a challenger and a campaign, on made-up subscribers.")
    command(
        "init", "Show how a table is read, and write churngate.toml and an editable suite.", table=True
    ).add_argument("--force", action="store_true", help="Overwrite both files.")
    command("run", "Retrain on a table, and promote the result if the gate agrees.", table=True, json=True)
    backtest = command(
        "backtest",
        "Replay a dated table period by period, beside never retraining and a plain retrain.",
        table=True,
        json=True,
    )
    backtest.add_argument(
        "--periods", type=int, default=10, metavar="N", help="Periods after the first 30%% of rows. Default: 10."
    )
    backtest.add_argument(
        "--max-churn", dest="budgets", type=as_budget, action="append", metavar="X", help="A budget to try. Repeatable."
    )
    backtest.add_argument(
        "--with-population",
        action="store_true",
        help="Give each retrain the coming period's rows, without labels, as its population.",
    )
    backtest.add_argument(
        "--output", type=Path, default=Path("backtest.html"), metavar="FILE", help="The page. Default: backtest.html."
    )
    gate = command("gate", "Judge one model against another on a table, and store nothing.", json=True)
    for name, role in (("old", "The model in production"), ("new", "The model that would replace it")):
        text = f"{role}: an MLflow URI or folder, whose code is run, or column:NAME for scores in the table."
        gate.add_argument(name, metavar=name.upper(), help=text)
    gate.add_argument("data", metavar="DATA", help="Rows that neither model learnt from.")
    gate.add_argument("--markdown", type=Path, metavar="FILE", help="Also write the verdict for a pull request.")
    gate.usage = "%(prog)s OLD NEW DATA [flags]"
    predict = command("predict", "Score a table into a file.", table=True)
    predict.add_argument(
        "--version", type=_number, metavar="N", help="The version to score with. Default: the champion."
    )
    flips = command("flips", "Write the rows that two versions decide differently, and why.", table=True)
    flips.add_argument("--from", dest="old", type=_number, metavar="N", help="Default: the version that --to replaced.")
    flips.add_argument("--to", dest="new", type=_number, metavar="N", help="Default: the champion.")
    flips.add_argument("--held", action="store_true", help="Also list the rows that the newer version holds.")
    flips.add_argument(
        "--changes", action="store_true", help="Instead, list the ids that joined or left at a recorded scoring."
    )
    flips.add_argument("--at", dest="scored_at", metavar="DATE", help="That scoring's time. Default: the newest.")
    for scoring in (predict, flips):
        text = "A .csv, .tsv, .parquet or .xlsx file, here or at s3://."
        scoring.add_argument("--output", required=True, metavar="FILE", help=text)
    command(
        "history", "List each version's verdict and data, and every move of the alias; write them as a page.", json=True
    )
    monitor = command("monitor", "Check the champion on fresh rows, with or without labels.", json=True)
    monitor.add_argument("data", nargs="?", metavar="DATA", help="The fresh rows. Default: the ledger's newest.")
    monitor.usage = "%(prog)s [DATA] [flags]"
    command("audit", "Join outcomes to the ledger: did the campaign pay, and each version hold?", table=True, json=True)
    erase = command("erase", "Remove rows from the ledger for good: those of some ids, of some times, or of both.")
    erase.add_argument("ids", nargs="*", metavar="ID", help="An id, as the table writes it. Give any number.")
    erase.add_argument("--before", metavar="DATE", help="Only the rows before this time.")
    erase.add_argument("--since", metavar="DATE", help="Only the rows at this time and after it.")
    signed(
        command("approve", "Promote a challenger that waits for sign-off, or that the gate held back.")
    ).add_argument("version", type=_number, metavar="VERSION", help="The challenger's version.")
    rollback = signed(command("rollback", "Restore an earlier champion."))
    rollback.add_argument("--to", type=_number, metavar="VERSION", help="Default: the champion before today's.")
    rollback.add_argument("--data", metavar="DATA", help="A table on which to count the flips.")
    adopt = command("adopt", "Make an existing MLflow model the champion.")
    signed(adopt, required=False).add_argument(
        "uri", metavar="MODEL_URI", help="A models:/ or runs:/ URI, or a folder. Loading a model runs its code."
    )
    adopt.add_argument("--data", metavar="DATA", help="A table on which to count the flips.")
    serve = command("serve", "Answer for the champion over HTTP, and follow the alias.")
    serve.add_argument("--port", type=_port, default=8000, metavar="N", help="0 takes any free one. Default: 8000.")
    serve.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="Where to listen. Any but loopback needs a token in CHURNGATE_SERVE_TOKEN. Default: 127.0.0.1.",
    )
    serve.add_argument(
        "--token-optional",
        action="store_true",
        help="Start on any address with no token set, as in a container whose port is published on loopback alone.",
    )
    command("up", "Serve the Prefect and MLflow UIs, the project's deployments and its champion.")
    for name, sub in subparsers.choices.items():
        _add_settings(sub, name)
    return parser, subparsers.choices


def _add_settings(parser: Parser, command: str) -> None:
    taken = _SETTINGS.get(command, ())
    add_flags(parser, [key for key in taken if isinstance(key, str)])
    add_groups(parser, [group for group in taken if not isinstance(group, str)])
    if taken:
        text = "Settings file. Default: churngate.toml, if it exists."
        text += " Repeat it to serve several models." if command == "up" else ""
        parser.add_argument("--config", type=Path, action="append", metavar="FILE", help=text)
    parser.add_argument("--verbose", action="store_true", help="Show the libraries' logs, and tracebacks.")


def _number(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f'"{text}" is not a version number')
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f'"{text}" is not a port from 0 to 65535')
    return int(text)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"churngate {version('churngate')}")
        parser.exit()
