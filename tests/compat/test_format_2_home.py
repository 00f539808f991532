"""A home that commit 734d807 made, in the hands of today's code. `make_home.py` says what it holds."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from prefect import get_client
from prefect.runner import Runner
from prefect.settings import temporary_settings

from churngate.config.file import build_settings, load_settings
from churngate.config.secret import login_of
from churngate.flows import deployments
from churngate.flows.retrain import retrain
from churngate.servers.embedded import own_prefect_server
from tests.compat import archive
from tests.compat.make_home import MODELS
from tests.compat.test_format_1_home import without_additions
from tests.support.project import Project

FILES = archive.read("734d807")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """One copy for the tests that change nothing."""
    archive.unpack(FILES, folder := tmp_path_factory.mktemp("format-2"))
    return folder


@pytest.fixture
def enter(monkeypatch, capsys):
    def enter(folder, name):
        if name == "own" and sys.version_info[:2] != (3, 11):
            pytest.skip("the estimator holds code that Python 3.11 compiled")
        monkeypatch.setenv("CHURNGATE_HOME", str(folder / "home"))
        # Each command sets it, and this has it put back.
        monkeypatch.setenv("PREFECT_HOME", str(folder / "home" / "prefect"))
        monkeypatch.chdir(folder / name)
        return Project(name, folder / name, capsys)

    return enter


def assert_scores_as_it_did(project, version):
    expected = pd.read_csv(f"predict-{version}.csv")
    found = project.predict("../fresh.csv", "--version", version)[list(expected)]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_the_same_history_and_scores(unpacked, enter, name):
    project = enter(unpacked, name)
    history = json.loads(Path("history.json").read_text())
    assert without_additions(project.history(), history) == history
    assert pd.read_csv("predict-2.csv")["held"].any()
    for entry in history["versions"]:
        assert_scores_as_it_did(project, entry["version"])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("pinned", marks=pytest.mark.slow),
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in ("own", "unpinned", "list", "adopted-pipeline", "adopted-lightgbm")
        ),
    ],
)
def test_a_chain_is_held_by_a_new_version_and_restored(project, enter, tmp_path, name):
    archive.unpack(FILES, tmp_path)
    project = enter(tmp_path, name)
    before = project.predict("../later.csv")["decision"]
    result = project.run("../later.csv", "--sign-off")
    assert (result.json["outcome"], result.json["judged_against"]) == ("passed", 2), result.out + result.err
    assert project.command("approve", result.json["version"], "--reason", "Checked.").code == 0
    assert 0 < (project.predict("../later.csv")["decision"] != before).mean() < 0.05
    assert project.command("rollback", "--reason", "Complaints.").code == 0
    assert project.champion == 2
    assert_scores_as_it_did(project, 2)


@pytest.mark.exhaustive
def test_a_champion_has_nothing_to_learn_from_its_table_unless_it_is_to_stop_pinning(project, enter, tmp_path):
    archive.unpack(FILES, tmp_path)
    for name, *flags in [("unpinned",), ("list",), ("pinned", "--pin")]:
        assert enter(tmp_path, name).run("../table.csv", *flags).json["outcome"] == "unchanged", name
    assert enter(tmp_path, "pinned").run("../table.csv", "--dry-run").json["outcome"] != "unchanged"


@pytest.mark.slow
def test_a_deployment_keeps_its_schedule_and_takes_todays_defaults(enter, tmp_path):
    archive.unpack(FILES, tmp_path)
    enter(tmp_path, "pinned")
    with own_prefect_server(embedded=True) as (server, port):
        server.wait_until_healthy(port, "/api/health")
        api = {"api.url": f"http://127.0.0.1:{port}/api", "api.auth_string": login_of(tmp_path / "home")}
        with temporary_settings(api), get_client(sync_client=True) as client:
            stored = client.read_deployment_by_name("retrain/pinned")
            assert build_settings(stored.parameters["settings"]).pin
            deployments.register(client, Runner(), retrain, load_settings({}))
            today = client.read_deployment_by_name("retrain/pinned")
    assert (today.id, today.entrypoint, today.paused) == (stored.id, stored.entrypoint, False)
    schedules = [(each.id, each.schedule.cron, each.active) for each in today.schedules]
    assert schedules == [(stored.schedules[0].id, "0 6 29 2 *", True)]
    assert "settings" not in today.parameters, "the stored defaults would win over the project's"
