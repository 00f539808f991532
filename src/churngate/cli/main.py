"""The entry point: parse, run a command, and turn any error into a message and an exit code."""

import io
import logging
import os
import re
import sys
import tempfile
import traceback
import warnings
from contextlib import nullcontext, suppress
from typing import NoReturn

from churngate.cli.parser import parse
from churngate.config.disk import full_disk
from churngate.config.environment import collect_seldom, home, prefect_server, prepare_environment
from churngate.config.file import build_settings, load_settings
from churngate.config.profiles import unused_profile
from churngate.errors import ChurngateError, shorten
from churngate.progress import running

_WITH_PREFECT = ("run", "monitor", "audit", "approve", "rollback", "adopt", "up")
# Silence is no cause for worry in a server, and the demo has its own lines.
_WITHOUT_HEARTBEAT = ("serve", "up", "demo")


def console() -> NoReturn:
    """Run as a process."""
    collect_seldom()
    # A log that cannot be written, as on a full disk, would otherwise print a traceback for each line.
    logging.raiseExceptions = "--verbose" in sys.argv
    # A terminal's encoding may lack a letter of the user's data.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # An MLflow model keeps its unpacked files for as long as it lives, and the quick exit below would leave them.
    with tempfile.TemporaryDirectory(prefix="churngate-", ignore_cleanup_errors=True) as tempfile.tempdir:
        code = main(sys.argv[1:])
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    sys.stderr.flush()
    # Every file is closed and every queue drained by now; taking those objects apart again would take a second.
    os._exit(code)


def main(arguments: list[str]) -> int:
    """Run a command line and return its exit code."""
    verbose = "--verbose" in arguments
    try:
        options = parse(arguments)
        is_new = options.command in ("demo", "init")
        file = None if is_new or not options.config else options.config[-1]
        settings = build_settings(options.flags) if is_new else load_settings(options.flags, file)
        prepare_environment(verbose=verbose)
        if not prefect_server():
            if options.command in _WITH_PREFECT and (profile := unused_profile()):
                note = f'Prefect\'s active profile "{shorten(profile)}" is used only if PREFECT_PROFILE names it'
                print(f"note: {note}", file=sys.stderr)
            os.environ["PREFECT_HOME"] = str(home() / "prefect")
        _show_progress()
        heartbeat = nullcontext() if options.command in _WITHOUT_HEARTBEAT else running(options.command)
        with warnings.catch_warnings(), heartbeat:
            if not verbose:
                warnings.showwarning = lambda *_, **__: None
            from churngate.cli import commands

            return getattr(commands, options.command)(options, settings)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        return 1
    except ChurngateError as error:
        if verbose and error.__cause__:
            traceback.print_exception(error.__cause__)
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except BaseException as error:
        if verbose:
            traceback.print_exc()
        print(f"error: {_explain(error)}", file=sys.stderr)
        return 1


def _show_progress() -> None:
    log = logging.getLogger("churngate")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)


def _explain(error: BaseException) -> ChurngateError:
    """Word a failure that is not the user's."""
    text = shorten(" ".join(str(error).split()), 400)
    if type(error).__name__ == "TerminationSignal":
        return ChurngateError("terminated")
    if isinstance(error, MemoryError):
        hint = "use fewer rows or columns, or more memory; `run` holds no column that is named in --drop"
        return ChurngateError("ran out of memory", hint)
    if re.search(r"\b403\b.*Permission denied", text):
        hint = "ask the server's administrator for EDIT on the experiment and the registered model of this name"
        return ChurngateError(f"MLflow accepted the login, but this user has no permission: {text}", hint)
    if re.search(r"\b403\b.*Host header", text):
        hint = "add the host and port of MLFLOW_TRACKING_URI to the server's --allowed-hosts"
        return ChurngateError(f"MLflow does not answer to this address: {text}", hint)
    if full := full_disk():
        return full
    if re.search(r"\b40[13]\b", text):
        hint = "set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or PREFECT_API_AUTH_STRING"
        return ChurngateError(f"a server refused the login: {text}", hint)
    if re.search(r"API request to|Failed to reach API|ConnectError|Connection refused", text + type(error).__name__):
        return ChurngateError(f"a server cannot be reached: {text}", "check MLFLOW_TRACKING_URI and PREFECT_API_URL")
    return ChurngateError(f"{type(error).__name__}: {text}", "--verbose shows where it happened")
