"""`churngate up` as a process, in a project folder of its own."""

from contextlib import contextmanager

import tomli_w

from churngate.config.secret import secret_file
from tests.servers.prefect_api import HomeLogin, PrefectApi
from tests.servers.processes import PATIENCE, command_lines, service
from tests.support.browser import browser_page
from tests.support.needs import free_port
from tests.support.project import Project


class Site:
    """A folder with a `churngate.toml` and a home."""

    def __init__(self, folder, **settings):
        self.folder, self.name, self.home = folder, settings["name"], folder / ".churngate"
        self.ports = {"prefect_port": free_port(), "mlflow_port": free_port(), "serve_port": free_port()}
        self.prefect_ui, self.mlflow_ui, self.models = (f"http://127.0.0.1:{port}" for port in self.ports.values())
        self.login = HomeLogin(self.home)
        self.prefect = PrefectApi(f"{self.prefect_ui}/api", self.login)
        self.configure(**settings)

    @property
    def secret(self):
        return secret_file(self.home).read_text()

    @property
    def prefect_variables(self):
        """What a user's own script is given to reach the Prefect server."""
        return {"PREFECT_API_URL": self.prefect.url, "PREFECT_API_AUTH_STRING": f"churngate:{self.secret}"}

    @contextmanager
    def page(self, **options):
        """Yield a browser's page that is logged in to both UIs. `options` go to `browser_page`."""
        with browser_page(**options) as page:
            page.goto(f"{self.prefect_ui}/api/health?token={self.secret}")
            yield page

    def configure(self, **settings):
        (self.folder / "churngate.toml").write_text(tomli_w.dumps(settings | self.ports))

    def project(self, monkeypatch, capsys):
        """Return the command line, in this process, as a user in that folder has it."""
        monkeypatch.chdir(self.folder)
        # Each command sets it, and this has it put back.
        monkeypatch.setenv("PREFECT_HOME", str(self.home / "prefect"))
        return Project(self.name, self.folder, capsys)

    @contextmanager
    def up(self, *flags):
        """Serve, behind a proxy through which nothing can be reached."""
        log = self.folder / "up.log"
        log.unlink(missing_ok=True)
        with service(["churngate", "up", *flags], dead_proxy(), self.folder, log) as up:
            wait_until_serving(up)
            yield up


def dead_proxy():
    """Return an environment whose proxy is a closed port, with no host exempt from it."""
    address = f"http://127.0.0.1:{free_port()}"
    return {"HTTP_PROXY": address, "http_proxy": address, "NO_PROXY": "", "no_proxy": ""}


def wait_until_serving(up):
    up.wait_for(lambda: "Ctrl-C stops it" in up.output, "`up` to be ready")


def assert_stops_cleanly(up, signal):
    family = up.family
    up.process.send_signal(signal)
    assert up.process.wait(PATIENCE) == 0, up.output
    assert command_lines(family) == []
    assert up.output.endswith("stopped\n")
    assert "Traceback" not in up.output
