"""Store a small whole home as a release makes it. One that is stored is never remade: it stands for users' homes.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python -m tests.compat.make_home COMMIT

A pickle names the files of its code, so use an environment whose path says nothing of you, such as /tmp/churngate-env.

Beside `home/`, the archive has the champions' `table.csv`, a longer `later.csv`, rows to score in `fresh.csv`, and a
folder for each of `MODELS`: its `churngate.toml`, its `history.json`, and each version's scores in `predict-N.csv`.
"""

import io
import json
import os
import re
import shutil
import signal
import sqlite3
import sys
from contextlib import chdir, closing, redirect_stdout
from pathlib import Path

import tomli_w

from tests.compat.archive import pack

FOLDER = Path("/tmp/churngate-fixture")
# The limits are loose so that a retrain on so few rows passes.
COMMON = {
    "data": "../table.csv", "target": "left", "id": "subscriber", "model": "linear", "method": "hold", "pin": False,
    "max_churn": 0.05, "max_brier_loss": 0.05, "max_calibration_error": 0.25,
}  # fmt: skip
TREES = {"model": "trees", "trees": {"max_iter": 12, "learning_rate": 0.3}}
MODELS = {
    "pinned": TREES | {"pin": None, "cron": "0 6 29 2 *"},
    "unpinned": TREES | {"value": "12*monthly_charges", "offer_cost": 250},
    "list": {"pin": None, "top": "20%"},
    "own": {"model": "models.py:pipeline"},
    "adopted-pipeline": {},
    "adopted-lightgbm": {},
}
NUMBERS, TEXTS = ["tenure_months", "monthly_charges", "support_tickets"], ["plan", "contract"]


def cli(*arguments):
    from churngate.cli.main import main

    with redirect_stdout(io.StringIO()) as out:
        code = main([str(argument) for argument in arguments])
    assert code == 0, (arguments, code, out.getvalue())
    return out.getvalue()


def save_pipeline(rows, folder):
    import mlflow.sklearn
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), TEXTS), (StandardScaler(), NUMBERS))
    model = make_pipeline(encoder, LogisticRegression()).fit(rows[NUMBERS + TEXTS], rows["left"])
    mlflow.sklearn.save_model(model, folder, pip_requirements=["scikit-learn"], skops_trusted_types=["numpy.dtype"])


def save_lightgbm(rows, folder):
    import mlflow.lightgbm
    from lightgbm import LGBMClassifier

    features = rows[NUMBERS + TEXTS].astype(dict.fromkeys(TEXTS, "category"))
    model = LGBMClassifier(n_estimators=12, num_leaves=6, learning_rate=0.3, verbose=-1).fit(features, rows["left"])
    mlflow.lightgbm.save_model(model, folder, pip_requirements=["lightgbm"], serialization_format="cloudpickle")


def make_model(name, table):
    """Make a first champion and one that holds it, in the current folder."""
    from tests.support.own import write_models

    settings = {key: value for key, value in (COMMON | MODELS[name]).items() if value is not None}
    Path("churngate.toml").write_text(tomli_w.dumps(settings | {"name": name}))
    if name == "own":
        write_models(Path())
    if name.startswith("adopted"):
        (save_pipeline if name.endswith("pipeline") else save_lightgbm)(table.head(400), "source")
        cli("adopt", "source")
        shutil.rmtree("source")
    else:
        cli("run", "../first.csv")
    verdict = json.loads(cli("run", "--json"))
    assert (verdict["outcome"], verdict["method"]) == ("promoted", "hold"), verdict
    if name == "pinned":
        cli("run", "--model", "linear", "--sign-off")
        cli("approve", 3, "--reason", "A trial of a linear model.")
        cli("rollback", "--reason", "Too many offers changed.")
    Path("history.json").write_text(history := cli("history", "--json"))
    for entry in json.loads(history)["versions"]:
        cli("predict", "../fresh.csv", "--version", entry["version"], "--output", f"predict-{entry['version']}.csv")


def deploy():
    """Have `up` register the deployments, in a Prefect database that holds nothing else."""
    from tests.servers.processes import PATIENCE, service
    from tests.servers.up import wait_until_serving
    from tests.support.needs import free_port

    shutil.rmtree(FOLDER / "home" / "prefect")
    ports = [part for server in ("prefect", "mlflow", "serve") for part in (f"--{server}-port", str(free_port()))]
    with service(
        ["churngate", "up", *ports], {"CHURNGATE_HOME": str(FOLDER / "home")}, FOLDER / "pinned", FOLDER / "up.log"
    ) as up:
        wait_until_serving(up)
        up.process.send_signal(signal.SIGINT)
        up.process.wait(PATIENCE)
    # Prefect's own catalogue of blocks is most of the database, and each start of its server writes it again.
    with closing(sqlite3.connect(FOLDER / "home/prefect/prefect.db")) as database:
        database.executescript("DELETE FROM block_schema_reference; DELETE FROM block_schema; DELETE FROM block_type")


def is_kept(file):
    """Leave out scratch files, and what is large and never read back."""
    left_out = r"^home/(prefect|logs|running|locks|reports)/|^home/(mlflow\.db|up\.|secret)|__pycache__|^first\.csv"
    return file.is_file() and not re.search(rf"{left_out}|\.(png|html|lock|log)$", file.relative_to(FOLDER).as_posix())


def main(commit):
    from churngate.config.environment import prepare_environment

    archive = Path(__file__).resolve().with_name(f"release-{commit}") / "projects.tar.xz"
    if archive.exists():
        sys.exit(f"{archive} exists, and a release's fixture is never remade")
    FOLDER.mkdir()
    for variable in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        os.environ.pop(variable, None)
    os.environ |= {
        "CHURNGATE_HOME": str(FOLDER / "home"),
        "PREFECT_HOME": str(FOLDER / "home" / "prefect"),
        "PREFECT_UI_URL": "http://127.0.0.1:4200",
        "LOGNAME": "analyst",
    }
    prepare_environment()
    from churngate.config.secret import login_of
    from churngate.servers.embedded import own_prefect_server
    from churngate.subscribers import subscribers

    table = subscribers(4300)[0]
    table.loc[4000:4004, ["plan", "usage_hours"]] = ["never seen", float("nan")]
    for name, rows in {
        "first": table[:500],
        "table": table[:3000],
        "later": table[:4000],
        "fresh": table[4000:],
    }.items():
        rows.to_csv(FOLDER / f"{name}.csv", index=False)
    with own_prefect_server(embedded=True) as (server, port):
        server.wait_until_healthy(port, "/api/health")
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
        os.environ["PREFECT_API_AUTH_STRING"] = login_of(FOLDER / "home")
        for name in MODELS:
            (FOLDER / name).mkdir()
            with chdir(FOLDER / name):
                make_model(name, table)
    del os.environ["PREFECT_API_URL"]
    deploy()
    archive.parent.mkdir()
    pack(FOLDER, filter(is_kept, FOLDER.rglob("*")), archive)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(*sys.argv[1:])
