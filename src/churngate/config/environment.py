"""Where state lives, which servers are in use, and what the libraries must be told before they are imported."""

import errno
import fcntl
import gc
import json
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from churngate.config.profiles import apply_named_profile
from churngate.config.secret import USER, secret_of
from churngate.errors import SettingsError

# Carries each model's settings from `churngate up` to the runs of its deployments.
PROJECT_VARIABLE = "CHURNGATE_PROJECT"
# On every flow run, so that automations can tell them from the other runs of a shared server.
PREFECT_TAG = "churngate"

_DEFAULTS = {
    "DO_NOT_TRACK": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow would otherwise log the current folder's uv.lock, with its index URLs, in every model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
    # The tasks retry too, and MLflow's own default would wait four minutes on each of their tries.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    # Arrow's allocator would set 1 GiB of addresses aside at once, and nothing would start under `ulimit -v` of 2 GB.
    "MIMALLOC_ARENA_RESERVE": "128MiB",
}
_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "MLFLOW_LOGGING_LEVEL": "CRITICAL"}


def prepare_environment(*, verbose: bool = False) -> None:
    """Turn off telemetry and noise, unless the user has set them, and take passwords out of the server URLs."""
    apply_named_profile()
    _keep_loopback_off_proxies()
    for name, value in (_DEFAULTS if verbose else _DEFAULTS | _QUIET).items():
        os.environ.setdefault(name, value)
    if login := _take_login("MLFLOW_TRACKING_URI"):
        os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"] = login
    elif (server := mlflow_server()) and server.rstrip("/") == running_servers().get("mlflow"):
        os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"] = USER, secret_of(home())
    if login := _take_login("PREFECT_API_URL"):
        os.environ["PREFECT_API_AUTH_STRING"] = ":".join(login)


def collect_seldom() -> None:
    """Put off garbage collection: the libraries load millions of lasting objects, and it is a fifth of the wait."""
    gc.set_threshold(200_000, 20, 100)


def home(*, create: bool = False) -> Path:
    """Return the folder that holds all local state."""
    path = Path(os.environ.get("CHURNGATE_HOME") or ".churngate").expanduser().resolve()
    if create:
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not any(path.iterdir()):
                (path / ".gitignore").write_text("*\n")
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            raise SettingsError(
                f"cannot use {path} for state: {error.strerror}", "set CHURNGATE_HOME to a folder of your own"
            ) from None
    return path


def mlflow_server() -> str | None:
    """Return the user's MLflow tracking URI, if one is set."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def prefect_server() -> str | None:
    """Return the user's Prefect API URL, if one is set."""
    return os.environ.get("PREFECT_API_URL") or None


def up_addresses() -> dict[str, str]:
    """Return the addresses at which `churngate up` last served this home."""
    file = home() / "up.json"
    return json.loads(file.read_text()) if file.exists() else {}


def running_servers() -> dict[str, str]:
    """Return the addresses of the servers that `churngate up` is running on this home right now."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), (home() / "up.lock").open() as lock:
        try:
            # `up` holds this lock exclusively. Probing with a shared one, two runs cannot mistake each other for `up`.
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return up_addresses()
    return {}


def mlflow_ui(port: int) -> str:
    """Return where a browser finds the MLflow UI, now or once `churngate up` serves it on `port`."""
    server = mlflow_server() or ""
    own = server if server.startswith("http") else up_addresses().get("mlflow", f"http://127.0.0.1:{port}")
    return (os.environ.get("CHURNGATE_MLFLOW_UI_URL") or own).rstrip("/")


def prefect_ui(port: int) -> str:
    """Return where a browser finds the Prefect UI, now or once `churngate up` serves it on `port`."""
    if prefect_server():
        from prefect.settings import Settings

        # Prefect Cloud's UI has another host and other paths than its API.
        return str(Settings().ui_url).rstrip("/").removesuffix("/api")
    own = up_addresses().get("prefect", f"http://127.0.0.1:{port}")
    return (os.environ.get("PREFECT_UI_URL") or own).rstrip("/")


def _keep_loopback_off_proxies() -> None:
    """Add this machine to NO_PROXY, since the libraries' clients would ask a proxy even for our own servers."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if exempt != "*" and any(name.lower().endswith("_proxy") for name in os.environ):
        hosts = dict.fromkeys([*filter(None, exempt.split(",")), "127.0.0.1", "localhost"])
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts)))


def _take_login(variable: str) -> tuple[str, str] | None:
    """Remove the login from a web address, which the libraries repeat in their errors."""
    url = urlsplit(os.environ.get(variable, ""))
    if not url.scheme.startswith("http") or url.password is None:
        return None
    os.environ[variable] = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    return unquote(url.username or ""), unquote(url.password)
