"""Freeze what release 0.1.0 stores and offers. Its fixture is never remade: it stands for homes that users have.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python -m tests.compat.make_release

`surface.json` lists the commands, settings, signatures and names. `projects.tar.xz` holds:

    home/           the registry and runs of four models, without the pictures, most reports and Prefect's database
    subscribers/    churngate.toml and a suite. Version 1 is adopted, 2 approved, 3 and 4 `hold` it, and 5 is a forest
                    that was approved and rolled back
    no-id/          a model trained with --missing and no id
    by-time/        a model trained with --time
    thousands/      a model trained with --thousands .
    pickles/        both public estimators, each with its input and output

Each model's folder has the champion's table (`table.csv`) and flags (`flags.json`), a longer table (`later.csv`), rows
to score (`fresh.csv`), and what the release printed and predicted.

churngate is imported inside the functions, because pytest imports this file with today's code.
"""

# The imports name the release's modules, and ruff takes those that have moved since for another package's.
# ruff: noqa: I001

import inspect
import io
import json
import os
import pickle
import re
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tests.compat.archive import DATABASE, RELEASE, pack
from tests.compat.surface import flags_in, keys_in, leaves, names_in_run, parameters_of, settings_model

COMMIT = "224fc59"
EXIT_CODES = {"done": 0, "failure": 1, "bad settings": 2, "bad table": 3, "champion kept": 4, "breach": 5}
FLOWS = ["retrain.retrain", *(f"operations.{name}" for name in ("score", "monitor", "approve", "rollback", "adopt"))]
# The limits on quality are loose so that a retrain on so few rows passes, however it is trained.
LOOSE = ["--max-brier-loss", "0.05", "--max-calibration-error", "0.25"]
SETTINGS = """
max_churn = 0.04
method = "hold"
value = "12*monthly_charges"
offer_cost = 250
segment = ["region"]
max_brier_loss = 0.05
max_calibration_error = 0.25
max_negative_flips = 0.2
max_ece = 0.3
min_auc = 0.55
max_error = 0.6
cron = "0 6 * * 1"

[trees]
max_iter = 12
max_leaf_nodes = 6
learning_rate = 0.3

[forest]
n_estimators = 4
max_depth = 4
"""


def cli(*arguments, expect="done"):
    from churngate.cli.main import main

    with redirect_stdout(io.StringIO()) as out:
        code = main([str(argument) for argument in arguments])
    assert code == EXIT_CODES[expect], (arguments, code, out.getvalue())
    return out.getvalue()


def write_json(file, value):
    Path(file).write_text(json.dumps(value, indent=1) + "\n")


def make_subscribers(table, client):
    """Make a registry with every kind of move, and return the names in the JSON and the runs made on the way."""
    import mlflow.sklearn
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def run(rows, *flags, expect="done"):
        table.head(rows).to_csv("earlier.csv", index=False)
        return json.loads(cli("run", "earlier.csv", *flags, "--json", expect=expect))

    numbers, categories = ["tenure_months", "monthly_charges", "support_tickets"], ["plan", "contract"]
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), categories), (StandardScaler(), numbers))
    legacy = make_pipeline(encoder, LogisticRegression()).fit(table[numbers + categories][:600], table["left"][:600])
    mlflow.sklearn.save_model(legacy, "legacy", pip_requirements=["scikit-learn"], skops_trusted_types=["numpy.dtype"])

    table.head(2000).to_csv("earlier.csv", index=False)
    cli("init", "earlier.csv", "--target", "left", "--id", "subscriber", "--name", "subscribers")
    toml = Path("churngate.toml")
    toml.write_text(toml.read_text().replace("earlier.csv", "table.csv") + SETTINGS)
    cli("adopt", "legacy", "--threshold", 0.5, "--reason", "It is in production.")
    run(2000, "--model", "linear", "--method", "standalone", "--max-churn", 0.001, expect="champion kept")
    cli("approve", 2, "--reason", "Offers now follow the money.", "--by", "the release board")
    run(3000)
    verdict = json.loads(cli("run", "--json"))
    run(4000, "--model", "forest", "--method", "baseline", expect="champion kept")
    cli("approve", 5, "--reason", "A trial of the forest.")
    cli("rollback", "--reason", "Too many offers changed.")
    health = json.loads(cli("monitor", "later.csv", "--json"))

    links = json.loads(
        Path(client.download_artifacts(verdict["run_id"], "model/data/churngate/model.json")).read_text()
    )
    assert [link["version"] for link in links["links"]] == [None, 3, 2]
    assert all(link["band"] for link in links["links"][:2])
    retrain = client.get_run(verdict["run_id"])
    monitor = client.search_runs([retrain.info.experiment_id], "attributes.run_name = 'monitor'")[0]
    history = json.loads(cli("history", "--json"))
    return verdict, {
        "json": {"run": keys_in(verdict), "history": keys_in(history), "monitor": keys_in(health)},
        "checks": [check["name"] for check in verdict["checks"]],
        "mlflow": {
            "retrain": names_in_run(retrain),
            "monitor": names_in_run(monitor),
            "version tags": sorted(client.get_model_version("subscribers", "4").tags),
            "aliases": sorted(client.get_registered_model("subscribers").aliases),
        },
    }


def make_projects(folder):
    """Train every model, and store what the release says of each."""
    import mlflow.pyfunc

    from churngate.core.subscribers import subscribers
    from churngate.tracking.client import connect

    table = subscribers(6200)[0]
    table.loc[6000:6004, ["plan", "usage_hours"]] = ["never seen", np.nan]
    unknown = table.drop(columns="subscriber").astype({"usage_hours": object})
    unknown.loc[::7, "usage_hours"] = unknown.loc[::11, "contract"] = "not asked"
    dated = table.assign(joined=pd.date_range("2009-01-01", periods=len(table)).strftime("%d/%m/%Y"))
    # Only whole numbers, so that 1.234 could be read as a fraction without any error.
    yearly = table[["subscriber", "contract", "tenure_months", "support_tickets", "left"]].assign(
        minutes=(table["usage_hours"].fillna(10) * 60).round().astype(int)
    )
    dotted = yearly.assign(minutes=yearly["minutes"].map(lambda number: f"{number:,}".replace(",", ".")))
    common = ["--target", "left", *LOOSE]
    with_id = [*common, "--id", "subscriber", "--model", "linear"]
    projects = {
        # The table as a file has it, the table as a request has it, the flags to train, and the flags to read.
        "subscribers": (table, table, [], []),
        "no-id": (
            unknown,
            unknown,
            [*common, "--missing", "not asked", "--model", "network", "--threshold", "0.4"],
            [],
        ),
        "by-time": (dated, dated, [*with_id, "--time", "joined"], []),
        "thousands": (dotted, yearly, [*with_id, "--thousands", "."], ["--thousands", "."]),
    }
    client, names = connect(), {}
    for name, (written, request, training, reading) in projects.items():
        (folder / name).mkdir()
        with chdir(folder / name):
            written.head(4000 if name == "subscribers" else 2000).to_csv("table.csv", index=False)
            if name in ("subscribers", "by-time"):
                written.head(6000 if name == "subscribers" else 3000).to_csv("later.csv", index=False)
            written.tail(200).to_csv("fresh.csv", index=False)
            request.tail(200).to_csv("request.csv", index=False)
            write_json("flags.json", {"run": training, "predict": reading})
            if name == "subscribers":
                verdict, names = make_subscribers(table, client)
            else:
                verdict = json.loads(cli("run", "table.csv", "--name", name, *training, "--json"))
            write_json("verdict.json", verdict)
            write_json("history.json", json.loads(cli("history", "--name", name, "--json")))
            for version in client.search_model_versions(f"name = '{name}'"):
                output = f"predict-{version.version}.csv"
                cli("predict", "fresh.csv", "--name", name, "--version", version.version, "--output", output, *reading)
                served = mlflow.pyfunc.load_model(version.source).predict(pd.read_csv("request.csv"))
                served = served if isinstance(served, pd.DataFrame) else pd.DataFrame({"label": served})
                served.to_csv(f"pyfunc-{version.version}.csv", index=False)
    return names


def make_pickles(folder):
    """Pickle each estimator after it has predicted, as a user's would be, so that it holds whatever it caches."""
    from sklearn.datasets import make_classification
    from sklearn.linear_model import LogisticRegression

    from churngate import Calibrator, ChurnConstrainedClassifier

    X, y = make_classification(3000, n_features=5, n_informative=3, flip_y=0.1, random_state=0)
    y = np.where(y, "yes", "no")
    champion = LogisticRegression().fit(X[:40], y[:40])
    scores, margins = champion.predict_proba(X)[:, 1], 40 * champion.decision_function(X)
    classifier = ChurnConstrainedClassifier(champion=champion, max_churn=0.03, threshold=0.4).fit(X, y)
    assert classifier.multiplier_
    cases = {
        "classifier": (classifier, X),
        "calibrator-of-margins": (Calibrator(prior=0.2).fit(margins, y), margins),
    }
    for method in ("none", "logistic", "beta", "spline", "isotonic", "bayes"):
        cases[f"calibrator-{method}"] = (Calibrator(method=method).fit(scores, y), scores)
    folder.mkdir()
    for name, (estimator, rows) in cases.items():
        expected = {
            "X": rows[:50].tolist(),
            "predict_proba": estimator.predict_proba(rows[:50]).tolist(),
            "predict": estimator.predict(rows[:50]).tolist(),
            "attributes": sorted(vars(estimator)),
        }
        write_json(folder / f"{name}.json", expected)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))


def describe_interface():
    import churngate
    from churngate.cli.parser import build_parser, choices_of

    callables = {name: getattr(churngate, name) for name in churngate.__all__}
    callables |= {
        f"{name}.{method}": function
        for name, owner in callables.items()
        if inspect.isclass(owner)
        for method, function in vars(owner).items()
        if inspect.isfunction(function) and not method.startswith(("_", "set_"))
    }
    flows = {}
    for path in FLOWS:
        module, name = f"churngate.flows.{path}".rsplit(".", 1)
        flow = getattr(import_module(module), name)
        flows[f"{module}.{name}"] = {"name": flow.name, "parameters": parameters_of(flow.fn)}
    fields = settings_model().model_fields
    return {
        "commands": {"": flags_in(cli("--help"))} | {name: flags_in(cli(name, "--help")) for name in build_parser()[1]},
        "exit codes": EXIT_CODES,
        "defaults": dict(leaves(settings_model()().model_dump(mode="json"))),
        "choices": {key: found for key, field in fields.items() if (found := choices_of(field.annotation))},
        "__all__": churngate.__all__,
        "signatures": {name: parameters_of(function) for name, function in callables.items()},
        "flows": flows,
    }


def is_kept(name):
    """Leave out scratch files, and what is large and never read back. One report stays, for `unchanged` to name."""
    left_out = r"home/(prefect|logs|running|locks|reports)/|home/mlflow\.db|/legacy/|/earlier\.csv|__pycache__"
    return name == "home/reports/subscribers-v4.html" or not (
        re.search(left_out, name) or name.endswith((".png", ".html", ".lock"))
    )


def main():
    import churngate
    from churngate.config.environment import prepare_environment

    if RELEASE.exists():
        sys.exit(f"{RELEASE.name} exists, and a release's fixture is never remade")
    git = ["git", "-C", Path(churngate.__file__).parent, "describe", "--always", "--dirty", "--exclude=*"]
    if (found := subprocess.check_output(git, text=True).strip()) != COMMIT:
        sys.exit(f"churngate is imported from commit {found}; put the src folder of {COMMIT} on PYTHONPATH")

    with TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for variable in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            os.environ.pop(variable, None)
        os.environ |= {
            "CHURNGATE_HOME": str((folder / DATABASE).parent),
            "PREFECT_HOME": str(folder / "home" / "prefect"),
            "PREFECT_UI_URL": "http://127.0.0.1:4200",
            "LOGNAME": "analyst",
        }
        prepare_environment()
        from churngate.servers.embedded import own_prefect_server

        with own_prefect_server(embedded=True) as (server, port):
            server.wait_until_healthy(port, "/api/health")
            os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
            names = make_projects(folder)
        make_pickles(folder / "pickles")
        surface = describe_interface() | names
        files = [file for file in folder.rglob("*") if file.is_file() and is_kept(file.relative_to(folder).as_posix())]
        RELEASE.mkdir()
        pack(folder, files, RELEASE / "projects.tar.xz")
        write_json(RELEASE / "surface.json", surface)


if __name__ == "__main__":
    main()
