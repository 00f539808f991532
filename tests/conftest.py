"""Real Prefect and MLflow for every test that wants them: one server and one home, and a model name for each test."""

import itertools
import os
import tempfile
from collections import Counter
from pathlib import Path

import certifi
import pytest

from churngate.config.environment import collect_seldom, prepare_environment
from churngate.config.secret import login_of

# Before any library is imported, and whatever servers the developer's own shell points to.
for variable in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "CHURNGATE_HOME"):
    os.environ.pop(variable, None)
_prefect_home = tempfile.TemporaryDirectory(prefix="prefect-")
os.environ["PREFECT_HOME"] = _prefect_home.name
os.environ["PREFECT_SERVER_ALLOW_EPHEMERAL_MODE"] = "false"
# Each of Prefect's many clients loads every known certificate, which takes a tenth of a flow run. The tests use no TLS.
_certificate = Path(_prefect_home.name, "certificate.pem")
_certificate.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----")[:2]))
os.environ["PREFECT_API_SSL_CERT_FILE"] = str(_certificate)
# Threads that wait for each other crawl while other tests hold the cores. LightGBM's classifier counts cores by loky.
for variable in ("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
    os.environ.setdefault(variable, "1")
prepare_environment()
collect_seldom()

_numbers = itertools.count(1)
_PASSED = "churngate/passed"


def pytest_addoption(parser):
    parser.addoption("--rest", action="store_true", help="Leave out the tests that passed in the last run.")


def pytest_terminal_summary(terminalreporter, config):
    config.cache.set(_PASSED, [report.nodeid for report in terminalreporter.stats.get("passed", [])])


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Start the longest files first, so that the workers end together. Each file runs whole on one worker."""
    if config.getoption("rest"):
        passed = set(config.cache.get(_PASSED, []))
        items[:] = [item for item in items if item.nodeid not in passed]
    seconds = Counter()
    for item in items:
        if item.get_closest_marker("slow") or item.get_closest_marker("exhaustive"):
            seconds[item.path] += 30 if item.path.parent.name == "servers" else 10
        else:
            seconds[item.path] += 3 if "project" in item.fixturenames else 0.1
    items.sort(key=lambda item: (-seconds[item.path], item.path))


@pytest.fixture(scope="session")
def home_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def shared_home(home_folder):
    """The home, and the address of its Prefect server."""
    from churngate.servers.embedded import own_prefect_server

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHURNGATE_HOME", str(home_folder))
        with own_prefect_server(embedded=True) as (server, port):
            patch.undo()
            server.wait_until_healthy(port, "/api/health")
            yield home_folder, f"http://127.0.0.1:{port}/api"


@pytest.fixture
def project_without_prefect(home_folder, tmp_path, monkeypatch, capsys):
    """An empty folder in which to run commands that start no flow, in this process, under a name of its own."""
    from tests.support.project import Project

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHURNGATE_HOME", str(home_folder))
    # A command sets it, and this has it put back.
    monkeypatch.setenv("PREFECT_HOME", os.environ["PREFECT_HOME"])
    return Project(f"model-{next(_numbers)}", tmp_path, capsys)


@pytest.fixture
def project(shared_home, project_without_prefect, monkeypatch):
    """The same with a Prefect server, for any command."""
    monkeypatch.setenv("PREFECT_API_URL", shared_home[1])
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", login_of(shared_home[0]))
    return project_without_prefect
