"""A breach starts a retrain under `churngate up`, and `up` may be stopped or killed."""

import signal

import pandas as pd
import pytest

from tests.servers.prefect_api import FINAL
from tests.servers.processes import eventually, wait_until_gone
from tests.servers.truths import (
    assert_history_is,
    easy_promotion,
    flow_run_of,
    mlflow_runs,
)
from tests.servers.up import Site, assert_stops_cleanly
from tests.support.needs import shared
from tests.support.project import table

pytestmark = pytest.mark.exhaustive


def test_on_bank_a_breach_starts_a_retrain_that_releases_a_better_model(tmp_path, monkeypatch, capsys):
    # The file is in time order, and `duration` is known only once the call is over.
    bank = pd.read_csv(shared("bank_marketing/bank-full.csv"), sep=";").rename_axis("row").reset_index()
    site = Site(tmp_path, name="bank", data="bank.csv", target="y", time="row", drop=["duration"])
    project, prefect, fresh = site.project(monkeypatch, capsys), site.prefect, bank.tail(9_000)

    def brier():
        return ((project.predict(fresh)["probability"].to_numpy() - (fresh["y"] == "yes")) ** 2).mean()

    with site.up() as up:
        # On these early rows the gate cannot show that a model beats the base rate, so a person approves it.
        assert project.run(project.file(bank.head(20_000), "bank.csv"), columns=()).json["outcome"] == "inconclusive"
        assert project.command("approve", 1, "--reason", "there is no other").code == 0
        assert project.command("monitor", project.file(bank.head(20_000).iloc[::3], "old.csv")).code == 0
        before = brier()

        project.file(bank, "bank.csv")
        state = prefect.ended(prefect.start("monitor", "bank", data=str(project.file(fresh, "fresh.csv"))))
        assert (state["type"], state["name"]) == ("COMPLETED", "Breach"), state
        assert 'drift in "month"' in state["message"] and "calibration error" in state["message"]
        prefect.event("breach", "bank", champion=1)
        started = eventually(lambda: prefect.runs_of("retrain", "bank"), "the breach to start a retrain")[0]
        assert prefect.ended(started["id"])["name"] == "Promoted"
        assert len(prefect.runs_of("retrain", "bank")) == 1, "the healthy check started one too"

        assert project.champion == 2
        assert brier() < before - 0.01
        assert_stops_cleanly(up, signal.SIGTERM)


def test_a_breach_keeps_a_champion_that_has_learnt_from_more_than_the_projects_table(tmp_path, monkeypatch, capsys):
    site = Site(tmp_path, name="subs", data="table.csv", target="left", id="subscriber", model="linear")
    project, prefect = site.project(monkeypatch, capsys), site.prefect
    project.promote(project.file(table(7000), "whole.csv"))
    before = project.file(table(4000)).read_bytes()
    project.file(table(2000).assign(contract="monthly"), "fresh.csv")
    with site.up():
        state = prefect.ended(prefect.start("score", "subs", data="fresh.csv", output="table.csv"))
        assert ("over or inside the input" in state["message"], (tmp_path / "table.csv").read_bytes()) == (True, before)
        assert "starts a retrain" in project.command("monitor", "fresh.csv").out
        started = eventually(lambda: prefect.runs_of("retrain", "subs"), "the breach to start a retrain")[0]
        assert (prefect.ended(started["id"])["name"], project.champion) == ("Unchanged", 1)
        assert "Nobody started this run" in prefect.artifacts(started["id"])["churngate-verdict"]
        assert "starts a retrain" in prefect.ended(prefect.start("monitor", "subs", data="fresh.csv"))["message"]
    assert "no retrain was started" in project.command("monitor", "fresh.csv").err


def test_killing_up_mid_run_leaves_nothing_running_and_a_restart_takes_the_new_settings(tmp_path, monkeypatch, capsys):
    settings = {"name": "subs", "data": "table.csv", "target": "left", "id": "subscriber"}
    site = Site(tmp_path, cron="0 6 29 2 *", **settings)
    project, prefect = site.project(monkeypatch, capsys), site.prefect
    project.file(table())
    endless = {"model": "forest", "forest": {"n_estimators": 20_000, "max_depth": 8}}
    with site.up() as up:
        assert len(prefect.post("/automations/filter")) == 2
        run = prefect.start("retrain", "subs", settings=endless)
        eventually(lambda: any("train-baseline" in task["name"] for task in prefect.tasks(run)), "the fit to begin")
        family = up.family
        up.process.kill()
        wait_until_gone(family)

    site.configure(retrain_on_breach=False, **settings)
    with site.up() as up:
        assert prefect.ended(run)["type"] in ("CRASHED", "CANCELLED")
        eventually(lambda: all(task["state_type"] in FINAL for task in prefect.tasks(run)), "its tasks to be closed")
        eventually(lambda: mlflow_runs(project)[0].info.status == "KILLED", "its MLflow run to be closed")
        assert flow_run_of(mlflow_runs(project)[0]) == run
        deployment = prefect.deployment("retrain", "subs")
        assert (deployment["paused"], deployment["schedules"]) == (False, [])
        assert [automation["name"] for automation in prefect.post("/automations/filter")] == [
            "churngate: crash runs with no heartbeat"
        ]
        assert_history_is(project, [easy_promotion(project)])
