"""What the libraries are told: proxies, Prefect's profiles, and links."""

import os
from urllib.request import proxy_bypass_environment

import pytest

from churngate.cli.main import main
from churngate.config.environment import prefect_server, prefect_ui, prepare_environment
from churngate.errors import SettingsError

PROFILES = """
active = "team"
[profiles.team]
PREFECT_API_URL = "http://127.0.0.1:4999/api"
PREFECT_API_KEY = "stored"
PREFECT_CLIENT_MAX_RETRIES = 2
"""


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "profiles.toml").write_text(PROFILES)
    monkeypatch.setattr(os, "environ", {"PREFECT_HOME": str(tmp_path)})
    return os.environ


@pytest.mark.parametrize("exempt", [{}, {"NO_PROXY": "mine.test"}, {"no_proxy": "mine.test"}, {"NO_PROXY": "*"}])
def test_loopback_joins_the_hosts_that_skip_a_proxy(environment, exempt):
    environment.update({"HTTP_PROXY": "http://127.0.0.1:9"} | exempt)
    prepare_environment()
    skips = [bool(proxy_bypass_environment(host)) for host in ("127.0.0.1:4200", "localhost", "mine.test", "a.test")]
    assert skips == [True, True, bool(exempt), "*" in exempt.values()]


def test_a_named_profile_gives_its_server_and_the_environment_wins(environment):
    environment.update(PREFECT_PROFILE="team", PREFECT_API_KEY="given")
    prepare_environment()
    assert prefect_server() == "http://127.0.0.1:4999/api"
    assert (environment["PREFECT_API_KEY"], environment["PREFECT_CLIENT_MAX_RETRIES"]) == ("given", "2")


def test_an_unknown_profile_is_refused(environment):
    environment["PREFECT_PROFILE"] = "tean"
    with pytest.raises(SettingsError, match='one of "team"'):
        prepare_environment()


def test_a_profile_that_is_only_active_is_not_used_and_a_note_says_so(capsys):
    assert main(["run"]) == 2
    assert 'active profile "team" is used only if PREFECT_PROFILE' in capsys.readouterr().err
    assert prefect_server() is None


@pytest.mark.parametrize(
    ("api", "ui"),
    [
        ("http://127.0.0.1:4999/api", "http://127.0.0.1:4999"),
        ("http://127.0.0.1:4999/api/", "http://127.0.0.1:4999"),
        ("https://api.prefect.cloud/api/accounts/a/workspaces/w", "https://app.prefect.cloud/account/a/workspace/w"),
    ],
)
def test_links_lead_to_a_servers_ui(environment, api, ui):
    environment["PREFECT_API_URL"] = api
    assert prefect_ui(4200) == ui
