"""The compose file's services, run without Docker: its own commands, environments and health checks.

Only addresses and paths are changed, to free loopback ports and to folders.
"""

import json
import re
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers.prefect_api import PrefectApi
from tests.servers.processes import PATIENCE, is_open, service, with_scripts
from tests.support.needs import free_port, program
from tests.support.postgres import postgres

DOCKER = Path(__file__).parents[2] / "docker"
NEEDED = ("POSTGRES_PASSWORD", "MLFLOW_PASSWORD", "MLFLOW_SECRET_KEY", "PREFECT_PASSWORD")
SECRETS = (*NEEDED, "CHURNGATE_SERVE_TOKEN")
_PORTS = {"mlflow": "5000", "prefect": "4200", "model": "8000"}


def config(values, *flags):
    """Run `docker-compose config` on the example's variables, with these filled in."""
    command = [program("docker-compose"), "--file", DOCKER / "compose.yaml", "--env-file", DOCKER / "example.env"]
    return subprocess.run(
        [*command, *flags, "config", "--format", "json"], env=values, capture_output=True, text=True, timeout=PATIENCE
    )


def filled(folder, name):
    return {key: secrets.token_hex(12) for key in SECRETS} | {"CHURNGATE_FOLDER": str(folder), "CHURNGATE_NAME": name}


class Stack:
    def __init__(self, root, name, database, exits):
        self.root, self.name, self.database, self.exits = root, name, database, exits
        self.folder = root / "project"
        self.folder.mkdir()
        self.values = filled(self.folder, name) | {"POSTGRES_PASSWORD": database.password}
        self.ports = {name: str(free_port()) for name in _PORTS}
        self.urls = {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}
        self.prefect = PrefectApi(f"{self.urls['prefect']}/api", ("admin", self.values["PREFECT_PASSWORD"]))
        self.running = {}
        self.configure()

    def configure(self, **values):
        """Read the compose file with some variables changed, for the services that are started from now on."""
        self.services = json.loads(config(self.values | values).stdout)["services"]

    def native(self, name, text):
        for server, port in _PORTS.items():
            text = re.sub(rf"\b({server}:|http://127\.0\.0\.1:){port}\b", self._address(server), text)
            text = self.ports[server] if text == port else text
        text = text.replace("/etc/churngate", str(DOCKER))
        text = re.sub("^/state", str(self.root / name), text)
        return "127.0.0.1" if text in ("0.0.0.0", "postgres") else text

    def _address(self, server):
        return lambda match: self.urls[server] if "//" in match[0] else f"127.0.0.1:{self.ports[server]}"

    def environment(self, name):
        given = {key: self.native(name, value) for key, value in self.services[name]["environment"].items()}
        return given | {"PGPORT": str(self.database.port), "HOME": str(self.root / f"user-{name}")}

    def start(self, name):
        command = [self.native(name, word) for word in self.services[name]["command"]]
        (self.root / name).mkdir(exist_ok=True)
        started = service(command, self.environment(name), self.folder, self.root / f"{name}.log")
        self.running[name] = self.exits.enter_context(started)

    def is_healthy(self, name):
        check = [self.native(name, word) for word in self.services[name]["healthcheck"]["test"][1:]]
        done = subprocess.run(check, env=with_scripts(self.environment(name)), capture_output=True, timeout=PATIENCE)
        return done.returncode == 0

    def up(self, *names):
        for name in names:
            self.start(name)
        for name in names:
            self.wait_until_healthy(name)

    def wait_until_healthy(self, name):
        # Each health check starts a Python process, so it is not tried until the port is open.
        def is_ready():
            return (name not in self.ports or is_open(int(self.ports[name]))) and self.is_healthy(name)

        self.running[name].wait_for(is_ready, f"{name} to be healthy")


@contextmanager
def stack(root, name):
    """Yield the stack with its databases made and no service started."""
    with postgres() as database, ExitStack() as exits:
        with database.connect() as connection:
            for statement in (DOCKER / "databases.sql").read_text().splitlines():
                connection.execute(statement)
        yield Stack(root, name, database, exits)
