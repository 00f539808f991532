"""The command line. Each command's arguments, and which settings it takes."""

import argparse
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from churngate.config import Reading, Settings
from churngate.config.flags import Parser, add_flags, add_set_flag
from churngate.config.settings import KINDS, UP_KEYS
from churngate.config.strict import from_percent

_READING = tuple(Reading.model_fields)
_COLUMNS = ("target", "positive", "name", "id", "time", "label_delay", "weight", "drop", "keep", "categorical")
_NOT_TRAINING = {"data", "max_drift", *_READING, *_COLUMNS, *UP_KEYS, *KINDS}
_TRAINING = tuple(key for key in Settings.model_fields if key not in _NOT_TRAINING)
_NOT_REPLAYED = (
    "max_churn",
    "suite",
    "retarget",
    "population",
    "catch_up",
    "champion_scores",
    "challenger",
    "unseen",
    "dry_run",
    "sign_off",
    "change_policy",
)
_GATE = (
    "target", "positive", "id", "weight", "prior", "threshold", "max_churn", "max_calibration_error", "max_brier_loss",
    "max_negative_flips", "max_ece", "min_auc", "max_error", "segment", "gate_segments", "max_segment_churn",
    "top", "bands", "band_names", "max_turnover", "value", "offer_cost", "offer_success",
)  # fmt: skip


def parse(arguments: list[str]) -> argparse.Namespace:
    """Parse a command line. The result's `flags` holds the settings that it gives."""
    parser, commands = build_parser()
    options, unknown = parser.parse_known_args(arguments or ["--help"])
    options.flags = commands[options.command].settings_in(options, unknown)
    return options


def build_parser() -> tuple[Parser, dict[str, Parser]]:
    """Return the parser, and each command's own."""
    parser = Parser(
        prog="churngate",
        description="Retrain a binary classifier, and release it only when it is calibrated and flips few decisions.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, keys: Iterable[str] = (), *, table: bool = False, json: bool = False
    ) -> Parser:
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if table:
            sub.usage = "%(prog)s [DATA] [flags]"
            sub.add_argument("data", nargs="?", metavar="DATA", help=Settings.model_fields["data"].description)
        add_flags(sub, keys)
        if table:
            add_flags(sub, _READING, sub.add_argument_group("reading the table"))
        if json:
            sub.add_argument("--json", action="store_true", help="Print one JSON object.")
        if keys:
            sub.add_argument(
                "--config",
                type=Path,
                action="append",
                metavar="FILE",
                help="Settings file. Default: churngate.toml, if it exists."
                + " Repeat it to serve several models." * (name == "up"),
            )
        sub.add_argument("--verbose", action="store_true", help="Show the libraries' logs, and tracebacks.")
        return sub

    def signed(sub: Parser, *, required: bool = True) -> Parser:
        sub.add_argument("--reason", required=required, metavar="TEXT", help="Why, for the history.")
        sub.add_argument("--by", metavar="TEXT", help="Who, for the history. Default: your login name.")
        return sub

    command("demo", "See a promotion, a rejection and a challenger, on made-up subscribers.")
    command(
        "init",
        "Show how a table is read, and write churngate.toml and an editable suite.",
        _COLUMNS,
        table=True,
    ).add_argument("--force", action="store_true", help="Overwrite both files.")
    run = command(
        "run",
        "Retrain on a table, and promote the result if the gate agrees.",
        _COLUMNS,
        table=True,
        json=True,
    )
    _add_training_flags(run, _TRAINING)
    backtest = command(
        "backtest",
        "Replay a dated table period by period, beside never retraining and a plain retrain.",
        _COLUMNS,
        table=True,
        json=True,
    )
    backtest.add_argument(
        "--periods", type=int, default=10, metavar="N", help="Periods after the first 30%% of rows. Default: 10."
    )
    backtest.add_argument(
        "--max-churn", dest="budgets", type=_share, action="append", metavar="X", help="A budget to try. Repeatable."
    )
    backtest.add_argument(
        "--with-population",
        action="store_true",
        help="Give each retrain the coming period's rows, without labels, as its population.",
    )
    backtest.add_argument(
        "--output", type=Path, default=Path("backtest.html"), metavar="FILE", help="The page. Default: backtest.html."
    )
    _add_training_flags(backtest, [key for key in _TRAINING if key not in _NOT_REPLAYED])
    gate = command("gate", "Judge one model against another on a table, and store nothing.", _GATE, json=True)
    for name, role in (("old", "The model in production"), ("new", "The model that would replace it")):
        text = f"{role}: an MLflow URI or folder, whose code is run, or column:NAME for scores in the table."
        gate.add_argument(name, metavar=name.upper(), help=text)
    gate.add_argument("data", metavar="DATA", help="Rows that neither model learnt from.")
    gate.add_argument("--markdown", type=Path, metavar="FILE", help="Also write the verdict for a pull request.")
    gate.usage = "%(prog)s OLD NEW DATA [flags]"
    add_flags(gate, _READING, gate.add_argument_group("reading the table"))
    predict = command("predict", "Score a table into a file.", ("name", "id", "scheduler"), table=True)
    predict.add_argument(
        "--version", type=_number, metavar="N", help="The version to score with. Default: the champion."
    )
    predict.add_argument(
        "--output", required=True, metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file, here or at s3://."
    )
    flips = command(
        "flips", "Write the rows that two versions decide differently, and why.", ("name", "id"), table=True
    )
    flips.add_argument("--from", dest="old", type=_number, metavar="N", help="Default: the version that --to replaced.")
    flips.add_argument("--to", dest="new", type=_number, metavar="N", help="Default: the champion.")
    flips.add_argument("--held", action="store_true", help="Also list the rows that the newer version holds.")
    flips.add_argument(
        "--output", required=True, metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file, here or at s3://."
    )
    command(
        "history",
        "List each version's verdict and data, and every move of the alias; write them as a page.",
        ("name",),
        json=True,
    )
    command(
        "monitor",
        "Check the champion on fresh rows, with or without labels.",
        ("name", "max_drift", "max_calibration_error", "prior"),
        table=True,
        json=True,
    )
    signed(
        command("approve", "Promote a challenger that waits for sign-off, or that the gate held back.", ("name",))
    ).add_argument("version", type=_number, metavar="VERSION", help="The challenger's version.")
    rollback = signed(command("rollback", "Restore an earlier champion.", ("name",)))
    rollback.add_argument("--to", type=_number, metavar="VERSION", help="Default: the champion before today's.")
    rollback.add_argument("--data", metavar="DATA", help="A table on which to count the flips.")
    adopt = command("adopt", "Make an existing MLflow model the champion.", ("name", "positive", "threshold"))
    signed(adopt, required=False).add_argument(
        "uri", metavar="MODEL_URI", help="A models:/ or runs:/ URI, or a folder. Loading a model runs its code."
    )
    adopt.add_argument("--data", metavar="DATA", help="A table on which to count the flips.")
    serve = command("serve", "Answer for the champion over HTTP, and follow the alias.", ("name", "max_request_mb"))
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
    command("up", "Serve the Prefect and MLflow UIs, the project's deployments and its champion.", ("name", *UP_KEYS))
    return parser, subparsers.choices


def _add_training_flags(parser: Parser, keys: Iterable[str]) -> None:
    group = parser.add_argument_group("training and the gate")
    add_flags(parser, keys, group)
    add_set_flag(parser, group)


def _number(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f'"{text}" is not a version number')
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f'"{text}" is not a port from 0 to 65535')
    return int(text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(str(from_percent(text)))) <= 1:
            return share
    raise argparse.ArgumentTypeError(f'"{text}" is not one share, such as 2.5% or 0.025')


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"churngate {version('churngate')}")
        parser.exit()
