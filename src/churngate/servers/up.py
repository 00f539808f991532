"""`churngate up`: run the Prefect, MLflow and model servers, and the runner of the project's deployments."""

import json
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE, home, mlflow_server, mlflow_ui, prefect_server, prefect_ui
from churngate.errors import SettingsError
from churngate.progress import say
from churngate.servers.embedded import own_prefect_server
from churngate.servers.process import HOST, Child, child, listen, until_stopped
from churngate.servers.serving.address import token, url_of

_HEALTH = {"prefect": "/api/health", "mlflow": "/health"}


def up(projects: list[Settings], on_ready: Callable[[dict[str, str], list[str]], None]) -> None:
    """Serve until SIGINT or SIGTERM, on the first project's ports.

    `on_ready` is called with the URL of each UI and each served model, and with lines that say what is scheduled.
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
        if names := [project.model_name for project in projects if project.serve]:
            models, url = stack.enter_context(_own_model_server(names, settings))
            children.append(models)
            endpoints = {f"model {name}": f"{url}/models/{name}/invocations" for name in names}
        servers = _start_servers(stack, settings)
        own = {server.name: f"http://{HOST}:{port}" for server, port in servers}
        addresses.with_suffix(".new").write_text(json.dumps(own))
        addresses.with_suffix(".new").replace(addresses)
        environment = {
            PROJECT_VARIABLE: json.dumps({project.model_name: project.model_dump() for project in projects}),
            "CHURNGATE_HOME": str(home()),
            "PREFECT_API_URL": prefect_server() or f"{own['prefect']}/api",
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
        }
        # A server stops when its standard input closes. The runner inherits these pipes, so that the servers outlive
        # it and can record how its runs ended, even if this process is killed.
        pipes = [server.process.stdin.fileno() for server, _ in servers if server.process.stdin]
        arguments = ["-m", "churngate.flows.deployments", str(ready)]
        runner = stack.enter_context(child("deployments", arguments, environment, pipes))
        children += [runner, *(server for server, _ in servers)]
        _watch(children, until=ready.exists)
        experiments = f"{mlflow_ui(settings.mlflow_port)}/#/experiments?workflowType=machine_learning"
        links = {"Prefect": prefect_ui(settings.prefect_port), "MLflow": experiments}
        on_ready(links | endpoints, json.loads(ready.read_text()))
        _watch(children, until=lambda: False)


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
        servers.append(stack.enter_context(_own_mlflow_server(settings.mlflow_port)))
    for server, port in servers:
        server.wait_until_healthy(port, _HEALTH[server.name])
    return servers


@contextmanager
def _own_mlflow_server(port: int) -> Iterator[tuple[Child, int]]:
    """Start a server for MLflow's UI alone. Runs use the database and files directly, so models load without it."""
    listen(port, "--mlflow-port").close()
    from churngate.tracking.client import artifact_root, connect

    arguments = ["-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    arguments += ["--backend-store-uri", connect().tracking_uri]
    arguments += ["--no-serve-artifacts", "--default-artifact-root", artifact_root().as_uri()]
    with child("mlflow", arguments, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}) as server:
        yield server, port


@contextmanager
def _own_model_server(names: list[str], settings: Settings) -> Iterator[tuple[Child, str]]:
    """Start one server for all the champions, and yield it with its address. Callers queue until it is ready."""
    # A token that cannot be used is explained here, and not in the server's log.
    token()
    with ExitStack() as stack:
        with model_port(settings) as listener:
            fd, url = listener.fileno(), url_of(listener)
            arguments = ["-m", "churngate.servers.serving.server", str(fd), str(settings.max_request_mb), *names]
            server = stack.enter_context(child("model", arguments, {"CHURNGATE_HOME": str(home())}, [fd]))
        yield server, url


def model_port(settings: Settings) -> socket.socket:
    """Open the model server's port. Where the user has chosen none, a busy one must not stop the schedules."""
    try:
        return listen(settings.serve_port, "--serve-port")
    except SettingsError as error:
        if "serve_port" in settings.model_fields_set:
            raise
        say(f"note: {error.message}, so the model server takes a free one; --serve-port sets one that stays")
        return listen(0)
