"""churngate's own MLflow server: `python -m churngate.servers.mlflow_server FD`.

It is there for MLflow's UI. Runs use the database and files directly, so models load without it.
"""

import os
import socket
import sys
from pathlib import Path

import uvicorn

from churngate.config.environment import home
from churngate.config.secret import secret_of
from churngate.servers.login import Login
from churngate.tracking.client import artifact_root, connect

# MLflow's UI has a view for tracing language models and one for training, and starts in the first unless told.
_TRAINING_VIEW = """<script>localStorage["mlflow.workflowType_v1"] = '"machine_learning"'</script>"""


def main(fd: int) -> None:
    """Serve on an inherited socket. `mlflow server` runs the same application, but cannot put a login before it."""
    from mlflow.server import app as pages
    from mlflow.server import constants
    from mlflow.server.fastapi_app import app
    from mlflow.server.handlers import initialize_backend_stores

    store, files = connect().tracking_uri, artifact_root().as_uri()
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = files
    initialize_backend_stores(store, store, files)
    index = Path(pages.static_folder or "", "index.html").read_text(encoding="utf-8")
    pages.view_functions["serve"] = lambda: index.replace("</head>", f"{_TRAINING_VIEW}</head>", 1)
    guarded = Login(app, secret_of(home()), "/health")
    # At this level requests are not logged. The address of a login holds the secret.
    config = uvicorn.Config(guarded, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([socket.socket(fileno=fd)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
