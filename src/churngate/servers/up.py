"""`churngate up`: both servers and the project's deployments, until it is told to stop."""

import json
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack

from filelock import FileLock, Timeout

from churngate.config import Settings
from churngate.config.environment import (
    PROJECT_VARIABLE,
    home,
    mlflow_server,
    mlflow_ui,
    prefect_server,
    prefect_ui,
)
from churngate.errors import SettingsError
from churngate.servers.embedded import own_prefect_server
from churngate.servers.process import HOST, Child, child, listen


def up(settings: Settings, on_ready: Callable[[dict[str, str]], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the links."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ready, addresses = home(create=True) / "up.ready", home() / "up.json"
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home() / "up.lock", timeout=2))
        except Timeout:
            raise SettingsError(f"`churngate up` is already serving {home()}") from None
        try:
            for file in (ready, addresses):
                file.unlink(missing_ok=True)
            servers = _start_servers(stack, settings)
            own = {server.name: f"http://{HOST}:{port}" for server, port in servers}
            addresses.with_suffix(".new").write_text(json.dumps(own))
            addresses.with_suffix(".new").replace(addresses)
            environment = {
                PROJECT_VARIABLE: settings.model_dump_json(),
                "CHURNGATE_HOME": str(home()),
                "PYTHONSAFEPATH": "1",
            }
            environment |= {
                "PREFECT_API_URL": prefect_server() or f"{own['prefect']}/api",
                "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
            }
            runner = stack.enter_context(
                child("deployments", ["-m", "churngate.flows.deployments", str(ready)], environment)
            )
            announced = False
            while True:
                for process in (runner, *(server for server, _ in servers)):
                    process.require_running()
                if not announced and (announced := ready.exists()):
                    on_ready(
                        {
                            "Prefect": f"{prefect_ui()}/deployments",
                            "MLflow": f"{mlflow_ui()}/#/experiments?workflowType=machine_learning",
                        }
                    )
                threading.Event().wait(0.2)
        except KeyboardInterrupt:
            ready.unlink(missing_ok=True)


def _start_servers(stack: ExitStack, settings: Settings) -> list[tuple[Child, int]]:
    servers = []
    if not prefect_server():
        servers.append(stack.enter_context(own_prefect_server(settings.prefect_port, embedded=False)))
    if not mlflow_server():
        from churngate.tracking.client import artifact_root, connect

        listen(settings.mlflow_port, "--mlflow-port").close()
        # Runs write to the database and the files directly, so nothing logged meanwhile depends on this server.
        arguments = [
            "-m",
            "mlflow",
            "server",
            "--host",
            HOST,
            "--port",
            str(settings.mlflow_port),
            "--workers",
            "1",
        ]
        arguments += [
            "--backend-store-uri",
            connect().tracking_uri,
            "--no-serve-artifacts",
            "--default-artifact-root",
            artifact_root().as_uri(),
        ]
        servers.append(
            (
                stack.enter_context(child("mlflow", arguments, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})),
                settings.mlflow_port,
            )
        )
    for server, port in servers:
        server.wait_until_healthy(port, "/api/health" if server.name == "prefect" else "/health")
    return servers
