"""As a new user has it: a fresh clone, a wheel, a git URL, and a model with no churngate beside it."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest

from tests.servers.prefect_api import HomeLogin, PrefectApi
from tests.servers.processes import service, with_scripts
from tests.servers.truths import easy_promotion, promote_hold_model
from tests.servers.up import assert_stops_cleanly, wait_until_serving
from tests.support.manual import ROOT, blocks
from tests.support.needs import free_port, library, program, shared
from tests.support.own import OWN, write_models
from tests.support.project import table

# Compiling whole environments ahead takes longer than these few commands save.
VARIABLES = {
    "UV_COMPILE_BYTECODE": "false",
    "PYTHONDONTWRITEBYTECODE": "",
    "UV_NO_SYNC": "false",
    "UV_PYTHON": os.path.realpath(sys.executable),
}
PINNED = ("--constraints", ROOT / "constraints.txt")


def run(*command, cwd, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CHURNGATE_", "PREFECT_", "VIRTUAL_ENV"))}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | VARIABLES | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin" / "python"
        self.path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        run(program("uv"), "venv", folder, cwd=folder.parent)

    def install(self, *arguments):
        run(program("uv"), "pip", "install", "--python", self.python, *arguments, cwd=self.folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's files, with nothing beside it."""
    folder = tmp_path_factory.mktemp("alone") / "churngate"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    for file in (file for file in listed if file and os.path.lexists(ROOT / file)):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, folder / file, follow_symlinks=False)
    commit = "git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm all"
    run("sh", "-c", f"git init -q && git add -A && {commit}", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def installed(clone, tmp_path_factory):
    """An environment with the wheel, which `uv build` makes from the sdist, and no extra."""
    folder = tmp_path_factory.mktemp("installed")
    run(program("uv"), "build", "--out-dir", folder, cwd=clone)
    environment = Environment(folder / "venv")
    environment.install(*PINNED, *folder.glob("*.whl"))
    return environment


def assert_tells_the_story(output, name="demo"):
    outcomes = [line.split()[3].rstrip(";") for line in output.splitlines() if line.startswith(f"{name}: version")]
    assert outcomes == ["promoted", "rejected", "promoted"], output


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_tutorials_commands_promote_twice_on_telco(project):
    """Its steps up to `churngate up`, with churngate in this process, which saves starting it five times."""
    shutil.copy(shared("telco/Telco-Customer-Churn.csv"), project.folder)
    *steps, _up, _serve, _ask = blocks("docs/tutorial.md", "sh")
    printed = ""
    for line in "".join(steps).splitlines():
        if line.startswith("churngate "):
            result = project.cli(*shlex.split(line, comments=True)[1:])
            assert result.code == 0, result.out + result.err
            printed += result.out
        else:
            run("sh", "-ec", line, cwd=project.folder)
    assert "telco: version 2 promoted (was 1)" in printed
    assert list(pd.read_csv("scores.csv")) == ["customerID", "probability", "decision", "held", "previous"]
    calls, flips = (pd.read_csv(name, index_col="customerID") for name in ("calls.csv", "flips.csv"))
    assert (calls["decision"].sum(), flips["new_decision"].sum(), flips["old_decision"].sum()) == (500, 50, 50)
    assert flips["new_rank"].equals(calls["rank"][flips.index])


@pytest.mark.exhaustive
@pytest.mark.parametrize("source", ["checkout", "wheel"])
def test_the_tutorial_gets_from_telco_to_a_schedule_and_a_served_champion(source, request, tmp_path):
    path = request.getfixturevalue("installed").path if source == "wheel" else with_scripts({})["PATH"]
    shutil.copy(shared("telco/Telco-Customer-Churn.csv"), tmp_path)
    ports = {name: free_port() for name in ("prefect", "mlflow", "serve", "model")}
    *steps, up, serve, ask = (b.replace("8000", str(ports["model"])) for b in blocks("docs/tutorial.md", "sh"))
    printed = "".join(run("sh", "-ec", step, cwd=tmp_path, PATH=path) for step in steps)
    assert "telco: version 2 promoted (was 1)" in printed

    with ExitStack() as stack:

        def terminal(name, script):
            started = service(["sh", "-ec", script], VARIABLES | {"PATH": path}, tmp_path, tmp_path / f"{name}.log")
            return stack.enter_context(started)

        flags = " ".join(f"--{name}-port {ports[name]}" for name in ("prefect", "mlflow", "serve"))
        up = terminal("up", f"exec {up.strip()} {flags}")
        server = terminal("serve", serve)
        wait_until_serving(up)
        prefect = PrefectApi(f"http://127.0.0.1:{ports['prefect']}/api", HomeLogin(tmp_path / ".churngate"))
        (schedule,) = prefect.deployment("retrain", "telco")["schedules"]
        assert (schedule["active"], schedule["schedule"]["cron"]) == (True, "0 6 * * 1")
        assert prefect.ended(prefect.start("retrain", "telco"))["name"] == "Unchanged"

        server.wait_for(lambda: "serving version 2" in server.output, "the model server")
        assert httpx.get(f"http://127.0.0.1:{ports['model']}/ping").status_code == 200
        served = pd.DataFrame(json.loads(run("sh", "-ec", ask, cwd=tmp_path))["predictions"])
        scored = pd.read_csv(tmp_path / "scores.csv").head(3)
        pd.testing.assert_frame_equal(served, scored[["probability", "decision", "held"]])
        assert_stops_cleanly(up, signal.SIGINT)


@pytest.mark.exhaustive
def test_the_wheel_runs_the_demo_twice_from_another_folder(installed, tmp_path):
    for name in ("demo", "demo-2"):
        assert_tells_the_story(run("churngate", "demo", cwd=tmp_path, PATH=installed.path), name)


@pytest.mark.exhaustive
def test_so_does_an_install_from_a_git_url(installed, clone, tmp_path):
    installed.install(*PINNED, "--reinstall-package", "churngate", f"git+{clone.as_uri()}")
    assert "vcs_info" in next(installed.folder.rglob("churngate-*.dist-info/direct_url.json")).read_text()
    assert_tells_the_story(run("churngate", "demo", cwd=tmp_path, PATH=installed.path))


def readme_commands():
    return [line.partition("#")[0].strip() for line in blocks("README.md", "sh")[0].splitlines()]


def test_ci_runs_the_readmes_test_command():
    _, tests = readme_commands()
    assert f"\n{tests}\n" in (ROOT / ".ci" / "run").read_text()


@pytest.mark.exhaustive
def test_the_readmes_demo_sets_itself_up_in_a_fresh_clone(clone, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "python", cwd=tmp_path)
    path = f"{tmp_path / 'python' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    assert_tells_the_story(run("sh", "-ec", readme_commands()[0], cwd=clone, PATH=path))
    assert run("git", "status", "--porcelain", cwd=clone) == ""


@pytest.mark.exhaustive
def test_the_model_scores_with_only_its_logged_requirements(project, tmp_path):
    easy_promotion(project)
    promote_hold_model(project)
    rows = table(30_000).tail(3_000).replace({"region": {"north": "antarctica"}})
    expected = project.predict(rows)
    logged = Path(project.registry.client.download_artifacts(project.registry.champion().run_id, "model", tmp_path))
    environment = Environment(tmp_path / "venv")
    environment.install("--requirements", logged / "requirements.txt")
    script = f"""
import importlib.util, mlflow, pandas
assert not any(map(importlib.util.find_spec, ["churngate", "prefect", "great_expectations", "sklearn"]))
mlflow.pyfunc.load_model({str(logged)!r}).predict(pandas.read_csv("rows.csv")).to_parquet("served")
"""
    run(environment.python, "-Ic", script, cwd=project.folder)
    np.testing.assert_array_equal(pd.read_parquet("served"), expected[["probability", "decision", "held"]])

    port, variables = free_port(), VARIABLES | {"PATH": environment.path}
    command = f"exec mlflow models serve --model-uri {logged} --env-manager local --port {port}"
    with service(["sh", "-ec", command], variables, tmp_path, tmp_path / "serve.log") as server:
        server.wait_for(lambda: "Uvicorn running" in server.output, "the model server")
        request = {"content": rows.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
        answer = httpx.post(f"http://127.0.0.1:{port}/invocations", **request, timeout=60).json()
    assert [row["probability"] for row in answer["predictions"]] == expected["probability"].tolist()


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", *(f"models.py:{name}" for name in OWN)])
def test_each_kind_is_released_twice_and_served_with_only_its_own_requirements(name, project, tmp_path):
    for needed in ("xgboost", "catboost"):
        library(needed)
    write_models(project.folder)
    project.promote(table(4000), "--model", name)
    rows = table(30_000).tail(3_000).replace({"region": {"north": "antarctica", "south": None}})
    before = project.predict(table(30_000).tail(10_000))["decision"]
    second = project.promote(table(20_000), "--model", name).json
    flipped = (project.predict(table(30_000).tail(10_000))["decision"] != before).mean()
    assert flipped <= 0.025 < second["metrics"]["baseline"]["churn"]
    for file in project.folder.glob("*.py"):
        file.unlink()
    expected = project.predict(rows)
    logged = Path(project.registry.client.download_artifacts(project.registry.champion().run_id, "model", tmp_path))
    environment = Environment(tmp_path / "venv")
    environment.install("--requirements", logged / "requirements.txt")
    script = f"""
import importlib.util, mlflow, pandas
assert not importlib.util.find_spec("churngate")
mlflow.pyfunc.load_model({str(logged)!r}).predict(pandas.read_csv("rows.csv")).to_parquet("served")
"""
    run(environment.python, "-Ic", script, cwd=project.folder)
    np.testing.assert_array_equal(pd.read_parquet("served"), expected[["probability", "decision", "held"]])


@pytest.mark.exhaustive
def test_the_commands_for_your_own_model_run(project):
    names = {}
    (project.folder / "model.py").write_text(blocks("docs/own-model.md", "python")[0])
    exec(blocks("docs/own-model.md", "python")[0], names)
    frame = table(16_000).rename(columns={"subscriber": "id"})
    features = frame.drop(columns=["id", "left"]).astype(dict.fromkeys(["region", "plan", "contract"], "category"))
    tuned = names["make"]().fit(features[:6000], frame["left"][:6000])
    mlflow.sklearn.save_model(tuned, "tuned", pip_requirements=["lightgbm"], serialization_format="cloudpickle")
    project.file(frame.assign(holdout=frame.index >= 6000), "customers.csv")
    project.file(table(30_000).tail(5000).rename(columns={"subscriber": "id"}), "recent.csv")
    (project.folder / "churngate.toml").write_text(
        f'name = "{project.name}"\ndrop = ["holdout"]\nmax_churn = 0.1\nmax_brier_loss = 0.01\n'
    )
    outcomes = []
    for line in "".join(blocks("docs/own-model.md", "sh")).splitlines():
        if "words.py" in line:
            # It needs a table with notes, and has a test of its own.
            continue
        result = project.cli(*shlex.split(line.replace("models:/left", f"models:/{project.name}"), comments=True)[1:])
        assert result.code == 0, line + result.out + result.err
        outcomes.append(result.out.splitlines()[0].rpartition(": ")[2].partition(";")[0].partition(" (")[0])
    assert outcomes == ["version 1 promoted", "passed", "version 2 promoted", "passed"]
    assert "| churn |" in Path("verdict.md").read_text()
