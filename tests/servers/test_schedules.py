"""Cron lines, and an `up` that serves two models, is restarted, and is left alone."""

import signal
from datetime import UTC, datetime, timedelta

import httpx
import pandas as pd
import pytest
import tomli_w

from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.servers.up import check_crons
from tests.servers.driver import Driven
from tests.servers.processes import eventually
from tests.servers.truths import EASY, ROWS
from tests.servers.up import Site, assert_stops_cleanly
from tests.support.project import table

LEAP_DAY = "0 6 29 2 *"
CANCEL_NEW = {"collision_strategy": "CANCEL_NEW"}


@pytest.mark.parametrize(
    ("line", "fault"),
    [("0 0 6 * * *", "has 6"), ("61 * * * *", "no time"), ("@reboot", "no time"), ("0 6 30 2 *", "no time")],
)
def test_a_cron_line_that_would_not_run_as_it_reads_is_refused(line, fault):
    with pytest.raises(SettingsError, match=f"monitor_cron: .*{fault}"):
        check_crons(Settings(cron="@daily", monitor_cron=line, monitor_data="fresh.csv"))


def crons(deployment):
    return sorted((each["schedule"]["cron"], each["active"]) for each in deployment["schedules"])


@pytest.mark.exhaustive
def test_two_models_keep_their_schedules_and_their_users_changes_over_a_restart(tmp_path):
    common = {"data": "subs.csv", "target": "left", "id": "subscriber", **EASY}
    first = common | {"name": "subs", "cron": LEAP_DAY, "monitor_cron": LEAP_DAY, "monitor_data": "drifted.csv"}
    site = Site(tmp_path, **first)
    prefect, both = site.prefect, ("--config", "churngate.toml", "--config", "other/churngate.toml")
    (tmp_path / "other").mkdir()
    table(ROWS).to_csv(tmp_path / "subs.csv", index=False)
    table(ROWS).assign(contract="monthly").to_csv(tmp_path / "drifted.csv", index=False)
    table(ROWS + 7).to_csv(tmp_path / "other" / "subs.csv", index=False)

    def configure_other(**settings):
        (tmp_path / "other" / "churngate.toml").write_text(tomli_w.dumps(common | {"name": "other"} | settings))

    def add_schedule(flow, name, cron):
        path = f"/deployments/{prefect.deployment(flow, name)['id']}/schedules"
        prefect.request("POST", path, [{"schedule": {"cron": cron}}]).raise_for_status()

    def patch(path, **body):
        prefect.request("PATCH", path, body).raise_for_status()

    def automations():
        return {each["name"]: each for each in prefect.post("/automations/filter")}

    configure_other(cron="@yearly")
    with site.up(*both) as up:
        assert f'monitor/subs runs on "{LEAP_DAY}" (UTC)' in up.output and "serving subs, other." in up.output
        runs = [prefect.start("retrain", name) for name in ("subs", "other")]
        states = [prefect.ended(run)["message"] for run in runs]
        assert ["subs: version 1" in states[0], "other: version 1" in states[1]] == [True, True], states
        for name in ("subs", "other"):
            url, served = f"{site.models}/models/{name}/version", {"name": name, "version": 1, "current": True}
            eventually(lambda url=url, served=served: httpx.get(url).json() == served, f"{name} to be served")

        add_schedule("monitor", "subs", "0 7 29 2 *")
        retrain = prefect.deployment("retrain", "subs")
        patch(f"/deployments/{retrain['id']}/schedules/{retrain['schedules'][0]['id']}", active=False)
        patch(f"/deployments/{retrain['id']}", concurrency_limit=1, concurrency_options=CANCEL_NEW)
        prefect.request("POST", f"/deployments/{prefect.deployment('score', 'subs')['id']}/pause_deployment")
        patch(f"/automations/{automations()['churngate: retrain other on a breach']['id']}", enabled=False)
        # As release 0.1.0 left a deployment: paused, with a hash for a version and a schedule without a slug.
        add_schedule("retrain", "other", "0 8 29 2 *")
        patch(f"/deployments/{prefect.deployment('retrain', 'other')['id']}", version="0f3a", paused=True)
        assert_stops_cleanly(up, signal.SIGTERM)

    breach = Driven(["monitor", "drifted.csv"], tmp_path)
    assert (breach.finish(), "no retrain was started" in breach.err) == (5, True), breach.err

    site.configure(**first | {"cron": "0 9 29 2 *", "monitor_cron": "* * * * *", "monitor_data": "subs.csv"})
    configure_other(cron="@yearly", score_cron="* * * * *", score_data="subs.csv", score_output="scores.csv")
    with site.up(*both) as up:
        assert crons(prefect.deployment("monitor", "subs")) == [("* * * * *", True), ("0 7 29 2 *", True)]
        retrain, released = (prefect.deployment("retrain", name) for name in ("subs", "other"))
        assert (crons(retrain), retrain["global_concurrency_limit"]["limit"]) == ([("0 9 29 2 *", False)], 1)
        assert retrain["concurrency_options"].items() >= CANCEL_NEW.items()
        assert (crons(released), released["paused"]) == ([("@yearly", True)], False)
        assert prefect.deployment("score", "subs")["paused"] and "score/subs is paused in Prefect" in up.output
        assert not automations()["churngate: retrain other on a breach"]["enabled"]

        assert "retrain/subs skips 1 run that fell due" in up.output
        assert [run["state_name"] for run in prefect.runs_of("retrain", "subs")] == ["Promoted", "Cancelled"]

        def first_firing(flow, name):
            soon = datetime.now(UTC) + timedelta(minutes=2)
            due = eventually(
                lambda: [run for run in prefect.runs_of(flow, name) if pd.Timestamp(run["expected_start_time"]) < soon],
                f"{flow} to be scheduled",
            )
            return prefect.ended(due[0]["id"])["name"]

        assert (first_firing("monitor", "subs"), first_firing("score", "other")) == ("Healthy", "Completed")
        assert len(pd.read_csv(tmp_path / "other" / "scores.csv")) == ROWS + 7
