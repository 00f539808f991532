"""`churngate up`: run the Prefect, MLflow and model servers, and the runner of the project's deployments."""

import asyncio
import json
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from urllib.parse import quote
from uuid import uuid4

from filelock import FileLock, Timeout

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE, home, mlflow_server, mlflow_ui, prefect_server, prefect_ui
from churngate.config.groups.operations import CRON_KEYS
from churngate.config.secret import login_of, secret_file, secret_of
from churngate.errors import SettingsError, shorten
from churngate.progress import say
from churngate.servers.embedded import own_prefect_server
from churngate.servers.process import HOST, Child, child, listen, server_on, until_stopped
from churngate.servers.serving.address import token, url_of

_HEALTH = {"prefect": "/api/health", "mlflow": "/health"}
_CRON_HINT = 'write minute, hour, day, month and weekday: Mondays at 6 is "0 6 * * 1". "@daily" works too'


def up(projects: list[Settings], on_ready: Callable[[dict[str, str], list[str]], None]) -> None:
    """Serve until SIGINT or SIGTERM, on the first project's ports.

    `on_ready` is called with the URL of each UI and each served model, and with lines on the login and the schedules.
    """
    settings = projects[0]
    ready, addresses = home(create=True) / "up.ready", home() / "up.json"
    with ExitStack() as stack, until_stopped():
        try:
            stack.enter_context(FileLock(home() / "up.lock", timeout=2))
        except Timeout:
            raise SettingsError(f"`churngate up` is already serving {home()}") from None
        for file in (ready, addresses):
            file.unlink(missing_ok=True)
        children, endpoints = [], {}
        if served := [project for project in projects if project.serve]:
            names = [project.model_name for project in served]
            listener = stack.enter_context(model_port(settings))
            endpoints = {f"model {name}": f"{url_of(listener)}/models/{name}/invocations" for name in names}
            children.append(stack.enter_context(_own_model_server(listener, served, settings)))
        servers = _start_servers(stack, settings)
        own = {server.name: f"http://{HOST}:{port}" for server, port in servers}
        addresses.with_suffix(".new").write_text(json.dumps(own))
        addresses.with_suffix(".new").replace(addresses)
        environment = _handed_down(projects) | {
            "PREFECT_API_URL": prefect_server() or f"{own['prefect']}/api",
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
        }
        if "prefect" in own:
            environment["PREFECT_API_AUTH_STRING"] = login_of(home())
        # A server stops when its standard input closes. The runner inherits these pipes, so that the servers outlive
        # it and can record how its runs ended, even if this process is killed.
        pipes = [server.process.stdin.fileno() for server, _ in servers if server.process.stdin]
        arguments = ["-m", "churngate.flows.deployments", str(ready)]
        runner = stack.enter_context(child("deployments", arguments, environment, pipes))
        children += [runner, *(server for server, _ in servers)]
        _watch(children, until=ready.exists)
        login = [f"the UIs' login is the secret in {secret_file(home())}"] if own else []
        on_ready(ui_links(settings, own) | endpoints, login + json.loads(ready.read_text()))
        _watch(children, until=lambda: False)


def ui_links(settings: Settings, own: dict[str, str]) -> dict[str, str]:
    """Return the UIs' links. On a terminal they log the browser in. Other output may be a log, so has no secret."""
    login = {name: f"/?token={quote(secret_of(home()))}" for name in own if sys.stdout.isatty()}
    experiments = "#/experiments?workflowType=machine_learning"
    return {
        "Prefect": prefect_ui(settings.prefect_port) + login.get("prefect", ""),
        "MLflow": mlflow_ui(settings.mlflow_port) + login.get("mlflow", "/") + experiments,
    }


def _watch(children: list[Child], until: Callable[[], bool]) -> None:
    while not until():
        for process in children:
            process.require_running()
        time.sleep(0.2)


def _start_servers(stack: ExitStack, settings: Settings) -> list[tuple[Child, int]]:
    servers = []
    if not prefect_server():
        servers.append(stack.enter_context(own_prefect_server(settings.prefect_port, embedded=False)))
    if not mlflow_server():
        listener = stack.enter_context(listen(settings.mlflow_port, "--mlflow-port"))
        servers.append((stack.enter_context(_own_mlflow_server(listener)), settings.mlflow_port))
    for server, port in servers:
        server.wait_until_healthy(port, _HEALTH[server.name])
    return servers


def _own_mlflow_server(listener: socket.socket) -> AbstractContextManager[Child]:
    """Start an MLflow server on the database in CHURNGATE_HOME."""
    from churngate.tracking.client import connect

    # A home that cannot be used is explained here, and not in the server's log.
    secret_of(home())
    connect()
    # `mlflow server` sets the boot id, by which MLflow knows not to load stored code in this process.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "_MLFLOW_SERVER_BOOT_ID": uuid4().hex}
    return server_on(listener, "mlflow", "mlflow_server", [], environment)


def _own_model_server(
    listener: socket.socket, projects: list[Settings], first: Settings
) -> AbstractContextManager[Child]:
    """Start one server for all the champions, with the limit and the workers of the `first` project."""
    # A token that cannot be used is explained here, and not in the server's log.
    token()
    arguments = [str(first.max_request_mb), str(first.workers)]
    return server_on(listener, "model", "serving.server", arguments, _handed_down(projects))


def _handed_down(projects: list[Settings]) -> dict[str, str]:
    """Return the variables that give a child process the home and the projects' settings."""
    # Tuning leaves alone a hyperparameter that was given, so a default must not come to look like one.
    settings = {project.model_name: project.model_dump(exclude_unset=True) for project in projects}
    return {PROJECT_VARIABLE: json.dumps(settings), "CHURNGATE_HOME": str(home())}


def model_port(settings: Settings) -> socket.socket:
    """Open the model server's port. Where the user has chosen none, a busy one must not stop the schedules."""
    try:
        return listen(settings.serve_port, "--serve-port")
    except SettingsError as error:
        if "serve_port" in settings.model_fields_set:
            raise
        say(f"note: {error.message}, so the model server takes a free one; --serve-port sets one that stays")
        return listen(0)


def check_crons(settings: Settings) -> None:
    """Refuse a cron line that Prefect cannot read, that never falls due, that counts seconds, or that lacks rows."""
    if settings.monitor_cron and not (settings.monitor_data or settings.record):
        raise SettingsError("monitor_cron needs rows to check", "set monitor_data, or `record = true` for the ledger's")
    for key in CRON_KEYS.values():
        if (line := getattr(settings, key)) and (fault := _cron_fault(line, settings.timezone)):
            raise SettingsError(f'{key}: "{shorten(line)}" is not a cron line: {fault}', _CRON_HINT)


def _cron_fault(line: str, timezone: str) -> str | None:
    # Prefect takes a sixth field as the seconds, where other schedulers put those first.
    if len(line.split()) != 5 and not line.startswith("@"):
        return f"it needs 5 fields, and has {len(line.split())}"
    # The parser that will run it is slow to import, so only `up` checks a line.
    from prefect.server.schemas.schedules import CronSchedule

    try:
        asyncio.run(CronSchedule(cron=line, timezone=timezone).get_dates(n=1))
    except ValueError:
        return "Prefect finds no time in it"
    return None
